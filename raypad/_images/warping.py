"""Straightening a card. The geometry is worked out on the CPU first, so that the device only has to apply it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch

from raypad._images.geometry import homography, rectangle
from raypad._images.input_shapes import InputShape
from raypad._images.resizing import resized

_MARGIN = 2  # Pixels around the card, for interpolation at its edge.
# A region is shrunk until the card's short and long sides are at most these multiples of the crop's size.
_MOST_SHORT_SIDE = 2
_MOST_LONG_SIDE = 6
_FOCAL_LENGTH = 0.85  # That of a phone's main camera, in long sides of its picture.


@dataclass(frozen=True)
class Warp:
    """How to cut a card from its photo, straight and at about its own resolution.

    The region around it is resized with antialiasing first, since a warp that also shrank would make moire.
    `matrix` takes the card's pixels to the resized region, in the coordinates that the device's library uses.
    """

    rows: slice
    columns: slice
    region_height: int
    region_width: int
    height: int
    width: int
    matrix: np.ndarray


def plan_warp(quad: np.ndarray, *, frame_width: int, frame_height: int, shape: InputShape | None, device: str) -> Warp:
    """For a card that is to be brought to `shape` afterwards. With none, it keeps the photo's resolution."""
    frame = (frame_width, frame_height)
    left, top = np.clip(np.floor(quad.min(0)) - _MARGIN, 0, frame).astype(int).tolist()
    right, bottom = np.clip(np.ceil(quad.max(0)) + _MARGIN, 0, frame).astype(int).tolist()
    region = np.array([right - left, bottom - top])
    shares = (quad - (left, top)) / region

    side_lengths = np.linalg.norm((np.roll(shares, -1, 0) - shares) * region, axis=1)
    card = side_lengths.reshape(2, 2).max(0)  # Its width and height: the longer of each pair of opposite sides.
    if shape is None or not shape.stretches:
        aspect = _true_aspect(quad, frame_width, frame_height)
        card = np.array([aspect, 1]) * max(card[0] / aspect, card[1])  # The foreshortened side is made longer.
    if shape is None:
        scale = min(1, np.hypot(*frame) / card.max())  # Corners may lie far outside the frame.
    else:
        size = shape.longest_side
        scale = min(1, _MOST_SHORT_SIDE * size / card.min(), _MOST_LONG_SIDE * size / card.max())
    region_width, region_height = np.maximum(1, np.round(region * scale)).astype(int).tolist()
    if shape is None:
        width, height = np.maximum(1, np.round(card * scale)).astype(int).tolist()
    else:
        width, height = np.ceil(card * scale).astype(int).tolist()

    if device == "cpu":  # OpenCV puts whole numbers at pixels' middles.
        matrix = homography(rectangle(width, height) - 0.5, shares * (region_width, region_height) - 0.5)
    else:  # torch spans the region from -1 to 1.
        matrix = homography(rectangle(width, height), 2 * shares - 1)
    return Warp(
        rows=slice(top, bottom),
        columns=slice(left, right),
        region_height=region_height,
        region_width=region_width,
        height=height,
        width=width,
        matrix=matrix,
    )


def _true_aspect(quad: np.ndarray, frame_width: int, frame_height: int) -> float:
    """The width over the height of the rectangle that a camera shows as this quad.

    In the camera's coordinates, the first two columns of the map from a unit square are the rectangle's sides in space.
    """
    centre = np.array([frame_width, frame_height]) / 2
    rays = (quad - centre) / (_FOCAL_LENGTH * max(frame_width, frame_height))
    width, height, _ = np.linalg.norm(homography(rectangle(1, 1), rays), axis=0)
    return float(width / height)


def straightened(frames: Sequence[torch.Tensor], warps: Sequence[Warp], device: str) -> Iterator[torch.Tensor]:
    """The card in each frame, one at a time, so that a batch of them is never held at full size."""
    if device == "cpu":
        for frame, warp in zip(frames, warps, strict=True):
            yield _warp_on_cpu(_region(frame, warp), warp)
    elif warps:
        matrices = torch.from_numpy(np.array([warp.matrix for warp in warps], np.float32)).to(device)
        for frame, warp, matrix in zip(frames, warps, matrices, strict=True):
            yield _warp_on_device(_region(frame, warp), warp, matrix)


def _region(frame: torch.Tensor, warp: Warp) -> torch.Tensor:
    return resized(frame[:, warp.rows, warp.columns], warp.region_height, warp.region_width)


def _warp_on_cpu(region: torch.Tensor, warp: Warp) -> torch.Tensor:
    """The device's warp but for rounding, and several times as fast."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    card = cv2.warpPerspective(region.permute(1, 2, 0).numpy(), warp.matrix, (warp.width, warp.height), flags=flags)
    return torch.from_numpy(card).permute(2, 0, 1)


def _warp_on_device(region: torch.Tensor, warp: Warp, matrix: torch.Tensor) -> torch.Tensor:
    x = torch.arange(0.5, warp.width, device=region.device).unsqueeze(1)
    y = torch.arange(0.5, warp.height, device=region.device).unsqueeze(1)
    per_x, per_y, offset = matrix.unbind(1)
    row_starts = y * per_y + offset
    mapped = row_starts.unsqueeze(1) + x * per_x  # Homogeneous coordinates: height x width x 3.
    grid = mapped[..., :2] / mapped[..., 2:]
    card = torch.nn.functional.grid_sample(region.unsqueeze(0).float(), grid.unsqueeze(0), align_corners=False)
    return card[0].round_().to(torch.uint8)
