"""A plain timm classifier: the competition's baselines, and the team Anonymous."""

import torch

from raypad.method import Method, Setting


class Classifier(Method):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.network = setting.backbone(num_classes=len(setting.classes))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        features = self.network.forward_features(images)
        with torch.autocast(images.device.type, enabled=False):  # float16 logits would tie.
            return self.network.forward_head(features.float())  # type: ignore[no-any-return]
