"""A probe: a frozen backbone describes the frame and its patches, and only a linear head learns."""

import torch

from raypad._models.linear_head import LinearHead
from raypad._models.views import DINOV2, views_of
from raypad.method import Method, Setting


class Probe(Method):
    architecture = DINOV2
    patches = 4

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.backbone = setting.backbone(num_classes=0).requires_grad_(False).eval()
        view_width = self.backbone(torch.zeros(1, 3, setting.size, setting.size)).shape[1]
        self.head = LinearHead(setting.classes, width=2 * view_width)

    def features(self, images: torch.Tensor) -> torch.Tensor:
        """Those of the frame, and then the mean of the patches'. Inner layers carried over less well to new cameras."""
        by_view = self.backbone(views_of(images)).float().unflatten(0, (-1, 1 + self.patches))
        return torch.cat([by_view[:, 0], by_view[:, 1:].mean(dim=1)], dim=1)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.head.forward(self.features(images))
