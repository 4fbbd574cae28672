"""From decoded photos to a network's input. Training and scoring both come through here, on either device."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

from raypad._images.hardware import UNSHARED, Hardware, Step
from raypad._images.input_shapes import InputShape
from raypad._images.resizing import fitted
from raypad._images.samples import Crop, CropKey, ImageSample
from raypad._images.transfers import planes_on


def whole_frames(
    samples: Sequence[ImageSample],
    shape: InputShape | int | None,
    device: str = "cpu",
    hardware: Hardware = UNSHARED,
    step: Step = "model",
) -> list[Crop]:
    """Each photo in this shape, with no search for a card. With no shape, they are the photos' own pixels."""
    if shape is None:
        return [Crop(frame, whole_frame=None) for frame in planes_on(device, samples, hardware, step)]
    shape = InputShape.of(shape)
    key = CropKey(shape, finder=None)
    if pending := [sample for sample in samples if key not in sample.crops]:
        frames = planes_on(device, pending, hardware, step)
        with working_on(device, hardware, step, len(pending)):
            for sample, frame in zip(pending, frames, strict=True):
                sample.crops[key] = Crop(fitted(frame, shape), whole_frame=None)
    return [sample.crops[key] for sample in samples]


def working_on(device: str, hardware: Hardware, step: Step, images: int) -> AbstractContextManager[object]:
    """For resizing and warping, which only queue work on a GPU, but keep a CPU busy."""
    if device == "cpu":
        return hardware.host_work(step)
    return hardware.device_turn(step, images)
