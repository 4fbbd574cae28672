"""`kind: timm`: a classifier by its architecture's name and its weights."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, field_validator

from raypad._datasets.labels import is_bona_fide
from raypad._models.protocol import ModelConfig, Profile, Scorer, require_file
from raypad._models.timm_import import import_timm_quickly
from raypad.errors import InputError

_Positive = Annotated[float, Field(gt=0)]


class NetworkConfig(ModelConfig):
    """What a network takes and gives: the keys that the kinds timm, method and onnx share."""

    weights: str
    classes: tuple[str, ...] = ()
    size: int = Field(384, ge=8, le=4096)
    align: bool = False
    finder: str | None = None
    mean: tuple[float, float, float] | None = None
    std: tuple[_Positive, _Positive, _Positive] | None = None

    @field_validator("classes")
    @classmethod
    def _one_is_bona_fide(cls, classes: tuple[str, ...]) -> tuple[str, ...]:
        if sum(is_bona_fide(name) for name in classes) != 1:
            raise ValueError("exactly one class must be bona_fide")
        return classes

    @property
    def revision(self) -> int:
        return 1 if self.finder else 0

    @property
    def uses_quads(self) -> bool:
        return self.align

    def check(self, files: Collection[str], place: str) -> None:
        require_file(self.weights, files, place)
        if self.finder:
            require_file(self.finder, files, place)
            if not self.align:
                raise InputError(f"{place} names a finder, which has no use without `align: true`. Add that.")

    def default_batch_size(self, profile: Profile) -> int:
        # On one core, two images stay in the cache and run several times as fast as thirty-two.
        return 2 if profile.device == "cpu" else 128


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
