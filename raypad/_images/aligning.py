"""From a decoded photo to a network's input. Training and scoring both come through here, on either device."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import cv2
import numpy as np
import torch
from torchvision.transforms.v2 import functional

from raypad._images.finding import SEARCH_SIDE, find_card, is_card_shaped
from raypad._images.geometry import homography, rectangle
from raypad._images.samples import ImageSample


class Crop(NamedTuple):
    """`pixels` is 3 x size x size, uint8. `whole_frame` says that a card was looked for and not found."""

    pixels: torch.Tensor
    whole_frame: bool | None


class CardFinder(Protocol):
    """One that takes the place of the detector by edges."""

    key: bytes

    def corners(self, samples: Sequence[ImageSample]) -> list[np.ndarray | None]: ...


def crop(sample: ImageSample, size: int, align: bool, device: str = "cpu", finder: CardFinder | None = None) -> Crop:
    if (key := (size, align, finder and finder.key)) not in sample.derived:
        pixels = torch.as_tensor(sample.pixels).to(device).permute(2, 0, 1)
        quad = corners(sample, finder) if align else None
        missed = quad is None and not is_card_shaped(*pixels.shape[1:])
        card = pixels if quad is None else _rectified(pixels, quad, size)
        sample.derived[key] = Crop(_resized(card, size, size), missed if align else None)
    return sample.derived[key]  # type: ignore[no-any-return]


def search_copy(sample: ImageSample) -> np.ndarray | None:
    """A small copy in main memory for the detector, or None where the row's own quad is a sound one."""
    if "search copy" not in sample.derived:
        height, width = sample.pixels.shape[:2]
        small, scale = None, min(1, SEARCH_SIDE / max(width, height))
        if given_corners(sample) is None:
            planes = _resized(torch.as_tensor(sample.pixels).permute(2, 0, 1), height * scale, width * scale)
            small = planes.permute(1, 2, 0).contiguous().cpu().numpy()
        sample.derived["search copy"] = small
    return sample.derived["search copy"]  # type: ignore[no-any-return]


def corners(sample: ImageSample, finder: CardFinder | None = None) -> np.ndarray | None:
    """Once there is a `search_copy`, the detector by edges needs no device."""
    if finder:
        return finder.corners([sample])[0]
    if (small := search_copy(sample)) is None:
        return given_corners(sample)
    if "corners" not in sample.derived:
        quad, scale = find_card(small), np.divide(sample.pixels.shape[:2], small.shape[:2])[::-1]
        sample.derived["corners"] = None if quad is None else quad * scale
    return sample.derived["corners"]  # type: ignore[no-any-return]


def given_corners(sample: ImageSample) -> np.ndarray | None:
    """The row's quad, if it is sound. Corners may leave the frame, as MIDV's do, but some of the card must be in it."""
    if sample.quad is None:
        return None
    quad, (height, width) = np.reshape(sample.quad, (4, 2)), sample.pixels.shape[:2]
    outline, frame = quad.astype(np.float32), rectangle(width, height).astype(np.float32)
    near = np.abs(quad).max() < 4 * max(width, height)
    return (
        quad if near and cv2.isContourConvex(outline) and cv2.intersectConvexConvex(outline, frame)[0] >= 64 else None
    )


def _resized(pixels: torch.Tensor, height: float, width: float) -> torch.Tensor:
    return functional.resize(pixels, [max(1, round(height)), max(1, round(width))], antialias=True)  # type: ignore[no-any-return]


def _rectified(pixels: torch.Tensor, quad: np.ndarray, size: int) -> torch.Tensor:
    """The card, straight, at about its own resolution. A warp that also shrank would alias, and make moire."""
    frame = np.array(pixels.shape[:0:-1])
    (left, top), (right, bottom) = np.clip([np.floor(quad.min(0)) - 2, np.ceil(quad.max(0)) + 2], 0, frame).astype(int)
    region, quad = pixels[:, top:bottom, left:right], (quad - (left, top)) / (right - left, bottom - top)
    sides = np.linalg.norm((np.roll(quad, -1, 0) - quad) * region.shape[:0:-1], axis=1).reshape(2, 2).max(0)
    if (scale := min(2 * size / sides.min(), 6 * size / sides.max())) < 1:
        region, sides = _resized(region, region.shape[1] * scale, region.shape[2] * scale), sides * scale
    width, height = np.ceil(sides).astype(int).tolist()
    warp = _warp_on_cpu if pixels.device.type == "cpu" else _warp_on_device
    return warp(region, quad, width, height)


def _warp_on_cpu(region: torch.Tensor, quad: np.ndarray, width: int, height: int) -> torch.Tensor:
    """The device's warp but for rounding, and several times as fast. OpenCV puts whole numbers at pixels' middles."""
    matrix = homography(rectangle(width, height) - 0.5, quad * region.shape[:0:-1] - 0.5)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    card = cv2.warpPerspective(region.permute(1, 2, 0).numpy(), matrix, (width, height), flags=flags)
    return torch.from_numpy(card).permute(2, 0, 1)


def _warp_on_device(region: torch.Tensor, quad: np.ndarray, width: int, height: int) -> torch.Tensor:
    matrix = torch.tensor(homography(rectangle(width, height), 2 * quad - 1), dtype=torch.float32, device=region.device)
    x, y = (torch.arange(length, device=region.device)[:, None] + 0.5 for length in (width, height))
    mapped = (y * matrix[:, 1] + matrix[:, 2])[:, None] + x * matrix[:, 0]
    grid = (mapped[..., :2] / mapped[..., 2:])[None]
    card = torch.nn.functional.grid_sample(region[None].float(), grid, align_corners=False)[0]
    return card.round_().to(torch.uint8)
