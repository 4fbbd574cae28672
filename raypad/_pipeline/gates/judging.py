"""Holding a result to a rule. Worsening is measured from a pinned run, never the last one, so small slips add up."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum

from raypad._metrics.keys import ThresholdKey, ThresholdKind
from raypad._pipeline.gates.rules import GateRule, threshold_of, uses_pinned_threshold
from raypad._reporting.formatting import percent, rate_name
from raypad._runtime.options import pairs
from raypad._runtime.text import folded
from raypad.results import Gate, Result, Slice

_EACH = "*"
_WORST = "worst"
# A rate that equals its limit passes, though the sum that gave the limit was rounded.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class SplitResult:
    """A result on the `old` images, which the pinned run saw, and on the `new` ones. A part with no rows is None.

    `obstacle` says why there are no such results, if that is not for want of new images.
    """

    old: Result | None = None
    new: Result | None = None
    obstacle: str | None = None


class _Scope(Enum):
    """Which of a dataset's images a gate is about. The value ends the gate's name."""

    ALL = ""
    OLD = " on the pinned run's images"
    NEW = " on the new images"


@dataclass(frozen=True)
class _Slices:
    """One slice: of the `whole` dataset, of the images that a gate is about, and of the pinned run.

    `title` goes into the gate's name. If the slice `is_new` since the pinned run, `pinned` is all of that run.
    """

    title: str
    whole: Slice | None
    current: Slice | None
    pinned: Slice | None
    is_new: bool


def judge(rule: GateRule, result: Result, pinned: Result | None, split: SplitResult) -> Iterator[Gate]:
    """One gate for each slice and each species that the rule names."""
    caveat = _caveat(rule, result, pinned)
    for scope, scoped_result in _scopes(rule, result, split).items():
        if scoped_result is None:
            obstacle = split.obstacle or "none of those images is left. Pin a new run"
            yield _impossible_gate(rule, result, name=_name(rule, None) + scope.value, obstacle=obstacle)
            continue
        # What the rule names is looked for in the whole dataset, so that a misspelt name cannot pass as nothing new.
        for slices in _slices(rule, result, scoped_result, pinned):
            for species in _species(rule, slices.whole):
                value = _rate(slices.current, rule.rate, species, threshold_of(rule))
                if value is None and _may_lack_rate(rule, scope, slices, species):
                    continue
                yield _gate(
                    rule,
                    result,
                    name=_name(rule, species) + slices.title + scope.value,
                    value=value,
                    pinned_value=_pinned_rate(rule, slices.pinned, species),
                    caveat=caveat,
                )


def _scopes(rule: GateRule, result: Result, split: SplitResult) -> dict[_Scope, Result | None]:
    """None stands for images that the rule must be checked on, and cannot be."""
    may_have_new_images = bool(split.new or split.obstacle)
    if rule.images == "new":
        return {_Scope.NEW: split.new} if may_have_new_images else {}
    scopes: dict[_Scope, Result | None] = {_Scope.ALL: result}
    if rule.worse_by is not None and may_have_new_images:
        # Easy new attacks lower a pooled rate, and would hide that the model got worse on the old ones.
        scopes[_Scope.OLD] = split.old
    return scopes


def _slices(rule: GateRule, whole: Result, part: Result, pinned: Result | None) -> Iterator[_Slices]:
    pinned_overall = pinned.overall if pinned else None
    if rule.slice is None:
        yield _Slices("", whole=whole.overall, current=part.overall, pinned=pinned_overall, is_new=False)
        return

    ((column, wanted),) = pairs([rule.slice])
    whole_slices = whole.by.get(folded(column), {})
    part_slices = part.by.get(folded(column), {})
    pinned_slices = pinned.by.get(folded(column), {}) if pinned else {}
    values = list(whole_slices) if wanted == _EACH and whole_slices else [wanted]
    for value in values:
        name = _spelling_in(whole_slices, value)
        pinned_slice = pinned_slices.get(_spelling_in(pinned_slices, value))
        yield _Slices(
            f" in {column} {name}",
            whole=whole_slices.get(name),
            current=part_slices.get(_spelling_in(part_slices, value)),
            # A slice that is new since the pinned run is held to that run's overall rate.
            pinned=pinned_slice or pinned_overall,
            is_new=pinned_slice is None,
        )


def _spelling_in(slices: Mapping[str, Slice], value: str) -> str:
    """The name of the slice that `value` means, whatever its case and spaces. With no such slice, `value` itself."""
    if value in slices:
        return value
    return next((name for name in slices if folded(name) == folded(value)), value)


def _species(rule: GateRule, current: Slice | None) -> list[str | None]:
    """None stands for all attacks pooled."""
    if rule.species is None:
        return [None]
    if rule.species != _EACH:
        return [folded(rule.species)]
    if current and current.apnrr:
        return list(current.apnrr)
    # With no species to go through there is still one gate, which fails for want of a rate.
    return [_WORST]


def _may_lack_rate(rule: GateRule, scope: _Scope, slices: _Slices, species: str | None) -> bool:
    """Whether a null rate only means that a part of the dataset has no such images, which fails nothing."""
    is_named = species not in (None, _WORST)
    if scope is _Scope.ALL:
        return False
    if scope is _Scope.OLD:
        had_none = slices.is_new or (is_named and slices.pinned is not None and species not in slices.pinned.species)
        return had_none or _pinned_rate(rule, slices.pinned, species) is None

    if slices.whole is None or (is_named and rule.slice is None and species not in slices.whole.species):
        return False
    # The rates of non-response name every class that has come, even if all its images failed and were excluded.
    if slices.current is None or (is_named and species not in slices.current.apnrr):
        return True
    if rule.rate == "bpcer":
        return slices.current.bpnrr is None
    # Every other rate needs both classes, and new images of just one leave it unanswered.
    return rule.rate == "apcer" and not slices.current.apnrr


def _rate(of_slice: Slice | None, rate: str, species: str | None, threshold: ThresholdKey | None) -> float | None:
    if of_slice is None:
        return None
    if threshold is None:
        return _rate_of_curve(of_slice, rate, species)
    at_threshold = of_slice.at.get(str(threshold))
    if at_threshold is None:
        return None
    if species is None:
        pooled: float | None = getattr(at_threshold, rate)
        return pooled
    if species == _WORST:
        return at_threshold.worst_apcer
    return at_threshold.species.get(species)


def _rate_of_curve(of_slice: Slice, rate: str, species: str | None) -> float | None:
    if species is None:
        rates = of_slice.pooled
    elif species == _WORST:
        rates = of_slice.worst_species
    else:
        rates = of_slice.species.get(species)
    return rates.values().get(rate) if rates else None


def _pinned_rate(rule: GateRule, pinned: Slice | None, species: str | None) -> float | None:
    if pinned is None:
        return None
    if species is not None and species not in pinned.species:
        # A species that is new since the pinned run is held to that run's worst.
        species = _WORST
    threshold = threshold_of(rule)
    if threshold and threshold.kind is ThresholdKind.PINNED:
        threshold = ThresholdKey.parse(threshold.base)  # Its name in the pinned run itself.
    return _rate(pinned, rule.rate, species, threshold)


def _name(rule: GateRule, species: str | None) -> str:
    name = rate_name(rule.rate)
    if species == _WORST:
        name += " of the worst species"
    elif species is not None:
        name += f" of {species}"
    if rule.at:
        name += f" at {rule.at}"
    return name


def _caveat(rule: GateRule, result: Result, pinned: Result | None) -> str:
    """New weights whose scores have shifted can pass an APCER gate by rejecting everyone."""
    if pinned is None or not uses_pinned_threshold(rule):
        return ""
    at_threshold = result.overall.at.get(str(threshold_of(rule)))
    same_model = pinned.provenance.get("model_fingerprint") == result.provenance.get("model_fingerprint")
    if at_threshold is None or same_model:
        return ""
    return f" The model has changed since, and its BPCER at this threshold is {percent(at_threshold.bpcer)}%."


def _impossible_gate(rule: GateRule, result: Result, *, name: str, obstacle: str) -> Gate:
    return Gate(
        name=name,
        model=result.model,
        dataset=result.dataset,
        value=None,
        limit=rule.max or 0,
        passed=False,
        message=f"{name} cannot be evaluated: {obstacle}.",
    )


def _gate(
    rule: GateRule, result: Result, *, name: str, value: float | None, pinned_value: float | None, caveat: str
) -> Gate:
    limit = rule.max
    explanation = ""
    if rule.worse_by is not None and pinned_value is not None:
        limit = pinned_value + rule.worse_by
        explanation = f" ({percent(pinned_value)}% in the pinned run, and {percent(rule.worse_by)} points)"

    passed = False
    if value is None:
        message = f"{name} cannot be evaluated: the images or the threshold that it needs are missing."
    elif limit is None:
        message = f"{name} is {percent(value)}%, but the pinned run has no such rate."
    else:
        message = f"{name} is {percent(value)}%; the limit is {percent(limit)}%{explanation}."
        passed = value <= limit + _ROUNDING
    return Gate(
        name=name,
        model=result.model,
        dataset=result.dataset,
        value=value,
        limit=limit or 0,
        passed=passed,
        message=message + caveat,
    )
