"""From decoded photos to a network's square input. Training and scoring both come through here, on either device."""

import platform
from collections.abc import Sequence
from contextlib import AbstractContextManager

import torch

from raypad._images.hardware import UNSHARED, Hardware, Step
from raypad._images.samples import Crop, CropKey, ImageSample
from raypad._images.transfers import planes_on

# Where torch has vector code that resizes bytes. Elsewhere floats are quicker.
_HAS_AVX2 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
_CPU_RESIZES_BYTES = _HAS_AVX2 or platform.machine() in ("aarch64", "arm64")


def whole_frames(
    samples: Sequence[ImageSample],
    size: int,
    device: str = "cpu",
    hardware: Hardware = UNSHARED,
    step: Step = "model",
) -> list[Crop]:
    """Each photo resized to a square, with no search for a card."""
    key = CropKey(size, finder=None)
    if pending := [sample for sample in samples if key not in sample.crops]:
        frames = planes_on(device, pending, hardware, step)
        with working_on(device, hardware, step, len(pending)):
            for sample, frame in zip(pending, frames, strict=True):
                sample.crops[key] = Crop(resized(frame, size, size), whole_frame=None)
    return [sample.crops[key] for sample in samples]


def working_on(device: str, hardware: Hardware, step: Step, images: int) -> AbstractContextManager[object]:
    """For resizing and warping, which only queue work on a GPU, but keep a CPU busy."""
    if device == "cpu":
        return hardware.host_work(step)
    return hardware.device_turn(step, images)


def resized(planes: torch.Tensor, height: float, width: float) -> torch.Tensor:
    """Bilinear with antialiasing, of 3 x height x width bytes. It equals torchvision's, which is slow to import."""
    size = (max(1, round(height)), max(1, round(width)))
    if planes.shape[1:] == size:
        return planes
    # With this stride for the batch, torch sees that interleaved pixels are channels-last, and does not repack them.
    batch = planes.as_strided((1, *planes.shape), (planes.numel(), *planes.stride()))
    if planes.device.type == "cpu" and _CPU_RESIZES_BYTES:
        return _interpolated(batch, size)[0]
    return _interpolated(batch.float(), size)[0].round_().to(torch.uint8)


def _interpolated(batch: torch.Tensor, size: tuple[int, int]) -> torch.Tensor:
    result: torch.Tensor = torch.nn.functional.interpolate(batch, size, mode="bilinear", antialias=True)
    return result
