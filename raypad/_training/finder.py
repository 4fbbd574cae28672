"""The learned card finder as a method, so that the one loop trains it. A target is a quad, in shares of the frame."""

from typing import Any

import cv2
import numpy as np
import torch
from torch.nn import functional

from raypad._images.augmentation import augmented, flip
from raypad._images.geometry import homography, iou, rectangle
from raypad._images.learned_finder import SIDE, Marker, quad_of
from raypad._training.clutter import clutter
from raypad.method import Method, Setting

_MOVED = 0.7


class CardMarking(Method):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.network = Marker()

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.network(images)  # type: ignore[no-any-return]

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return functional.binary_cross_entropy_with_logits(
            outputs, _covered(targets, outputs.shape[1]), reduction="none"
        ).mean(dim=(1, 2))

    def augment(
        self, image: np.ndarray, target: Any, other: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, Any]:
        """Another view of the card, in other colours, and mostly on another surface."""
        frame, view = rectangle(1, 1), _view(target, random)
        matrix = homography(SIDE * view - 0.5, SIDE * frame - 0.5)
        image = cv2.warpPerspective(image, matrix, (SIDE, SIDE), borderMode=cv2.BORDER_REPLICATE)
        quad = cv2.perspectiveTransform(target[None].astype(float), homography(view, frame))[0]
        image = cv2.transform(image, _recolouring(random))
        if random.random() < _MOVED:
            outside = np.ones((SIDE, SIDE), np.uint8)
            cv2.fillConvexPoly(outside, np.rint(16 * (SIDE * quad - 0.5)).astype(np.int32), 0, shift=4)
            cv2.copyTo(clutter(SIDE, random), outside, image)
        # A sharp cut would give the card away.
        image = cv2.GaussianBlur(image, (5, 5), random.uniform(0.5, 1.1))
        return augmented(np.asarray(image, np.uint8), random, without=flip), quad.astype(np.float32)


def _view(card: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The quad that becomes the frame, mirrored and turned. One in twenty is the card alone, as if already cropped."""
    view = card
    if random.random() > 0.05:
        # Frames are squeezed into a square, so an upright photo's card is much flatter than a wide one's.
        wanted = np.exp(random.uniform(-0.9, -0.3) + random.uniform(-0.55, 0.55) * np.array([1, -1])).clip(max=0.9)
        angle, shift = random.normal(0, 0.2), random.uniform(-0.5, 0.5, 2) * (1 - wanted)
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        view = card.mean(0) + (rectangle(1, 1) - 0.5 + shift) / wanted @ turn * np.ptp(card, axis=0)
    return np.roll(view[:: random.choice([-1, 1])], random.integers(4), axis=0)


def _recolouring(random: np.random.Generator) -> np.ndarray:
    """A matrix that swaps the channels, and changes saturation, contrast and tint."""
    saturation, contrast = random.uniform(0.2, 1.4), random.uniform(0.5, 1.1)
    mixed = contrast * (saturation * random.permutation(np.eye(3)) + (1 - saturation) / 3)
    return np.column_stack([mixed, (1 - contrast) * random.uniform(0, 255) + random.normal(0, 8, 3)])


def _covered(quads: torch.Tensor, cells: int) -> torch.Tensor:
    """About how much of each cell is within its image's quad, whichever way that runs."""
    corners, middles = quads[:, :, None, None] * cells, torch.arange(cells, device=quads.device) + 0.5
    sides = functional.normalize(corners.roll(-1, 1) - corners, dim=-1)
    depth = sides[..., 0] * (middles[:, None] - corners[..., 1]) - sides[..., 1] * (middles - corners[..., 0])
    return (torch.maximum(depth.amin(1), -depth.amax(1)) + 0.5).clamp(0, 1)


def judge(method: Method, outputs: torch.Tensor, targets: torch.Tensor) -> tuple[dict[str, float], dict[str, Any]]:
    pairs = zip(outputs.cpu().numpy(), targets.cpu().numpy(), strict=True)
    return {"iou": float(np.mean([iou(quad_of(logits), quad) for logits, quad in pairs]))}, {}
