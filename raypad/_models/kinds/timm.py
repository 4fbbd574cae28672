"""`kind: timm`: a classifier by its architecture's name and its weights."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from raypad._models.network_config import NetworkConfig
from raypad._models.protocol import Profile, Scorer
from raypad._models.timm_import import import_timm_quickly


class TorchNetworkConfig(NetworkConfig):
    """`mean` and `std` default to those that timm lists for the architecture."""

    higher: Literal["attack"] = "attack"
    architecture: str | None = None
    classes: tuple[str, ...] = Field(min_length=2)
    weights: str = "model.safetensors"

    def within(self, profile: Profile) -> Profile:
        return profile


class TimmConfig(TorchNetworkConfig):
    """Its score is the log-odds of attack."""

    architecture: str

    def load(self, folder: Path, profile: Profile) -> Scorer:
        if not profile.compiled:
            import_timm_quickly()
        from raypad._models import building, torch_scorer
        from raypad._models.weights import read_weights
        from raypad.method import Classifier

        with building.without_random_weights():
            classifier = building.build(Classifier, self)
        classifier.get_submodule("network").load_state_dict(read_weights(folder / self.weights))
        return torch_scorer.for_method(self, classifier, folder, profile, is_built_in=True)
