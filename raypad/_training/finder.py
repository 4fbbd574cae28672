"""The learned card finder as a method, so that the one loop trains it. A target is a quad, in shares of the frame."""

from typing import Any

import cv2
import numpy as np
import torch
from torch.nn import functional

from raypad._images.augmentation import augmented, flip
from raypad._images.geometry import homography, iou, rectangle
from raypad._images.learned_finder import SIDE, Marker, quad_of
from raypad.method import Method, Setting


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
        """Another view of the scene, in other colours. One in ten is of the card alone, as if already cropped."""
        frame, centre = rectangle(1, 1), target.mean(0)
        if random.random() < 0.1:
            view = target
        else:
            angle, reach = random.normal(0, 0.15), np.exp(random.uniform(-0.2, 0.5) + random.uniform(-0.25, 0.25, 2))
            turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
            view = centre + (frame - 0.5 + random.uniform(-0.15, 0.15, 2)) * reach @ turn
        view = np.roll(view[:: random.choice([-1, 1])], random.integers(4), axis=0)
        matrix = homography(SIDE * view - 0.5, SIDE * frame - 0.5)
        image = cv2.warpPerspective(image, matrix, (SIDE, SIDE), borderMode=cv2.BORDER_REPLICATE)
        image = cv2.transform(image, random.permutation(np.eye(3)))
        quad = cv2.perspectiveTransform(target[None].astype(float), homography(view, frame))[0]
        return augmented(np.asarray(image, np.uint8), random, without=flip), quad.astype(np.float32)


def _covered(quads: torch.Tensor, cells: int) -> torch.Tensor:
    """About how much of each cell is within its image's quad, whichever way that runs."""
    corners, middles = quads[:, :, None, None] * cells, torch.arange(cells, device=quads.device) + 0.5
    sides = functional.normalize(corners.roll(-1, 1) - corners, dim=-1)
    depth = sides[..., 0] * (middles[:, None] - corners[..., 1]) - sides[..., 1] * (middles - corners[..., 0])
    return (torch.maximum(depth.amin(1), -depth.amax(1)) + 0.5).clamp(0, 1)


def judge(method: Method, outputs: torch.Tensor, targets: torch.Tensor) -> tuple[dict[str, float], dict[str, Any]]:
    pairs = zip(outputs.cpu().numpy(), targets.cpu().numpy(), strict=True)
    return {"iou": float(np.mean([iou(quad_of(logits), quad) for logits, quad in pairs]))}, {}
