"""What the reduce is asked for, checked once."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from raypad._metrics.rates import AV_RANK_WEIGHTS, Questions
from raypad._runtime.names import per_model
from raypad._runtime.options import RateOptions, pairs
from raypad._runtime.text import column_name
from raypad._store.score_tables import DECODER_COLUMN
from raypad.errors import InputError

_USED_IF_PRESENT = (
    "filename",
    "score",
    "label",
    "subject",
    "failure",
    "seconds",
    "class",
    "whole_frame",
    DECODER_COLUMN,
)


def _gathered(given: Sequence[tuple[str, str]]) -> dict[str, tuple[str, ...]]:
    values: defaultdict[str, tuple[str, ...]] = defaultdict(tuple)
    for key, value in given:
        values[key] += (value,)
    return dict(values)


def conditions(where: Sequence[str]) -> dict[str, tuple[str, ...]]:
    return _gathered([(column_name(column), value) for column, value in pairs(where)])


@dataclass(frozen=True)
class Request:
    """`thresholds` are by model, on its own scale."""

    breakdowns: tuple[tuple[str, ...], ...]
    groups: Mapping[str, tuple[str, ...]]
    where: Mapping[str, tuple[str, ...]]
    label_map: Mapping[str, str]
    questions: Questions
    thresholds: Mapping[str, tuple[float, ...]]
    exclude: bool
    bootstrap: int
    seed: int

    @property
    def by(self) -> tuple[str, ...]:
        """The columns whose values make the cells."""
        named = [column for breakdown in self.breakdowns for column in breakdown]
        return tuple(dict.fromkeys(named + ["country"] * bool(self.groups)))

    @property
    def wanted(self) -> list[str]:
        """The columns worth reading."""
        return list(dict.fromkeys([*_USED_IF_PRESENT, *self.by, *self.where]))

    def require(self, columns: Collection[str], place: str) -> None:
        for flag, names in (("--by", self.by), ("--where", self.where)):
            for name in names:
                if name not in columns and name != "country":
                    known = ", ".join(repr(column) for column in columns)
                    raise InputError(f"{flag} names the column {name!r}, which {place} lacks. It has {known}.")


def request_from(options: RateOptions, models: Sequence[str]) -> Request:
    breakdowns = (tuple(dict.fromkeys(map(column_name, each.split(",")))) for each in options.by if each.strip())
    thresholds = per_model(options.threshold, models, "--threshold")
    return Request(
        breakdowns=tuple(dict.fromkeys(breakdowns)),
        groups=_gathered(pairs(options.group)),
        where=conditions(options.where),
        label_map=dict(pairs(options.label_map)),
        questions=Questions(
            tuple(sorted({*AV_RANK_WEIGHTS, *options.ap})),
            tuple(sorted({Fraction(str(limit)) for limit in options.bpcer})),
            options.convention,
        ),
        thresholds={model: tuple(map(_number, values)) for model, values in thresholds.items()},
        exclude=options.on_failure == "exclude",
        # The bootstrap follows raypad's definitions, so its intervals would not fit another tool's estimates.
        bootstrap=options.bootstrap if options.convention == "raypad" else 0,
        seed=options.seed,
    )


def _number(text: str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise InputError(f"--threshold cannot be {text!r}. Give a finite number, such as 0.5 or NAME=0.5.")
