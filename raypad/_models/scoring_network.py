"""A model of any torch kind as one plain module."""

from functools import partial
from pathlib import Path

import torch

from raypad._models.network import Forward, NetworkScorer, outputs, scores_from
from raypad._models.network_config import NetworkConfig
from raypad._models.protocol import Profile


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

    def scorer(self, folder: Path, profile: Profile) -> NetworkScorer:
        """The network must be on the profile's device."""
        half = profile.precision == "float16"

        def score(images: torch.Tensor) -> torch.Tensor:
            return self._score(outputs(self.network, images, half=half))

        return NetworkScorer(self.config, folder, profile, score)
