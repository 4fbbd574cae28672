"""Cropping photos to their cards: by the dataset's own corners where it has them, and else by a finder's."""

from collections.abc import Sequence
from typing import Protocol

import cv2
import numpy as np
import torch

from raypad._images.cropping import resized, whole_frames, working_on
from raypad._images.decode import Pixels
from raypad._images.finding import SEARCH_SIDE, find_card, is_card_shaped
from raypad._images.geometry import rectangle
from raypad._images.hardware import UNSHARED, Hardware
from raypad._images.samples import Crop, CropKey, ImageSample
from raypad._images.transfers import download, planes_on
from raypad._images.warping import Warp, plan_warp, straightened

_MOST_FRAMES_AWAY = 4  # How far from the origin a sound corner may lie.
_LEAST_PIXELS_IN_FRAME = 64


class CardFinder(Protocol):
    """Finders with the same `key` find the same corners, so models share them."""

    key: bytes

    def find(self, samples: Sequence[ImageSample], hardware: Hardware) -> list[np.ndarray | None]:
        """The card's corners in each decoded image, or None where it sees no card."""


class EdgeFinder:
    """The default finder. It looks for a card's straight edges in a small copy of the photo, on the CPU."""

    key = b"edges"

    def find(self, samples: Sequence[ImageSample], hardware: Hardware) -> list[np.ndarray | None]:
        small_copies: dict[int, Pixels] = {}
        if on_device := [index for index, sample in enumerate(samples) if isinstance(sample.pixels, torch.Tensor)]:
            with hardware.device_turn("find", len(on_device)):
                arrays = download([_search_copy(samples[index]) for index in on_device])
            small_copies = dict(zip(on_device, arrays, strict=True))

        def find_one(index: int) -> np.ndarray | None:
            sample = samples[index]
            small = small_copies[index] if index in small_copies else _search_copy(sample).contiguous().numpy()
            quad = find_card(small)
            if quad is None:
                return None
            scale_y, scale_x = np.divide(sample.pixels.shape[:2], small.shape[:2])
            return np.asarray(quad * (scale_x, scale_y))

        with hardware.host_work("find"):
            return hardware.in_parallel(find_one, range(len(samples)))


def _search_copy(sample: ImageSample) -> torch.Tensor:
    """Height x width x RGB, where the sample's pixels are."""
    height, width = sample.pixels.shape[:2]
    scale = min(1, SEARCH_SIDE / max(width, height))
    planes = torch.as_tensor(sample.pixels).permute(2, 0, 1)
    return resized(planes, height * scale, width * scale).permute(1, 2, 0)


def given_corners(sample: ImageSample) -> np.ndarray | None:
    """The row's quad, if it is sound. Corners may leave the frame, as MIDV's do, but some of the card must be in it."""
    if sample.quad is None:
        return None
    quad = np.reshape(sample.quad, (4, 2))
    height, width = sample.pixels.shape[:2]
    is_near = np.abs(quad).max() < _MOST_FRAMES_AWAY * max(width, height)
    if not is_near:
        return None
    outline = quad.astype(np.float32)
    if not cv2.isContourConvex(outline):
        return None
    pixels_in_frame, _ = cv2.intersectConvexConvex(outline, rectangle(width, height).astype(np.float32))
    return quad if pixels_in_frame >= _LEAST_PIXELS_IN_FRAME else None


def corners_of_each(
    samples: Sequence[ImageSample], finder: CardFinder, hardware: Hardware = UNSHARED
) -> list[np.ndarray | None]:
    """A row's own quad comes first. The finder sees the others, in one batch, and each of them only once."""
    own_quads = [given_corners(sample) for sample in samples]
    without_quad = [sample for sample, quad in zip(samples, own_quads, strict=True) if quad is None]
    if pending := [sample for sample in without_quad if finder.key not in sample.found_corners]:
        for sample, quad in zip(pending, finder.find(pending, hardware), strict=True):
            sample.found_corners[finder.key] = quad
    return [
        sample.found_corners[finder.key] if quad is None else quad
        for sample, quad in zip(samples, own_quads, strict=True)
    ]


def aligned_crops(
    samples: Sequence[ImageSample],
    size: int,
    finder: CardFinder,
    device: str = "cpu",
    hardware: Hardware = UNSHARED,
) -> list[Crop]:
    """Each photo's card, straightened and resized to a square. Where no card is found, the whole frame is."""
    key = CropKey(size, finder.key)
    if pending := [sample for sample in samples if key not in sample.crops]:
        quads = corners_of_each(pending, finder, hardware)
        frames = planes_on(device, pending, hardware, "model")
        with hardware.host_work("model"):
            warps = _plan_warps(frames, quads, size, device)
        with working_on(device, hardware, "model", len(pending)):
            crops = _cut_out(frames, warps, size, device)
        for sample, new_crop in zip(pending, crops, strict=True):
            sample.crops[key] = new_crop
    return [sample.crops[key] for sample in samples]


def _plan_warps(
    frames: Sequence[torch.Tensor], quads: Sequence[np.ndarray | None], size: int, device: str
) -> dict[int, Warp]:
    """By the index of each frame that has a card."""
    warps = {}
    for index, quad in enumerate(quads):
        if quad is not None:
            _, height, width = frames[index].shape
            warps[index] = plan_warp(quad, frame_width=width, frame_height=height, size=size, device=device)
    return warps


def _cut_out(frames: Sequence[torch.Tensor], warps: dict[int, Warp], size: int, device: str) -> list[Crop]:
    cards = straightened([frames[index] for index in warps], list(warps.values()), device)
    crops = []
    for index, frame in enumerate(frames):
        if index in warps:
            crops.append(Crop(resized(next(cards), size, size), whole_frame=False))
        else:
            _, height, width = frame.shape
            # An image that is shaped like a card has been cropped already.
            crops.append(Crop(resized(frame, size, size), whole_frame=not is_card_shaped(width, height)))
    return crops


def corners(sample: ImageSample, finder: CardFinder | None = None) -> np.ndarray | None:
    """Of one image."""
    return corners_of_each([sample], finder or EdgeFinder())[0]


def crop(sample: ImageSample, size: int, align: bool, device: str = "cpu", finder: CardFinder | None = None) -> Crop:
    """Of one image."""
    if not align:
        return whole_frames([sample], size, device)[0]
    return aligned_crops([sample], size, finder or EdgeFinder(), device)[0]
