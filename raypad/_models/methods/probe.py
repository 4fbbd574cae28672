"""A probe: a frozen backbone describes the frame and its patches, and only a linear head learns."""

import torch

from raypad._models.backbone_maps import DINOV2, feature_maps, views_of
from raypad._models.linear_head import LinearHead
from raypad.method import Method, Setting

# Early layers know texture, and late ones know what the picture shows.
_DEPTHS = (0.25, 0.5, 0.75, 1)


class Probe(Method):
    architecture = DINOV2
    patches = 4

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.backbone = setting.backbone(num_classes=0).requires_grad_(False).eval()
        blank = torch.zeros(1, 3, setting.size, setting.size)
        pooled, maps = feature_maps(self.backbone, blank)
        self.layers = sorted({max(0, round(depth * len(maps)) - 1) for depth in _DEPTHS})
        view_width = pooled.shape[1] + sum(maps[layer].shape[1] for layer in self.layers)
        self.head = LinearHead(setting.classes, width=2 * view_width)

    def features(self, images: torch.Tensor) -> torch.Tensor:
        """Those of the frame, and then the mean of the patches'."""
        pooled, maps = feature_maps(self.backbone, views_of(images), self.layers)
        means = [feature_map.float().mean(dim=(2, 3)) for feature_map in maps]
        by_view = torch.cat([pooled.float(), *means], dim=1).unflatten(0, (-1, 1 + self.patches))
        return torch.cat([by_view[:, 0], by_view[:, 1:].mean(dim=1)], dim=1)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.head.forward(self.features(images))
