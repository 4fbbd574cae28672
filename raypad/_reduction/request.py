"""What the reduce is asked for, checked once."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from raypad._datasets.tables.where import Conditions, parse_conditions
from raypad._metrics.rates import AV_RANK_WEIGHTS, Questions
from raypad._reduction.scores import MODEL_COLUMNS
from raypad._runtime.names import per_model, require_models, split_name
from raypad._runtime.options import Higher, RateOptions, RunOptions, pairs
from raypad._runtime.text import column_name
from raypad.errors import InputError

_USED_IF_PRESENT = ("filename", "score", "label", "subject", *MODEL_COLUMNS)
_CLIP_RULES = ("mean", "median", "max", "min")
_FUSION_RULES = ("mean", "max", "min", "fit")


class ClipRule(NamedTuple):
    """`--per`, which reads as it is typed."""

    column: str
    rule: str

    def __str__(self) -> str:
        return f"{self.column}:{self.rule}"


class FusionRule(NamedTuple):
    """One `--fuse`."""

    name: str
    members: tuple[str, ...]
    rule: str

    def direction(self, of_members: Sequence[Higher]) -> Higher:
        """What a higher fused score means. Members that agree on it keep their scale, unless weights are fitted."""
        return of_members[0] if self.rule != "fit" and len(set(of_members)) == 1 else "attack"

    def lacks_development(self) -> InputError:
        return InputError(
            f"The weights of {self.name} are fitted on a development set. Give --dev for {', '.join(self.members)}."
        )


@dataclass(frozen=True)
class Request:
    """The options that say what to compute, parsed."""

    breakdowns: tuple[tuple[str, ...], ...]  # the columns of each `--by`
    groups: Mapping[str, tuple[str, ...]]  # the countries of each `--group`
    where: Conditions
    label_map: Mapping[str, str]
    species: str | None  # the column that names each attack's species
    join: str  # what the rows of `--labels` are matched by
    per: ClipRule | None
    fusions: tuple[FusionRule, ...]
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
        named = [name for names in self._columns_by_flag.values() for name in names]
        return list(dict.fromkeys([*_USED_IF_PRESENT, *named]))

    @property
    def fused_models(self) -> list[str]:
        return [fusion.name for fusion in self.fusions]

    @property
    def _columns_by_flag(self) -> dict[str, Collection[str]]:
        return {
            "--by": self.by,
            "--where": self.where,
            "--species": [self.species] if self.species else [],
            "--per": [self.per.column] if self.per else [],
        }

    def require(self, columns: Collection[str], place: str) -> None:
        """Refuse a table that lacks a column which the options name. One with no `country` counts as unknown."""
        for flag, names in self._columns_by_flag.items():
            for name in names:
                if name not in columns and name != "country":
                    known = ", ".join(repr(column) for column in columns)
                    raise InputError(f"{flag} names the column {name!r}, which {place} lacks. It has {known}.")


def request_from(options: RateOptions, models: Sequence[str]) -> Request:
    """`models` are those that have scores of their own."""
    fusions = _parse_fusions(options.fuse, models) if isinstance(options, RunOptions) else ()
    for fusion in fusions:
        if fusion.rule == "fit" and not getattr(options, "dev", None):
            raise fusion.lacks_development()
    all_models = [*models, *(fusion.name for fusion in fusions)]
    thresholds = {}
    for model, texts in per_model(options.threshold, all_models, "--threshold").items():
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
        per=_parse_per(options.per) if options.per else None,
        fusions=fusions,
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


def _split_rule(text: str, rules: Sequence[str], flag: str) -> tuple[str, str]:
    """Take `SUBJECT[:RULE]` apart. The first of the `rules` is the default."""
    subject, colon, written_rule = text.rpartition(":")
    if not colon:
        return text, rules[0]
    rule = written_rule.strip().lower()
    if rule not in rules:
        raise InputError(f"{flag} has no rule {written_rule!r}. After the colon, give one of: {', '.join(rules)}.")
    return subject, rule


def _parse_per(text: str) -> ClipRule:
    written_column, rule = _split_rule(text, _CLIP_RULES, "--per")
    column = column_name(written_column)
    if column in MODEL_COLUMNS:
        raise InputError(f"--per cannot be {column!r}. Give the column that names each row's clip or transaction.")
    return ClipRule(column, rule)


def _parse_fusions(texts: Sequence[str], models: Sequence[str]) -> tuple[FusionRule, ...]:
    fusions: dict[str, FusionRule] = {}
    for name, recipe in pairs(texts):
        if name in models or name in fusions or split_name(f"{name}=") != (name, ""):
            raise InputError(f"--fuse cannot make a model named {name!r}. Give it a name of its own, without / or :.")
        written_members, rule = _split_rule(recipe, _FUSION_RULES, "--fuse")
        members = tuple(member.strip() for member in written_members.split("+"))
        require_models(members, models, "--fuse")
        if len(members) < 2 or len(set(members)) < len(members):
            raise InputError(f"--fuse {name}={recipe} must name two or more models, each once, as in {name}=a+b.")
        fusions[name] = FusionRule(name, members, rule)
    return tuple(fusions.values())


def _parse_threshold(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"--threshold cannot be {text!r}. Give a finite number, such as 0.5 or NAME=0.5.")
    return value
