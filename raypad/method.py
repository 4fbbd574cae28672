"""The base of a detector that `raypad train --method FILE.py` trains. Unlike the commands, it imports torch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch

from raypad._datasets.labels import is_bona_fide
from raypad._images.augmentation import augmented

__all__ = ["Classifier", "Method", "Setting"]


@dataclass(frozen=True)
class Setting:
    """What a method is built for. A target is an index into `classes`, and `raypad train` puts bona fide first.

    `backbone(**options)` makes the timm network of `--architecture` with its starting weights.
    """

    classes: tuple[str, ...]
    size: int
    backbone: Callable[..., Any]


class Method(torch.nn.Module):
    """A network, its loss and its score. As it stands, `forward` is to give a logit for each class.

    `architecture` is the backbone that is used unless the user names one. `made_classes` are those that `augment`
    makes, which the data need not have.
    """

    architecture: ClassVar[str | None] = None
    made_classes: ClassVar[tuple[str, ...]] = ()

    def __init__(self, setting: Setting) -> None:
        super().__init__()
        self.classes = setting.classes

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """From normalised images, N x 3 x size x size, to one tensor with a row for each."""
        raise NotImplementedError

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Of each image."""
        return torch.nn.functional.cross_entropy(outputs, targets, reduction="none")

    def score(self, outputs: torch.Tensor) -> torch.Tensor:
        """Of each image. Higher means attack. Unlike a probability, log-odds do not saturate into ties."""
        return _log_odds(outputs, self.classes)

    def augment(
        self, image: np.ndarray, target: Any, other: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, Any]:
        """A changed copy of a training image (size x size x RGB, uint8), and its target. `other` is another image."""
        return augmented(image, random), target

    def fit(self, outputs: torch.Tensor, targets: torch.Tensor) -> None:
        """Called with the validation images after each epoch, to set buffers that `score` uses."""


class Classifier(Method):
    """A plain timm classifier: the competition's baselines, and the team Anonymous."""

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.network = setting.backbone(num_classes=len(setting.classes))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        features = self.network.forward_features(images)
        with torch.autocast(images.device.type, enabled=False):  # float16 logits would tie.
            return self.network.forward_head(features.float())  # type: ignore[no-any-return]


def _log_odds(logits: torch.Tensor, classes: tuple[str, ...]) -> torch.Tensor:
    logits, bona_fide = logits.double(), list(map(is_bona_fide, classes)).index(True)
    attacks = torch.cat([logits[:, :bona_fide], logits[:, bona_fide + 1 :]], dim=1)
    return attacks.logsumexp(dim=1) - logits[:, bona_fide]
