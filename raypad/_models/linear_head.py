"""The part of a probe that learns."""

from typing import Any

import numpy as np
import torch
from torch import nn

from raypad.method import Method, Setting

# What the squares of the head's weights are expected to add up to. The fewer the images, the more this counts.
_PRIOR_SQUARED_NORM = 15
# Of the mean deviation. A feature that hardly varied in training must not be blown up.
_LEAST_DEVIATION = 0.01


class LinearHead(Method):
    """A logistic regression on standardised features. It is trained alone, on features in place of images."""

    mean: torch.Tensor
    deviation: torch.Tensor

    def __init__(self, classes: tuple[str, ...], width: int) -> None:
        super().__init__(Setting(classes, size=width, backbone=nn.Identity))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))
        self.linear = nn.Linear(width, len(classes))
        nn.init.zeros_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)
        self._penalty = 0.0

    def prepare(self, mean: np.ndarray, deviation: np.ndarray, images: int) -> None:
        """For training on this many images, whose features have these statistics."""
        least = max(_LEAST_DEVIATION * deviation.mean(), 1e-6)
        self.mean = torch.tensor(mean, dtype=torch.float32)
        self.deviation = torch.tensor(deviation.clip(min=least), dtype=torch.float32)
        self._penalty = len(mean) / _PRIOR_SQUARED_NORM / images

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        with torch.autocast(features.device.type, enabled=False):  # float16 logits would tie.
            logits: torch.Tensor = self.linear((features - self.mean) / self.deviation)
            return logits

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return super().loss(outputs, targets) + self._penalty * self.linear.weight.square().sum()

    def augment(
        self, image: np.ndarray, target: Any, other: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, Any]:
        return image, target
