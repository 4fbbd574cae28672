"""Moving pixels between main memory and the device, with one blocking copy for a whole batch."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from raypad._images.decode import Pixels
from raypad._images.hardware import Hardware, Step
from raypad._images.samples import ImageSample


def planes_on(device: str, samples: Sequence[ImageSample], hardware: Hardware, step: Step) -> list[torch.Tensor]:
    """Each decoded image as 3 x height x width on the device. Those that Pillow decoded are uploaded together."""
    waiting = [sample for sample in samples if isinstance(sample.pixels, np.ndarray) and sample.uploaded is None]
    if waiting and device != "cpu":
        with hardware.host_work(step):
            packed = np.concatenate([sample.pixels.ravel() for sample in waiting])
        with hardware.device_turn(step, len(waiting)):
            uploaded = torch.from_numpy(packed).to(device)
        parts = uploaded.split([sample.pixels.size for sample in waiting])
        for sample, part in zip(waiting, parts, strict=True):
            sample.uploaded = part.view(sample.pixels.shape)

    planes = []
    for sample in samples:
        pixels = torch.as_tensor(sample.pixels) if sample.uploaded is None else sample.uploaded
        planes.append(pixels.permute(2, 0, 1))
    return planes


def download(pictures: Sequence[torch.Tensor]) -> list[Pixels]:
    """Pictures of any sizes, each height x width x RGB, as arrays. The caller has the turn on the device."""
    sizes = [math.prod(picture.shape) for picture in pictures]
    packed = pictures[0].new_empty(sum(sizes))
    for part, picture in zip(packed.split(sizes), pictures, strict=True):
        part.view(picture.shape).copy_(picture)  # This also reorders planar pixels, which takes a CPU 25 ms a photo.
    parts = np.split(packed.cpu().numpy(), np.cumsum(sizes)[:-1])
    return [part.reshape(tuple(picture.shape)) for part, picture in zip(parts, pictures, strict=True)]
