"""What the reduce is asked for, checked once."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from raypad._datasets.tables.where import Conditions, parse_conditions
from raypad._metrics.rates import AV_RANK_WEIGHTS, Questions
from raypad._reduction.scores import MODEL_COLUMNS
from raypad._runtime.names import per_model
from raypad._runtime.options import RateOptions, RunOptions, pairs
from raypad._runtime.text import column_name
from raypad.errors import InputError

_USED_IF_PRESENT = ("filename", "score", "label", "subject", *MODEL_COLUMNS)


@dataclass(frozen=True)
class Request:
    """The options that say what to compute, parsed."""

    breakdowns: tuple[tuple[str, ...], ...]  # the columns of each `--by`
    groups: Mapping[str, tuple[str, ...]]  # the countries of each `--group`
    where: Conditions
    label_map: Mapping[str, str]
    species: str | None  # the column that names each attack's species
    join: str  # what the rows of `--labels` are matched by
    questions: Questions
    thresholds: Mapping[str, tuple[float, ...]]  # by model, on its own scale
    exclude: bool  # whether failed images are dropped, rather than rejected
    bootstrap: int  # the number of replicates
    seed: int

    @property
    def by(self) -> tuple[str, ...]:
        """The columns whose values make the cells."""
        columns = [column for breakdown in self.breakdowns for column in breakdown]
        if self.groups:
            columns.append("country")
        return tuple(dict.fromkeys(columns))

    @property
    def wanted(self) -> list[str]:
        """The columns worth reading."""
        return list(dict.fromkeys([*_USED_IF_PRESENT, *self.by, *self.where, *self._species_columns]))

    @property
    def _species_columns(self) -> list[str]:
        return [self.species] if self.species else []

    def require(self, columns: Collection[str], place: str) -> None:
        """Refuse a table that lacks a column which the options name. One with no `country` counts as unknown."""
        for flag, names in (("--by", self.by), ("--where", self.where), ("--species", self._species_columns)):
            for name in names:
                if name not in columns and name != "country":
                    known = ", ".join(repr(column) for column in columns)
                    raise InputError(f"{flag} names the column {name!r}, which {place} lacks. It has {known}.")


def request_from(options: RateOptions, models: Sequence[str]) -> Request:
    thresholds = {}
    for model, texts in per_model(options.threshold, models, "--threshold").items():
        thresholds[model] = tuple(_parse_threshold(text) for text in texts)
    questions = Questions(
        aps=tuple(sorted({*AV_RANK_WEIGHTS, *options.ap})),
        # By way of its text, 0.01 becomes 1/100 and not the nearest binary fraction.
        bpcers=tuple(sorted({Fraction(str(limit)) for limit in options.bpcer})),
        convention=options.convention,
    )
    return Request(
        breakdowns=_parse_breakdowns(options.by),
        groups=_parse_groups(options.group),
        where=parse_conditions(options.where),
        label_map=dict(pairs(options.label_map)),
        species=column_name(options.species) if options.species else None,
        join=options.join if isinstance(options, RunOptions) else "filename",
        questions=questions,
        thresholds=thresholds,
        exclude=options.on_failure == "exclude",
        # The bootstrap follows raypad's definitions, so its intervals would not fit another tool's estimates.
        bootstrap=options.bootstrap if options.convention == "raypad" else 0,
        seed=options.seed,
    )


def _parse_breakdowns(texts: Sequence[str]) -> tuple[tuple[str, ...], ...]:
    """Each breakdown once, and each of its columns once."""
    breakdowns = []
    for text in texts:
        if text.strip():
            columns = [column_name(column) for column in text.split(",")]
            breakdowns.append(tuple(dict.fromkeys(columns)))
    return tuple(dict.fromkeys(breakdowns))


def _parse_groups(texts: Sequence[str]) -> dict[str, tuple[str, ...]]:
    groups: dict[str, tuple[str, ...]] = {}
    for name, country in pairs(texts):
        groups[name] = (*groups.get(name, ()), country)
    return groups


def _parse_threshold(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"--threshold cannot be {text!r}. Give a finite number, such as 0.5 or NAME=0.5.")
    return value
