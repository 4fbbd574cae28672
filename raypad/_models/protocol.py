"""What every kind of model has in common."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple, Self

from pydantic import Field

from raypad._images.samples import ImageSample
from raypad._runtime.options import Higher, Options
from raypad.errors import InputError


@dataclass(frozen=True)
class Profile:
    """The arithmetic of a run. Actors never fall back from it."""

    device: Literal["cpu", "cuda"]
    precision: Literal["float32", "float16"]
    decoder: Literal["pillow", "torchvision", "nvimgcodec"]
    compiled: bool = False

    @classmethod
    def reference(cls, device: Literal["cpu", "cuda"]) -> Self:
        return cls(device, "float32", "pillow")

    def stated(self) -> dict[str, str]:
        """As it stands in fingerprints and results."""
        named = {"device": self.device, "precision": self.precision, "decoder": self.decoder}
        return named | ({"compiler": "inductor"} if self.compiled else {})


class Outcome(NamedTuple):
    """What became of one image. `failure` reads `kind: detail`, and `decision` is the model's own class."""

    score: float | None = None
    failure: str | None = None
    seconds: float = 0
    decision: int | None = None
    whole_frame: bool | None = None
    decoder: str | None = None


def scored(score: float) -> Outcome:
    return Outcome(score) if math.isfinite(score) else Outcome(failure=f"not finite: the model gave {score}")


Scorer = Callable[[Sequence[ImageSample]], Sequence[Outcome]]


class ModelConfig(Options):
    """A `model.yaml`. Reading one imports no torch."""

    kind: str
    higher: Higher = "attack"
    batch_size: int | None = Field(None, ge=1)

    @property
    def revision(self) -> int:
        """How often raypad has changed the scores of such models, and not those of all."""
        return 0

    def check(self, files: Collection[str], place: str) -> None:
        """Refuse what is wrong and can be seen without loading."""

    def within(self, profile: Profile) -> Profile:
        """The part of a run's profile that reaches this kind of model."""
        return replace(profile, compiled=False)

    def default_batch_size(self, profile: Profile) -> int:
        return 8 if profile.device == "cpu" else 64

    def load(self, folder: Path, profile: Profile) -> Scorer:
        """A scorer of decoded photos, in this process."""
        raise NotImplementedError


def require_file(name: str, files: Collection[str], place: str) -> None:
    if Path(name).as_posix() not in files:
        raise InputError(f"{place} names {name!r}, which is not in the model's folder. Add it, or correct the name.")
