"""Secure-ID: pixel-wise supervision on the first two blocks of a DenseNet, with a map head and a binary head."""

import torch
from torch import nn
from torch.nn import functional

from raypad.errors import InputError
from raypad.method import Method, Setting


class SecureId(Method):
    """Its outputs are the binary head's logit, then the map's."""

    architecture = "densenet161"

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        layers = dict(setting.backbone().features.named_children())
        if "transition2" not in layers:
            raise InputError("The method secure_id needs a DenseNet. Give an --architecture such as densenet121.")
        self.body = nn.Sequential(*list(layers.values())[: list(layers).index("transition2") + 1])
        with torch.no_grad():
            _, channels, height, width = self.body.eval()(torch.zeros(1, 3, setting.size, setting.size)).shape
        self.map = nn.Conv2d(channels, 1, 1)
        self.binary = nn.Linear(height * width, 1)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        features = self.body(images)
        with torch.autocast(images.device.type, enabled=False):
            cells = self.map(features.float()).flatten(1)
            return torch.cat([self.binary(cells.sigmoid() - 0.5), cells], dim=1)

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Every cell of the map has the image's label. The two heads count alike."""
        attack = (targets > 0).float()[:, None].expand_as(outputs)
        losses = functional.binary_cross_entropy_with_logits(outputs, attack, reduction="none")
        return (losses[:, 0] + losses[:, 1:].mean(dim=1)) / 2

    def score(self, outputs: torch.Tensor) -> torch.Tensor:
        """The log-odds of the map's mean."""
        cells = outputs[:, 1:].double()
        return functional.logsigmoid(cells).logsumexp(dim=1) - functional.logsigmoid(-cells).logsumexp(dim=1)
