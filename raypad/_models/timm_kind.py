"""`kind: timm`: a classifier by its architecture's name and its weights."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, field_validator

from raypad._datasets.labels import is_bona_fide
from raypad._models.protocol import Description, Profile, Scorer, require_file

_Positive = Annotated[float, Field(gt=0)]


class Network(Description):
    """What a network takes and gives."""

    weights: str
    classes: tuple[str, ...] = ()
    size: int = Field(384, ge=8, le=4096)
    align: bool = False
    mean: tuple[float, float, float] | None = None
    std: tuple[_Positive, _Positive, _Positive] | None = None

    @field_validator("classes")
    @classmethod
    def _one_is_bona_fide(cls, classes: tuple[str, ...]) -> tuple[str, ...]:
        if sum(map(is_bona_fide, classes)) != 1:
            raise ValueError("exactly one class must be bona_fide")
        return classes

    def check(self, files: Collection[str], place: str) -> None:
        require_file(self.weights, files, place)

    def default_batch_size(self, profile: Profile) -> int:
        # On one core, two images stay in the cache and run several times as fast as thirty-two.
        return 2 if profile.device == "cpu" else 64

    def _bona_fide_index(self) -> int:
        return list(map(is_bona_fide, self.classes)).index(True)


class TimmModel(Network):
    """Its score is the log-odds of attack. `mean` and `std` default to those that timm lists for the architecture."""

    higher: Literal["attack"] = "attack"
    architecture: str
    classes: tuple[str, ...] = Field(min_length=2)
    weights: str = "model.safetensors"

    def load(self, folder: Path, profile: Profile) -> Scorer:
        from raypad._models import network

        return network.scorer(self, network.restore(self, folder / self.weights), profile)
