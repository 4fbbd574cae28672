"""A model of any torch kind as one plain module."""

from functools import partial

import torch

from raypad._models.network import Forward, scores_from
from raypad._models.network_config import NetworkConfig


class ScoringNetwork(torch.nn.Module):
    """From normalised float32 images, N x 3 x height x width, to their N scores, in the direction of `higher`.

    `config` has the keys filled in that the model's own library decides. `score` stands in for the usual log-odds.
    """

    def __init__(self, network: torch.nn.Module, config: NetworkConfig, score: Forward | None = None) -> None:
        super().__init__()
        self.network = network
        self.config = config
        self._score = score or partial(scores_from, config=config)
        self.training = False  # Not by `eval()`, which the module of an exported program refuses.

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self._score(self.network(images).float())
