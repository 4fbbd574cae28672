"""What a detector for `raypad train --method FILE.py` is built on. Unlike the commands, this module imports torch.

Subclass `Method` to bring a network of your own, or `Classifier` to change one thing about a plain timm classifier.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch

from raypad._datasets.labels import is_bona_fide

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
    """A network, its loss and its score. Unless those two are overridden, `forward` gives a logit for each class.

    `architecture` is the backbone that is used unless the user names one. `made_classes` are those that `augment`
    makes, which the data need not have. With `patches` (1, 4, 9 or 16), each image has that many squares below it,
    cut from the photo at its own resolution. It is then (1 + patches) times as high as it is wide.
    """

    architecture: ClassVar[str | None] = None
    made_classes: ClassVar[tuple[str, ...]] = ()
    patches: ClassVar[int] = 0

    def __init__(self, setting: Setting) -> None:
        super().__init__()
        self.classes = setting.classes

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """From normalised images, N x 3 x size x size, to one tensor with a row for each."""
        raise NotImplementedError

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """The loss of each image, not their mean: the loop weighs the classes."""
        return torch.nn.functional.cross_entropy(outputs, targets, reduction="none")

    def score(self, outputs: torch.Tensor) -> torch.Tensor:
        """The score of each image, where higher means attack. Unlike a probability, log-odds do not saturate."""
        return _log_odds(outputs, self.classes)

    def augment(
        self, image: np.ndarray, target: Any, other: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, Any]:
        """A changed copy of a training image (size x size x RGB, uint8), and its target. `other` is another image."""
        from raypad._images.augmentation import augmented  # It loads OpenCV, which scoring may do without.

        return augmented(image, random), target

    def fit(self, outputs: torch.Tensor, targets: torch.Tensor) -> None:
        """Called with the validation images after each epoch, to set buffers that `score` uses."""


class Classifier(Method):
    """A plain timm classifier: the competition's baselines, and the team Anonymous."""

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.network = setting.backbone(num_classes=len(setting.classes) or 1)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        features = self.network.forward_features(images)
        with torch.autocast(images.device.type, enabled=False):  # float16 logits would tie.
            return self.network.forward_head(features.float())  # type: ignore[no-any-return]


def _log_odds(logits: torch.Tensor, classes: tuple[str, ...]) -> torch.Tensor:
    """Of attack against bona fide, from a logit for each class."""
    logits = logits.double()
    bona_fide = [is_bona_fide(name) for name in classes].index(True)
    attacks = torch.cat([logits[:, :bona_fide], logits[:, bona_fide + 1 :]], dim=1)
    return attacks.logsumexp(dim=1) - logits[:, bona_fide]
