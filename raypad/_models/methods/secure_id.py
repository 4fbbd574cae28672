"""Secure-ID: the first two blocks of a DenseNet, trained to say of each part of the card whether it is an attack.

That gives a map, from which a second head makes one decision for the whole card.
"""

import torch
from torch import nn
from torch.nn import functional

from raypad.errors import InputError
from raypad.method import Method, Setting

_LAST_LAYER = "transition2"


class SecureId(Method):
    """Its outputs are the logit of the whole card, then one for each cell of the map."""

    architecture = "densenet161"

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        layers = dict(setting.backbone().features.named_children())
        if _LAST_LAYER not in layers:
            raise InputError("The method secure_id needs a DenseNet. Give an --architecture such as densenet121.")
        self.body = nn.Sequential()
        for name, layer in layers.items():
            self.body.append(layer)
            if name == _LAST_LAYER:
                break

        # A blank image shows the map's size. In evaluation mode it leaves the batch statistics as they are.
        self.body.eval()
        with torch.no_grad():
            _, channels, height, width = self.body(torch.zeros(1, 3, setting.size, setting.size)).shape
        self.map = nn.Conv2d(channels, 1, kernel_size=1)
        self.binary = nn.Linear(height * width, 1)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        features = self.body(images)
        with torch.autocast(images.device.type, enabled=False):  # float16 logits would tie.
            cell_logits = self.map(features.float()).flatten(1)
            card_logit = self.binary(cell_logits.sigmoid() - 0.5)
            return torch.cat([card_logit, cell_logits], dim=1)

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Every cell of the map has the image's label. The two heads count alike."""
        is_attack = (targets > 0).float()[:, None].expand_as(outputs)
        losses = functional.binary_cross_entropy_with_logits(outputs, is_attack, reduction="none")
        card_loss = losses[:, 0]
        map_loss = losses[:, 1:].mean(dim=1)
        return (card_loss + map_loss) / 2

    def score(self, outputs: torch.Tensor) -> torch.Tensor:
        """The log-odds of the cells' mean probability of an attack. It stays in logarithms, so as not to saturate."""
        cell_logits = outputs[:, 1:].double()
        log_attack = functional.logsigmoid(cell_logits).logsumexp(dim=1)
        log_bona_fide = functional.logsigmoid(-cell_logits).logsumexp(dim=1)
        return log_attack - log_bona_fide
