"""What the kinds of model that are torch networks have in common."""

from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import model_validator

from raypad._models.network_config import NetworkConfig

if TYPE_CHECKING:
    from raypad._models.scoring_network import ScoringNetwork


class TorchConfig(NetworkConfig):
    @model_validator(mode="after")
    def _says_what_its_outputs_mean(self) -> Self:
        if not self.classes and "higher" not in self.model_fields_set:
            raise ValueError(
                "'classes' is required: one name for each output, in order, as in [bona_fide, attack]. "
                "For a single output, say instead what a high one means: `higher: attack` or `higher: bona_fide`"
            )
        return self

    def scoring_network(self, folder: Path) -> "ScoringNetwork":
        """The network as it was saved, on the CPU. Files that do not fit the config raise InputError."""
        raise NotImplementedError
