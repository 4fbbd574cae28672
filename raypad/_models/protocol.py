"""What every kind of model has in common."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple, Self

from pydantic import Field

from raypad._images.samples import Crop, ImageSample
from raypad._runtime.failures import FailureKind
from raypad._runtime.options import Device, Higher, Options
from raypad.errors import InputError


@dataclass(frozen=True)
class Profile:
    """The arithmetic of a run. Workers never fall back from it."""

    device: Device
    precision: Literal["float32", "float16"]
    decoder: Literal["pillow", "torchvision", "nvimgcodec"]
    compiled: bool = False

    @classmethod
    def reference(cls, device: Device) -> Self:
        return cls(device, "float32", "pillow")

    def stated(self) -> dict[str, str]:
        """As it stands in fingerprints and results."""
        stated: dict[str, str] = {"device": self.device, "precision": self.precision, "decoder": self.decoder}
        if self.compiled:
            stated["compiler"] = "inductor"
        return stated


class Outcome(NamedTuple):
    """What became of one image. `failure` reads `kind: detail`, and `decision` is the model's own class."""

    score: float | None = None
    failure: str | None = None
    seconds: float = 0
    decision: int | None = None
    whole_frame: bool | None = None
    decoder: str | None = None
    crop_confidence: float | None = None

    def of_crop(self, crop: Crop) -> Self:
        """With how the crop that the model saw was found."""
        return self._replace(whole_frame=crop.whole_frame, crop_confidence=crop.confidence)


def scored(score: float) -> Outcome:
    if math.isfinite(score):
        return Outcome(score)
    return Outcome(failure=FailureKind.NOT_FINITE.reason(f"the model gave {score}"))


Scorer = Callable[[Sequence[ImageSample]], Sequence[Outcome]]


class ModelConfig(Options):
    """A `model.yaml`. Reading one imports no torch."""

    kind: str
    higher: Higher = "attack"
    batch_size: int | None = Field(None, ge=1)
    # It means nothing to raypad, but as part of this file it is part of the fingerprint.
    version: str | None = Field(None, max_length=200)

    @property
    def uses_quads(self) -> bool:
        """Whether the corners that come with an image can change its score."""
        return False

    @property
    def runs_own_code(self) -> bool:
        """Whether raypad imports Python code from the model's folder, which may import more from elsewhere."""
        return False

    @property
    def decodes_for_itself(self) -> bool:
        """Whether the model gets an image's file, rather than pixels from raypad."""
        return False

    @property
    def revision(self) -> int:
        """How often raypad has changed the scores of such models, and not those of all."""
        return 0

    def own_causes(self, profile: Profile) -> dict[str, object]:
        """Further parts of the fingerprint, for a change to this kind's scores in some profiles only."""
        return {}

    def check(self, files: Collection[str], place: str) -> None:
        """Refuse what is wrong and can be seen without loading."""

    def check_as_submission(self, place: str) -> None:
        """Refuse what only a trusted model may do."""

    def most_workers(self, *, confined: bool) -> int | None:
        """How many copies of the model can run at once, if there is a limit."""
        return None

    def within(self, profile: Profile) -> Profile:
        """The part of a run's profile that reaches this kind of model."""
        return replace(profile, compiled=False)

    def default_batch_size(self, profile: Profile) -> int:
        return 8 if profile.device == "cpu" else 64

    def load(self, folder: Path, profile: Profile) -> Scorer:
        """A scorer of decoded images, in this process."""
        raise NotImplementedError


def require_file(name: str, files: Collection[str], place: str) -> None:
    if Path(name).as_posix() not in files:
        raise InputError(f"{place} names {name!r}, which is not in the model's folder. Add it, or correct the name.")
