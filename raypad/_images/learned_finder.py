"""The finder in the files that the first release learnt: a network marks the card, and a quad is fitted to that.

Nothing trains it any more. Stored models need exactly its corners.
"""

import hashlib
from collections.abc import Mapping, Sequence

import cv2
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from raypad._images.cropping import whole_frames
from raypad._images.detections import Detection
from raypad._images.finding import least_area, upright
from raypad._images.geometry import cross
from raypad._images.hardware import Hardware
from raypad._images.samples import ImageSample

SIDE = 416
_LEAST_FILL = 0.8  # The share of a quad that its mark must cover.
_LEAST_SINE = 0.2  # Of the angle at a corner.
_OUTLINE_STEP = 8  # Sides are fitted to every eighth point of a mark's outline.


def _layer(inputs: int, outputs: int, *, stride: int = 1, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride=stride, padding=dilation, dilation=dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Marker(nn.Module):
    """From images in [0, 1] to the logit of being on the card, for each square of 8 pixels."""

    def __init__(self) -> None:
        super().__init__()
        self.near = nn.Sequential(
            nn.Conv2d(3, 16, 4, stride=4, bias=False),
            nn.BatchNorm2d(16),
            nn.ReLU(inplace=True),
            _layer(16, 24, stride=2),
            _layer(24, 24),
        )
        self.far = nn.Sequential(
            _layer(24, 32, stride=2),
            _layer(32, 48, stride=2),
            _layer(48, 48, dilation=2),
            _layer(48, 48, dilation=3),
            _layer(48, 24),
        )
        self.head = nn.Sequential(_layer(48, 24), _layer(24, 16, dilation=2), nn.Conv2d(16, 1, 1))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        near = self.near(2 * images - 1)
        far = functional.interpolate(self.far(near), near.shape[2:], mode="bilinear")
        logits: torch.Tensor = self.head(torch.cat([near, far], dim=1))
        return logits[:, 0]


def quad_of(logits: np.ndarray, least: float = 0) -> np.ndarray | None:
    """Around the largest mark, in shares of the frame. None if that is under `least` of it, or no quadrilateral."""
    marked = cv2.resize(logits, (SIDE, SIDE), interpolation=cv2.INTER_LINEAR) > 0
    outlines, _ = cv2.findContours(marked.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if not outlines:
        return None
    outline = max(outlines, key=cv2.contourArea)
    area = cv2.contourArea(outline)
    hull = cv2.convexHull(outline)
    if area <= least * SIDE**2 or len(hull) < 4:
        return None
    quad = cv2.approxPolyN(hull.astype(np.float32), 4, ensure_convex=False).reshape(-1, 2)
    if len(quad) < 4 or area < _LEAST_FILL * cv2.contourArea(quad):
        return None
    points = outline[::_OUTLINE_STEP, 0].astype(np.float32)
    for _ in range(2):  # Once the sides have moved, some points are nearest to another.
        quad = _refitted(quad, points)
    return np.asarray((quad + 0.5) / SIDE)


def _refitted(quad: np.ndarray, points: np.ndarray) -> np.ndarray:
    """With each side laid along most of the points nearest to it, so that a bulge in the mark does not tilt it."""
    sides = np.roll(quad, -1, 0) - quad
    distances = np.abs(cross(points[:, None] - quad, sides)) / np.linalg.norm(sides, axis=1)
    nearest_side = distances.argmin(1)
    groups = [points[nearest_side == side] for side in range(4)]
    if min(len(group) for group in groups) < 2:
        return quad
    lines = np.array([_line_through(group) for group in groups])
    # In homogeneous coordinates two lines meet at their cross product, whose last value is the sine of their angle.
    meetings = np.cross(np.roll(lines, 1, 0), lines)
    if np.abs(meetings[:, 2]).min() < _LEAST_SINE:
        return quad
    fitted = meetings[:, :2] / meetings[:, 2:]
    return fitted if cv2.isContourConvex(fitted) else quad


def _line_through(points: np.ndarray) -> np.ndarray:
    """As (a, b, c), where ax + by + c = 0."""
    dx, dy, x, y = cv2.fitLine(points, cv2.DIST_HUBER, param=0, reps=0.01, aeps=0.01).ravel()
    return np.array([dy, -dx, dx * y - dy * x])


def digest_of(network: nn.Module) -> bytes:
    digest = hashlib.sha256()
    for tensor in network.state_dict().values():
        digest.update(tensor.numpy().tobytes())
    return digest.digest()


class Finder:
    """A `CardFinder`. Models with the same weights share what it finds."""

    def __init__(self, weights: Mapping[str, torch.Tensor], device: str = "cpu") -> None:
        self._device = device
        self._marker = Marker()
        self._marker.load_state_dict(weights)
        self.key = digest_of(self._marker)
        self._marker.eval().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def find(self, samples: Sequence[ImageSample], hardware: Hardware) -> list[Detection]:
        frames = whole_frames(samples, SIDE, self._device, hardware, step="find")
        with hardware.device_turn("find", len(samples)), torch.inference_mode():
            batch = torch.stack([frame.pixels for frame in frames]).contiguous(memory_format=torch.channels_last)
            marks = self._marker(batch / 255).cpu().numpy()

        def fit_one(index: int) -> Detection:
            height, width = samples[index].pixels.shape[:2]
            quad = quad_of(marks[index], least_area(width, height))
            return Detection(None if quad is None else upright(quad * (width, height)))

        with hardware.host_work("find"):
            return hardware.in_parallel(fit_one, range(len(samples)))
