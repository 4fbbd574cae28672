"""`kind: timm`: a classifier by its architecture's name and its weights."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from raypad._models.protocol import Profile, Scorer
from raypad._models.timm_import import import_timm_quickly
from raypad._models.torch_config import TorchConfig
from raypad.errors import InputError

if TYPE_CHECKING:
    from raypad._models.scoring_network import ScoringNetwork
    from raypad.method import Method


class TorchNetworkConfig(TorchConfig):
    """A network that raypad builds, and gives its weights.

    `mean` and `std` default to those that timm lists for the architecture. `weights_prefix` says where in a
    checkpoint the weights are, if that is in doubt.
    """

    architecture: str | None = None
    weights: str = "model.safetensors"
    weights_prefix: str | None = None

    def within(self, profile: Profile) -> Profile:
        return profile

    def check(self, files: Collection[str], place: str) -> None:
        super().check(files, place)
        if self.architecture and ":" in self.architecture:
            raise InputError(
                f"In {place}: 'architecture' cannot be {self.architecture!r}. Give timm's own name, such as resnet18. "
                "A model of your own can be on the hub, as `from: hf://ORG/NAME`. A submission cannot."
            )

    def load_method(self, folder: Path) -> "Method":
        """With its weights, on the CPU."""
        raise NotImplementedError

    def scoring_network(self, folder: Path) -> "ScoringNetwork":
        from raypad._models.building import with_statistics
        from raypad._models.scoring_network import ScoringNetwork

        method = self.load_method(folder).eval()
        return ScoringNetwork(method, with_statistics(self), method.score if self.classes else None)


class TimmConfig(TorchNetworkConfig):
    """Its score is the log-odds of attack or, with no classes, its single logit."""

    architecture: str

    def backbone_maker(self, folder: Path) -> Callable[..., Any] | None:
        """What builds the network, if not the architecture's name."""
        return None

    def load_method(self, folder: Path) -> "Method":
        from raypad._models import building
        from raypad._models.weights import load_weights
        from raypad.method import Classifier

        with building.without_random_weights():
            classifier = building.build(Classifier, self, self.backbone_maker(folder))
        load_weights(classifier.get_submodule("network"), folder / self.weights, self.weights_prefix)
        return classifier

    def load(self, folder: Path, profile: Profile) -> Scorer:
        if not profile.compiled:
            import_timm_quickly()
        from raypad._models import torch_scorer

        return torch_scorer.for_method(self, self.load_method(folder), folder, profile, is_built_in=True)
