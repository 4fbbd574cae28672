"""What a network takes and gives, as its `model.yaml` says."""

from collections.abc import Collection
from typing import Annotated

from pydantic import Field, field_validator

from raypad._datasets.labels import is_bona_fide
from raypad._models.protocol import ModelConfig, Profile, require_file
from raypad.errors import InputError

_Positive = Annotated[float, Field(gt=0)]


class NetworkConfig(ModelConfig):
    """The keys that all kinds of network share."""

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
