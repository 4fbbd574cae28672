"""What the kinds have in common whose network is a program in a file, which raypad cannot look into."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from pydantic import model_validator

from raypad._models.protocol import Profile, Scorer
from raypad._models.torch_config import TorchConfig

if TYPE_CHECKING:
    from raypad._models.opaque_network import OpaqueNetwork
    from raypad._models.scoring_network import ScoringNetwork


class OpaqueConfig(TorchConfig):
    """Opening such a file can run any code."""

    layout: Literal["nchw", "nhwc"] = "nchw"

    @model_validator(mode="after")
    def _says_what_its_input_is(self) -> Self:
        if "size" not in self.model_fields_set or self.mean is None or self.std is None:
            raise ValueError(
                "'size', 'mean' and 'std' are required, since the file does not state them. For a network that takes "
                "values from 0 to 1, write `mean: [0, 0, 0]` and `std: [1, 1, 1]`"
            )
        return self

    def within(self, profile: Profile) -> Profile:
        """Its last layer cannot be kept in float32 alone, and float16 logits would tie."""
        return replace(profile, precision="float32", compiled=False)

    def open_network(self, folder: Path, device: str) -> "OpaqueNetwork":
        raise NotImplementedError

    def scoring_network(self, folder: Path) -> "ScoringNetwork":
        return self._scoring_network_on(folder, "cpu")

    def load(self, folder: Path, profile: Profile) -> Scorer:
        return self._scoring_network_on(folder, profile.device).scorer(folder, profile)

    def _scoring_network_on(self, folder: Path, device: str) -> "ScoringNetwork":
        from raypad._models.scoring_network import ScoringNetwork

        network = self.open_network(folder, device)
        network.try_out(device)
        return ScoringNetwork(network, self)
