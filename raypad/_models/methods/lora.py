"""LoRA: a backbone that is tuned through low-rank adapters, with a score for each small square of each view.

Training adds the adapters and finally merges them into the backbone's weights. So this file knows nothing of them.
"""

from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from raypad._models.views import DINOV2, views_of
from raypad.errors import InputError
from raypad.method import Method, Setting


class Lora(Method):
    """Its outputs are logits of attack, N x views x squares. The frame counts as much as all the patches."""

    architecture = DINOV2
    patches = 4

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.backbone = setting.backbone(num_classes=0).eval()
        if not hasattr(self.backbone, "forward_intermediates"):
            raise InputError(
                "timm does not give this network's layers, which lora needs. Choose another --architecture."
            )
        with torch.no_grad():
            width = self._last_map(torch.zeros(1, 3, setting.size, setting.size)).shape[1]
        self.head = nn.Linear(width, 1)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        last_map = self._last_map(views_of(images))
        with torch.autocast(images.device.type, enabled=False):  # float16 logits would tie.
            logits: torch.Tensor = self.head(last_map.float().flatten(2).transpose(1, 2))
        views = images.shape[2] // images.shape[3]
        return torch.unflatten(logits.flatten(1), 0, (-1, views))

    def _last_map(self, views: torch.Tensor) -> torch.Tensor:
        """N x C x H x W, whatever the architecture."""
        maps: list[torch.Tensor] = self.backbone.forward_intermediates(
            views, indices=1, norm=True, intermediates_only=True
        )
        return maps[0]

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Every square has the image's label."""
        is_attack = (targets > 0).float()[:, None, None].expand_as(outputs)
        return functional.binary_cross_entropy_with_logits(outputs, is_attack, reduction="none").mean(dim=(1, 2))

    def score(self, outputs: torch.Tensor) -> torch.Tensor:
        by_view = outputs.double().mean(dim=2)
        return (by_view[:, 0] + by_view[:, 1:].mean(dim=1)) / 2

    def augment(
        self, image: np.ndarray, target: Any, other: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, Any]:
        """A step sees one view of each image, which costs a fifth of seeing all."""
        frame, *patches = np.split(image, 1 + self.patches)
        view = frame if random.random() < 0.5 else patches[random.integers(self.patches)]
        return super().augment(view, target, other, random)
