"""Patches at a photo's own resolution, where moire and halftone dots have not been resized away."""

import math

import numpy as np
import torch
from torch.nn import functional


def with_patches(picture: torch.Tensor, photo: torch.Tensor, quad: np.ndarray | None, count: int) -> torch.Tensor:
    """The `picture`, and below it `count` patches of its size from the `photo`. Both are 3 x height x width.

    The patches' centres lie on an even grid over the card, or with no `quad` over the photo, and go row by row. They
    are neither turned nor warped, since that would resample them.
    """
    _, height, width = picture.shape
    _, photo_height, photo_width = photo.shape
    if quad is None:
        quad = np.array([(0, 0), (photo_width, 0), (photo_width, photo_height), (0, photo_height)])
    if photo_height < height or photo_width < width:
        photo = functional.pad(photo, (0, max(0, width - photo_width), 0, max(0, height - photo_height)))

    patches = []
    for x, y in _centres(quad, per_side=math.isqrt(count)):
        top = _start(y, height, photo.shape[1])
        left = _start(x, width, photo.shape[2])
        patches.append(photo[:, top : top + height, left : left + width])
    return torch.cat([picture, *patches], dim=1)


def _centres(quad: np.ndarray, per_side: int) -> list[np.ndarray]:
    """With two a side, they lie a third and two thirds of the way down and across."""
    top_left, top_right, bottom_right, bottom_left = quad
    shares = np.arange(1, per_side + 1) / (per_side + 1)
    centres = []
    for down in shares:
        left = top_left + down * (bottom_left - top_left)
        right = top_right + down * (bottom_right - top_right)
        centres += [left + across * (right - left) for across in shares]
    return centres


def _start(centre: float, length: int, photo_length: int) -> int:
    """A patch that would leave the photo is moved inside."""
    return min(max(0, round(centre) - length // 2), photo_length - length)
