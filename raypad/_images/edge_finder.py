"""The finder of the models that name none."""

from collections.abc import Sequence

import numpy as np
import torch

from raypad._images.decode import Pixels
from raypad._images.detections import Detection
from raypad._images.finding import SEARCH_SIDE, find_card
from raypad._images.hardware import Hardware
from raypad._images.resizing import resized
from raypad._images.samples import ImageSample
from raypad._images.transfers import download


class EdgeFinder:
    """It looks for a card's straight edges in a small copy of the photo, on the CPU."""

    key = b"edges"

    def find(self, samples: Sequence[ImageSample], hardware: Hardware) -> list[Detection]:
        small_copies: dict[int, Pixels] = {}
        if on_device := [index for index, sample in enumerate(samples) if isinstance(sample.pixels, torch.Tensor)]:
            with hardware.device_turn("find", len(on_device)):
                arrays = download([_search_copy(samples[index]) for index in on_device])
            small_copies = dict(zip(on_device, arrays, strict=True))

        def find_one(index: int) -> Detection:
            sample = samples[index]
            small = small_copies[index] if index in small_copies else _search_copy(sample).contiguous().numpy()
            quad = find_card(small)
            if quad is None:
                return Detection(None)
            scale_y, scale_x = np.divide(sample.pixels.shape[:2], small.shape[:2])
            return Detection(quad * (scale_x, scale_y))

        with hardware.host_work("find"):
            return hardware.in_parallel(find_one, range(len(samples)))


def _search_copy(sample: ImageSample) -> torch.Tensor:
    """Height x width x RGB, where the sample's pixels are."""
    height, width = sample.pixels.shape[:2]
    scale = min(1, SEARCH_SIDE / max(width, height))
    planes = torch.as_tensor(sample.pixels).permute(2, 0, 1)
    return resized(planes, height * scale, width * scale).permute(1, 2, 0)
