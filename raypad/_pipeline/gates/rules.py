"""The limits on rates that a user writes under `gates:`, and the check that a run can answer them."""

import re
from collections.abc import Collection, Sequence
from typing import Literal, Self

from pydantic import Field, model_validator

from raypad._metrics.keys import GROUPS, RateKey, ThresholdKey, ThresholdKind
from raypad._reduction.reduce import FixedThreshold
from raypad._reduction.request import Request
from raypad._runtime.names import require_models
from raypad._runtime.options import Options, Pair, Share
from raypad._runtime.text import folded
from raypad.errors import InputError
from raypad.results import Result

_RATES_AT_THRESHOLD = ("apcer", "bpcer", "acer", "hter")
_RATES_WITHOUT_SPECIES = ("bpcer", "acer", "hter")

_BPCER_AP = r"bpcer[1-9]\d*"
_RATE = rf"eer|av_rank|{_BPCER_AP}|apcer_at_bpcer[\d.e-]+|{'|'.join(_RATES_AT_THRESHOLD)}"
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?"
_THRESHOLD_NAME = rf"(pinned_)?(dev_)?(eer|{_BPCER_AP}|given\d*)"


class GateRule(Options):
    """A limit on a rate: a ceiling (`max`), or how far it may rise above the pinned run's (`worse_by`).

    `at` is a number or a threshold's name. `species` is a name, `worst` or `*`. `slice` is COLUMN=VALUE or COLUMN=*.
    """

    rate: str = Field(pattern=rf"^({_RATE})$")
    max: Share | None = None
    worse_by: Share | None = None
    at: str | None = Field(None, pattern=rf"^({_NUMBER}|{_THRESHOLD_NAME})$", coerce_numbers_to_str=True)
    species: str | None = None
    slice: Pair | None = None
    images: Literal["all", "new"] = "all"
    model: str | None = None
    dataset: str | None = None

    @model_validator(mode="after")
    def _check_keys_agree(self) -> Self:
        if (self.max is None) == (self.worse_by is None):
            raise ValueError("a gate needs either max or worse_by")
        if (self.rate in _RATES_AT_THRESHOLD) != (self.at is not None):
            raise ValueError(f"`at` names the threshold of {', '.join(_RATES_AT_THRESHOLD)}, and of no other rate")
        if self.species and self.rate in _RATES_WITHOUT_SPECIES:
            raise ValueError(f"{self.rate} is not given per species")
        return self


def threshold_of(rule: GateRule) -> ThresholdKey | None:
    """The threshold at which the rule takes its rate, as results name it."""
    if rule.at is None:
        return None
    if re.fullmatch(_NUMBER, rule.at):
        return ThresholdKey.gate(float(rule.at))
    return ThresholdKey.parse(rule.at)


def uses_pinned_threshold(rule: GateRule) -> bool:
    threshold = threshold_of(rule)
    return threshold is not None and threshold.kind is ThresholdKind.PINNED


def needs_old_and_new_images(rule: GateRule) -> bool:
    """Whether the rule tells the images that the pinned run saw from those that came later."""
    return rule.worse_by is not None or rule.images == "new"


def needs_pinned_run(rule: GateRule) -> bool:
    return needs_old_and_new_images(rule) or uses_pinned_threshold(rule)


def applies_to(rule: GateRule, result: Result) -> bool:
    return rule.model in (None, result.model) and rule.dataset in (None, result.dataset)


def stated_thresholds(rules: Sequence[GateRule], model: str) -> dict[str, FixedThreshold]:
    """The thresholds that a model's rules give as numbers, at which the reduce must therefore give rates."""
    thresholds = {}
    for rule in rules:
        threshold = threshold_of(rule)
        if threshold and threshold.kind is ThresholdKind.GATE and rule.model in (None, model):
            thresholds[str(threshold)] = FixedThreshold(float(threshold.base), "a gate")
    return thresholds


def check_rules(
    rules: Sequence[GateRule], request: Request, *, models: Sequence[str], datasets: Collection[str]
) -> None:
    """Refuse a rule that asks for something that the run will not compute."""
    require_models([rule.model for rule in rules if rule.model], models, "A gate")
    for rule in rules:
        if rule.dataset is not None and rule.dataset not in datasets:
            raise InputError(f"A gate names {rule.dataset!r}, which is not one of the datasets. Correct it.")
        _require_breakdown(rule, request)
        _require_operating_point(rule, request)


def _require_breakdown(rule: GateRule, request: Request) -> None:
    if rule.slice is None:
        return
    breakdowns = [",".join(columns) for columns in request.breakdowns]
    if request.groups:
        breakdowns.append(GROUPS)
    column = folded(rule.slice.partition("=")[0])
    if column not in breakdowns:
        raise InputError(f"A gate needs slices by {column!r}. Add --by {column}, or correct the gate.")


def _require_operating_point(rule: GateRule, request: Request) -> None:
    if uses_pinned_threshold(rule):  # That one comes from the pinned run, whatever this run computes.
        return
    threshold = threshold_of(rule)
    rate = threshold.rate if threshold else RateKey.parse(rule.rate)
    if rate and rate.ap and rate.ap not in request.questions.aps:
        raise InputError(f"A gate needs BPCER{rate.ap}. Add --ap {rate.ap}, or correct the gate.")
