"""Finding a card with a small network, in batches on the device: it marks the card, and a quad is fitted to that."""

import hashlib
from collections.abc import Mapping, Sequence

import cv2
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from raypad._images.aligning import crop, given_corners
from raypad._images.finding import least_area, upright
from raypad._images.geometry import cross
from raypad._images.samples import ImageSample

SIDE = 416
_LEAST_FILL = 0.8
_LEAST_SINE = 0.2  # Of the angle at a corner.


def _layer(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Marker(nn.Module):
    """From images in [0, 1] to the logit of being on the card, for each square of 8 pixels."""

    def __init__(self) -> None:
        super().__init__()
        stem = nn.Conv2d(3, 16, 4, 4, bias=False), nn.BatchNorm2d(16), nn.ReLU(inplace=True)
        self.near = nn.Sequential(*stem, _layer(16, 24, 2), _layer(24, 24))
        self.far = nn.Sequential(
            _layer(24, 32, 2), _layer(32, 48, 2), _layer(48, 48, 1, 2), _layer(48, 48, 1, 3), _layer(48, 24)
        )
        self.head = nn.Sequential(_layer(48, 24), _layer(24, 16, 1, 2), nn.Conv2d(16, 1, 1))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        near = self.near(2 * images - 1)
        far = functional.interpolate(self.far(near), near.shape[2:], mode="bilinear")
        return self.head(torch.cat([near, far], dim=1))[:, 0]  # type: ignore[no-any-return]


def quad_of(logits: np.ndarray, least: float = 0) -> np.ndarray | None:
    """Around the largest mark, in shares of the frame. None if that is under `least` of it, or no quadrilateral."""
    marked = cv2.resize(logits, (SIDE, SIDE), interpolation=cv2.INTER_LINEAR) > 0
    outlines, _ = cv2.findContours(marked.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    outline = max(outlines, key=cv2.contourArea, default=None)
    if outline is None or (area := cv2.contourArea(outline)) <= least * SIDE**2:
        return None
    if len(hull := cv2.convexHull(outline)) < 4:
        return None
    quad = cv2.approxPolyN(hull.astype(np.float32), 4, ensure_convex=False).reshape(-1, 2)
    if len(quad) < 4 or area < _LEAST_FILL * cv2.contourArea(quad):
        return None
    points = outline[::8, 0].astype(np.float32)
    return np.asarray((_along(points, _along(points, quad)) + 0.5) / SIDE)


def _along(points: np.ndarray, quad: np.ndarray) -> np.ndarray:
    """With each side laid along most of the points nearest to it, so that a bulge in the mark does not tilt it."""
    sides = np.roll(quad, -1, 0) - quad
    nearest = (np.abs(cross(points[:, None] - quad, sides)) / np.linalg.norm(sides, axis=1)).argmin(1)
    groups = [points[nearest == side] for side in range(4)]
    if min(map(len, groups)) < 2:
        return quad
    fits = (cv2.fitLine(group, cv2.DIST_HUBER, 0, 0.01, 0.01).ravel() for group in groups)
    lines = np.array([(dy, -dx, dx * y - dy * x) for dx, dy, x, y in fits])
    corners = np.cross(np.roll(lines, 1, 0), lines)
    if np.abs(corners[:, 2]).min() < _LEAST_SINE:
        return quad
    fitted = corners[:, :2] / corners[:, 2:]
    return fitted if cv2.isContourConvex(fitted) else quad


class Finder:
    """Models with the same weights share what it finds."""

    def __init__(self, weights: Mapping[str, torch.Tensor], device: str = "cpu") -> None:
        self._marker, self._device = Marker(), device
        self._marker.load_state_dict(weights)
        self.key = hashlib.sha256(
            b"".join(each.numpy().tobytes() for each in self._marker.state_dict().values())
        ).digest()
        self._marker.eval().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.inference_mode()
    def corners(self, samples: Sequence[ImageSample]) -> list[np.ndarray | None]:
        """A row's own quad comes first."""
        wanted = [sample for sample in samples if self.key not in sample.derived and given_corners(sample) is None]
        if wanted:
            frames = torch.stack([crop(sample, SIDE, False, self._device).pixels for sample in wanted])
            marks = self._marker(frames.contiguous(memory_format=torch.channels_last) / 255).cpu().numpy()
            for sample, logits in zip(wanted, marks, strict=True):
                height, width = sample.pixels.shape[:2]
                quad = quad_of(logits, least_area(width, height))
                sample.derived[self.key] = None if quad is None else upright(quad * (width, height))
        return [sample.derived[self.key] if self.key in sample.derived else given_corners(sample) for sample in samples]
