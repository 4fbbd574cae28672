"""From decoded photos to what a model is shown, as its config says."""

from collections.abc import Sequence
from pathlib import Path

import torch

from raypad._images.cropping import whole_frames
from raypad._images.finders import CardFinder, named_finder
from raypad._images.hardware import UNSHARED, Hardware
from raypad._images.input_shapes import InputShape
from raypad._images.samples import Crop, ImageSample
from raypad._models.aligning_config import AligningConfig
from raypad._models.weights import read_weights


class Cropper:
    """`folder` is the model's. Only a model that aligns imports OpenCV. Threads may share a cropper."""

    def __init__(self, config: AligningConfig, folder: Path, device: str = "cpu") -> None:
        self._device = device
        self._finder = _load_finder(config, folder, device) if config.align else None

    @torch.inference_mode()
    def __call__(
        self, samples: Sequence[ImageSample], shape: InputShape | int | None, hardware: Hardware = UNSHARED
    ) -> list[Crop]:
        """On the device. With no shape, each card or frame has its own proportions and the photo's resolution."""
        if self._finder is None:
            return whole_frames(samples, shape, self._device, hardware)

        from raypad._images.aligning import aligned_crops

        return aligned_crops(samples, shape, self._finder, self._device, hardware)


def _load_finder(config: AligningConfig, folder: Path, device: str) -> CardFinder:
    import cv2

    from raypad._images.learned_finder import Finder

    cv2.setNumThreads(torch.get_num_threads())  # OpenCV would take every core of the node, whatever Ray has granted.
    if config.finder_name:
        return named_finder(config.finder_name, device)
    return Finder(read_weights(folder / str(config.finder_file)), device)
