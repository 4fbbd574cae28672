"""The learned card finder as a method, so that the one loop trains it. A target is a quad, in shares of the frame."""

from typing import Any

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch.nn import functional

from raypad._images.augmentation import augmented, flip
from raypad._images.geometry import homography, iou, rectangle
from raypad._images.learned_finder import SIDE, Marker, quad_of
from raypad._training.clutter import clutter
from raypad.method import Method, Setting

_CHANCE_OF_NEW_SURFACE = 0.7
_CHANCE_OF_CARD_ALONE = 0.05
_SUBPIXEL_BITS = 4


class CardMarking(Method):
    """Learns to mark the cells of the frame that the card covers."""

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.network = Marker()

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.network(images)  # type: ignore[no-any-return]

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        wanted = coverage(targets, cells=outputs.shape[1])
        cell_losses = functional.binary_cross_entropy_with_logits(outputs, wanted, reduction="none")
        return cell_losses.mean(dim=(1, 2))

    def augment(self, image: np.ndarray, target: Any, other: np.ndarray, random: Generator) -> tuple[np.ndarray, Any]:
        """Another view of the card, in other colours, and mostly on another surface."""
        frame = rectangle(1, 1)
        view = _random_view(target, random)
        pixels_to_view = homography(SIDE * view - 0.5, SIDE * frame - 0.5)
        image = cv2.warpPerspective(image, pixels_to_view, (SIDE, SIDE), borderMode=cv2.BORDER_REPLICATE)
        quad = cv2.perspectiveTransform(target[None].astype(float), homography(view, frame))[0]

        image = cv2.transform(image, _random_recolouring(random))
        if random.random() < _CHANCE_OF_NEW_SURFACE:
            cv2.copyTo(clutter(SIDE, random), _outside(quad), image)
        # A sharp cut would give the card away.
        image = cv2.GaussianBlur(image, (5, 5), random.uniform(0.5, 1.1))
        return augmented(np.asarray(image, np.uint8), random, without=flip), quad.astype(np.float32)


def _outside(quad: np.ndarray) -> np.ndarray:
    """A mask of the pixels that are not on the card."""
    mask = np.ones((SIDE, SIDE), np.uint8)
    corners = np.rint(2**_SUBPIXEL_BITS * (SIDE * quad - 0.5)).astype(np.int32)
    cv2.fillConvexPoly(mask, corners, 0, shift=_SUBPIXEL_BITS)
    return mask


def _random_view(card: np.ndarray, random: Generator) -> np.ndarray:
    """The quad that becomes the frame, mirrored and turned. Some are the card alone, as if already cropped."""
    view = card
    if random.random() > _CHANCE_OF_CARD_ALONE:
        view = _random_surroundings(card, random)
    direction = random.choice([-1, 1])
    quarter_turns = random.integers(4)
    return np.roll(view[::direction], quarter_turns, axis=0)


def _random_surroundings(card: np.ndarray, random: Generator) -> np.ndarray:
    log_size = random.uniform(-0.9, -0.3)
    # Frames are squeezed into a square, so an upright photo's card is much flatter than a wide one's.
    log_squeeze = random.uniform(-0.55, 0.55) * np.array([1, -1])
    card_share = np.exp(log_size + log_squeeze).clip(max=0.9)  # Of the view's width and height.

    angle = random.normal(0, 0.2)
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    shift = random.uniform(-0.5, 0.5, 2) * (1 - card_share)
    in_card_sizes = (rectangle(1, 1) - 0.5 + shift) / card_share @ rotation
    return np.asarray(card.mean(0) + in_card_sizes * np.ptp(card, axis=0))


def _random_recolouring(random: Generator) -> np.ndarray:
    """A matrix that swaps the channels, and changes saturation, contrast and tint."""
    saturation = random.uniform(0.2, 1.4)
    contrast = random.uniform(0.5, 1.1)
    swap = random.permutation(np.eye(3))
    mixing = contrast * (saturation * swap + (1 - saturation) / 3)
    brightness = (1 - contrast) * random.uniform(0, 255)
    tint = random.normal(0, 8, 3)
    return np.column_stack([mixing, brightness + tint])


def coverage(quads: torch.Tensor, cells: int) -> torch.Tensor:
    """About how much of each cell of a grid is within its image's quad, whichever way round that runs."""
    corners = quads[:, :, None, None] * cells
    middles = torch.arange(cells, device=quads.device) + 0.5
    directions = functional.normalize(corners.roll(-1, 1) - corners, dim=-1)
    down = middles[:, None] - corners[..., 1]
    across = middles - corners[..., 0]
    # From each of the four sides to each cell's middle. Inside the quad, all four have the same sign.
    distances = directions[..., 0] * down - directions[..., 1] * across
    depth = torch.maximum(distances.amin(1), -distances.amax(1))
    return (depth + 0.5).clamp(0, 1)


def mean_overlap(
    method: Method, outputs: torch.Tensor, targets: torch.Tensor
) -> tuple[dict[str, float], dict[str, float | None]]:
    """The intersection over union of the quads found and the true ones. A finder has no thresholds."""
    marks = outputs.cpu().numpy()
    true_quads = targets.cpu().numpy()
    overlaps = [iou(quad_of(mark), true_quad) for mark, true_quad in zip(marks, true_quads, strict=True)]
    return {"iou": float(np.mean(overlaps))}, {}
