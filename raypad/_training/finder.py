"""`--finder learn` as a method, so that the one loop trains it. It goes on from the shipped card finder.

An image is a photo's lying copy, squeezed into a square, and its target is the card's quad in shares of that.
"""

from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.random import Generator

from raypad._images import finders
from raypad._images.card_network import VIEW_HEIGHT, VIEW_WIDTH, CardNetwork
from raypad._images.geometry import iou
from raypad._images.network_finder import find_in
from raypad._images.resizing import resized
from raypad._training import finder_views as views
from raypad._training.clutter import clutter
from raypad._training.finder_losses import losses
from raypad.method import Method, Setting

SIDE = 416

_SURFACE_SIDE = 256
_CHANCE_OF_NO_CARD = 0.12
_CHANCE_OF_NEW_SURFACE = 0.25


class CardFinding(Method):
    """It learns from views, and is validated by whole searches."""

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.network = CardNetwork()
        self.network.load_state_dict(safetensors.torch.load_file(finders.CARDS_WEIGHTS))
        self.network.freeze_first_layers()

    def train(self, mode: bool = True) -> "CardFinding":
        """The network keeps its statistics, which a few photos in small batches would only spoil."""
        super().train(mode)
        self.network.eval()
        return self

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        if self.training:
            return self.network(images)  # type: ignore[no-any-return]
        # The photos' own shapes are lost, and a view's is the nearest to most.
        size = np.array([SIDE * VIEW_WIDTH // VIEW_HEIGHT, SIDE])
        photos = [resized(image, size[1], size[0]) for image in (255 * images).round().to(torch.uint8)]
        with torch.autocast(images.device.type, enabled=False):
            detections = find_in(photos, self.network)
        quads = [np.zeros((4, 2)) if found.quad is None else found.quad / size for found in detections]
        return torch.tensor(np.array(quads), device=images.device)

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return torch.stack(list(losses(outputs, targets).values())).sum(0)

    def augment(self, image: np.ndarray, target: Any, other: np.ndarray, random: Generator) -> tuple[np.ndarray, Any]:
        """A view of the card in its own photo, or on a made-up surface. Some show only the surface."""
        pose = views.random_pose(random)
        view = views.surface_view(views.Picture(clutter(_SURFACE_SIDE, random)), random)
        has_card = random.random() > _CHANCE_OF_NO_CARD
        if has_card and random.random() < _CHANCE_OF_NEW_SURFACE:
            views.lay_document(view, views.cut_out(views.document_in(image, target * SIDE), random), pose, random)
        elif has_card:
            views.lay_photo(view, views.Picture(image), target, pose, random)
        return views.photographed(view, pose, random, is_real=True), pose.target(has_card=has_card)


def laid_down(image: np.ndarray, quad: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The image and target of a standing photo, turned as the finder turns it."""
    x, y = quad.T
    return np.rot90(image), np.column_stack([y, 1 - x])


def mean_overlap(
    method: Method, outputs: torch.Tensor, targets: torch.Tensor
) -> tuple[dict[str, float], dict[str, float | None]]:
    """The intersection over union of the quads found and the true ones. A finder has no thresholds."""
    pairs = zip(outputs.cpu().numpy(), targets.cpu().numpy(), strict=True)
    overlaps = [iou(found if found.any() else None, true_quad) for found, true_quad in pairs]
    return {"iou": float(np.mean(overlaps))}, {}
