"""The names under which results keep slices, rates and thresholds.

Results store these names as text. `str(key)` writes that text, and `parse` reads it.
"""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto
from fractions import Fraction
from typing import Self

SliceKey = tuple[str, str]  # a breakdown and one of its values
OVERALL: SliceKey = ("", "")

# The breakdown that `--group` makes.
GROUPS = "country_group"

IDENTIFYING_COLUMNS = {"filename", "subject", "quad"}


def is_identifying(breakdown: str) -> bool:
    """Whether its slices are named for persons or single images."""
    return not IDENTIFYING_COLUMNS.isdisjoint(breakdown.split(","))


class RateKind(Enum):
    """The value is the rate's name, or the start of it for the kinds that have a limit."""

    EER = "eer"
    AV_RANK = "av_rank"
    AUC = "auc"
    BPCER_AT_APCER = "bpcer"
    APCER_AT_BPCER = "apcer_at_bpcer"


@dataclass(frozen=True)
class RateKey:
    """The name of a rate that comes from a whole curve, such as `eer`, `bpcer100` or `apcer_at_bpcer0.01`.

    `limit` is the most that the other kind of error may be: 1/100 in both of the last two examples.
    """

    kind: RateKind
    limit: Fraction | None = None

    @classmethod
    def bpcer_at(cls, ap: int | Fraction) -> Self:
        """BPCER_AP: the BPCER where APCER is at most 1/`ap`."""
        return cls(RateKind.BPCER_AT_APCER, 1 / Fraction(ap))

    @classmethod
    def apcer_at(cls, bpcer: Fraction) -> Self:
        """The APCER where BPCER is at most `bpcer`."""
        return cls(RateKind.APCER_AT_BPCER, bpcer)

    @classmethod
    def parse(cls, name: str) -> Self | None:
        """None for any other text, such as `apcer` or `bpcer`, which are rates at a fixed threshold."""
        for kind in (RateKind.EER, RateKind.AV_RANK, RateKind.AUC):
            if name == kind.value:
                return cls(kind)
        try:
            if name.startswith(RateKind.APCER_AT_BPCER.value):
                return cls.apcer_at(Fraction(name.removeprefix(RateKind.APCER_AT_BPCER.value)))
            if name.startswith(RateKind.BPCER_AT_APCER.value):
                return cls.bpcer_at(Fraction(name.removeprefix(RateKind.BPCER_AT_APCER.value)))
        except (ValueError, ZeroDivisionError):
            return None
        return None

    @property
    def ap(self) -> Fraction | None:
        """The AP of a BPCER_AP, and None for other rates."""
        if self.kind is RateKind.BPCER_AT_APCER and self.limit:
            return 1 / self.limit
        return None

    def __str__(self) -> str:
        if self.limit is None:
            return self.kind.value
        if self.kind is RateKind.BPCER_AT_APCER:
            return f"{self.kind.value}{self.ap}"
        return f"{self.kind.value}{float(self.limit)}"


class ThresholdKind(Enum):
    """Where a threshold came from."""

    FITTED = auto()  # an operating point of the very images that it is applied to
    GIVEN = auto()  # `--threshold`
    DEVELOPMENT = auto()  # an operating point of a development or validation set
    PINNED = auto()  # a threshold of the pinned run
    CLEAN = auto()  # an operating point of the same images before they were perturbed
    GATE = auto()  # a number that a gate states
    OWN_DECISIONS = auto()  # no number at all: the model's `class` column


_PREFIXES = {
    ThresholdKind.GIVEN: "given",
    ThresholdKind.DEVELOPMENT: "dev_",
    ThresholdKind.PINNED: "pinned_",
    ThresholdKind.CLEAN: "clean_",
    ThresholdKind.GATE: "gate_",
    ThresholdKind.OWN_DECISIONS: "class",
}


@dataclass(frozen=True)
class ThresholdKey:
    """The name of a threshold, such as `eer`, `given2`, `dev_bpcer10`, `pinned_dev_eer`, `gate_0.5` or `class`.

    `base` tells the thresholds of one kind apart. It is a rate's name for a fitted, development or clean one, the
    name that it had in the pinned run for a pinned one, and a number for a gate's or for a given one after the first.
    """

    kind: ThresholdKind
    base: str = ""

    @classmethod
    def given(cls, position: int = 1) -> Self:
        """The first, second or later `--threshold` of a model."""
        return cls(ThresholdKind.GIVEN, "" if position == 1 else str(position))

    @classmethod
    def development(cls, rate: str) -> Self:
        return cls(ThresholdKind.DEVELOPMENT, rate)

    @classmethod
    def clean(cls, rate: str) -> Self:
        return cls(ThresholdKind.CLEAN, rate)

    @classmethod
    def pinned(cls, threshold: str) -> Self:
        return cls(ThresholdKind.PINNED, threshold)

    @classmethod
    def gate(cls, value: float) -> Self:
        # MLflow refuses a key with a plus, as in 1e+20.
        return cls(ThresholdKind.GATE, str(float(value)).replace("+", ""))

    @classmethod
    def parse(cls, name: str) -> Self:
        for kind, prefix in _PREFIXES.items():
            if name.startswith(prefix):
                return cls(kind, name.removeprefix(prefix))
        return cls(ThresholdKind.FITTED, name)

    @property
    def rate(self) -> RateKey | None:
        """The rate whose operating point this is, on whichever images. None if the threshold was stated."""
        if self.kind is ThresholdKind.PINNED:
            return self.parse(self.base).rate
        if self.kind in (ThresholdKind.FITTED, ThresholdKind.DEVELOPMENT, ThresholdKind.CLEAN):
            return RateKey.parse(self.base)
        return None

    def __str__(self) -> str:
        return _PREFIXES.get(self.kind, "") + self.base


EER = str(RateKey(RateKind.EER))
AV_RANK = str(RateKey(RateKind.AV_RANK))

GIVEN = str(ThresholdKey.given())
DEVELOPMENT_EER = str(ThresholdKey.development(EER))
OWN_DECISIONS = str(ThresholdKey(ThresholdKind.OWN_DECISIONS))


def main_threshold(thresholds: Collection[str]) -> str | None:
    """The one threshold to show errors at. One that was not fitted to these images says more."""
    return next((name for name in (GIVEN, DEVELOPMENT_EER, EER) if name in thresholds), None)
