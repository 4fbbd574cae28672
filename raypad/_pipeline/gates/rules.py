"""Limits on rates. Worsening is measured from a pinned run, never the last one, so small slips add up."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, Self

from pydantic import Field, model_validator

from raypad._metrics.keys import GROUPS
from raypad._reduction.reduce import FixedThreshold
from raypad._reduction.request import Request
from raypad._reporting.formatting import percent, rate_name
from raypad._runtime.options import Options, Pair, Share, pairs
from raypad._runtime.text import folded
from raypad.results import Gate, Result, Slice

_AT_THRESHOLD = ("apcer", "bpcer", "acer", "hter")
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?"
_ROUNDING = 1e-12


class GateRule(Options):
    """`at` is a number or a threshold's name. `species` is a name, `worst` or `*`, and `slice` is COLUMN=VALUE or *."""

    rate: str = Field(pattern=r"^(eer|av_rank|bpcer\d*|apcer|acer|hter|apcer_at_bpcer[\d.e-]+)$")
    max: Share | None = None
    worse_by: Share | None = None
    at: str | None = Field(
        None, pattern=rf"^({_NUMBER}|(pinned_)?(dev_)?(eer|bpcer\d+|given\d*))$", coerce_numbers_to_str=True
    )
    species: str | None = None
    slice: Pair | None = None
    images: Literal["all", "new"] = "all"
    model: str | None = None
    dataset: str | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.max is None) == (self.worse_by is None):
            raise ValueError("a gate needs either max or worse_by")
        if (self.rate in _AT_THRESHOLD) != (self.at is not None):
            raise ValueError(f"`at` names the threshold of {', '.join(_AT_THRESHOLD)}, and of no other rate")
        if self.species and self.rate in _AT_THRESHOLD[1:]:
            raise ValueError(f"{self.rate} is not given per species")
        return self

    def _needs_pin(self) -> bool:
        return self.worse_by is not None or self.images == "new" or (self.at or "").startswith("pinned_")

    def _threshold(self) -> str | None:
        return f"gate_{float(self.at)}".replace("+", "") if self.at and re.fullmatch(_NUMBER, self.at) else self.at

    def _unanswerable(self, request: Request) -> str | None:
        """What it asks for that the run will not compute."""
        breakdowns = [*map(",".join, request.breakdowns), *[GROUPS] * bool(request.groups)]
        if self.slice and (column := folded(self.slice.partition("=")[0])) not in breakdowns:
            return f"slices by {column!r}. Add --by {column}"
        for ap in re.findall(r"(?<!_at_)bpcer(\d+)", f"{self.rate} {self.at}"):
            if int(ap) not in request.questions.aps and not (self.at or "").startswith("pinned_"):
                return f"BPCER{ap}. Add --ap {ap}"
        return None

    def _applies(self, result: Result) -> bool:
        return self.model in (None, result.model) and self.dataset in (None, result.dataset)


def stated_thresholds(rules: Sequence[GateRule], model: str) -> dict[str, FixedThreshold]:
    return {
        name: FixedThreshold(float(str(rule.at)), "a gate")
        for rule in rules
        if rule.model in (None, model) and (name := rule._threshold() or "").startswith("gate_")
    }


def judge(rule: GateRule, result: Result, pinned: Result | None, parts: Mapping[str, Result | None]) -> Iterator[Gate]:
    """`parts` are the rates on the `old` shards, which the pinned run saw, and on the `new` ones."""
    subjects: dict[str, Result | None] = (
        {"": result} if rule.images == "all" else {" on the new images": parts.get("new")}
    )
    if rule.worse_by is not None and rule.images == "all" and parts.get("new"):
        # Easy new attacks lower a pooled rate, and would hide that the model got worse on the old ones.
        subjects[" on the pinned run's images"] = parts.get("old")
    for images, subject in subjects.items():
        for title, found, reference in _slices(rule, subject, pinned) if subject else ():
            everywhere = list(found.species if found else ()) or ["worst"]
            for species in everywhere if rule.species == "*" else [rule.species and folded(rule.species)]:
                value = _rate(found, rule.rate, species, rule._threshold())
                if images and value is None and not (rule.images == "new" and _should_have(found, rule, species)):
                    continue  # This part lacks such images. The gate on the whole speaks for them.
                name = f"{_name(rule, species)}{title}{images}"
                gate = _gate(rule, result, name, value, _then(rule, pinned, reference, species))
                yield gate.model_copy(update={"message": gate.message + _caveat(rule, result, pinned)})


def _caveat(rule: GateRule, result: Result, pinned: Result | None) -> str:
    """New weights whose scores have shifted can pass an APCER gate by rejecting everyone."""
    if not pinned or not (rule.at or "").startswith("pinned_") or not (at := result.overall.at.get(str(rule.at))):
        return ""
    changed = pinned.provenance.get("model_fingerprint") != result.provenance.get("model_fingerprint")
    return f" The model has changed since, and its BPCER at this threshold is {percent(at.bpcer)}%." * changed


def _should_have(found: Slice | None, rule: GateRule, species: str | None) -> bool:
    """Whether new images are there for the rule, so that a null rate is a fault of the rule or of the data."""
    if found is None or (species not in (None, "worst") and species not in found.species):
        return False
    return bool(found.bona_fide if rule.rate == "bpcer" else found.attacks)


def _slices(rule: GateRule, result: Result, pinned: Result | None) -> Iterator[tuple[str, Slice | None, Slice | None]]:
    if rule.slice is None:
        yield "", result.overall, pinned.overall if pinned else None
        return
    ((column, wanted),) = pairs([rule.slice])
    now, then = (
        {folded(key): (key, each) for key, each in of.by.get(folded(column), {}).items()} if of else {}
        for of in (result, pinned)
    )
    for key in (list(now) or [wanted]) if wanted == "*" else [folded(wanted)]:
        name, found = now.get(key, (wanted, None))
        # A slice that is new since the pinned run is held to that run's overall rate.
        yield f" in {column} {name}", found, then[key][1] if key in then else pinned.overall if pinned else None


def _rate(found: Slice | None, rate: str, species: str | None, threshold: str | None) -> float | None:
    if found is None:
        return None
    if threshold:
        if (at := found.at.get(threshold)) is None or species is None:
            return getattr(at, rate, None)
        return at.worst_apcer if species == "worst" else at.species.get(species)
    rates = (
        found.pooled if species is None else found.worst_species if species == "worst" else found.species.get(species)
    )
    return rates.values().get(rate) if rates else None


def _then(rule: GateRule, pinned: Result | None, reference: Slice | None, species: str | None) -> float | None:
    """A species that is new since the pinned run is held to that run's worst."""
    if pinned is None or reference is None:
        return None
    threshold = rule._threshold()
    known = species if species is None or species in reference.species else "worst"
    return _rate(reference, rule.rate, known, threshold and threshold.removeprefix("pinned_"))


def _name(rule: GateRule, species: str | None) -> str:
    of = "" if species is None else " of the worst species" if species == "worst" else f" of {species}"
    return f"{rate_name(rule.rate)}{of}{f' at {rule.at}' * bool(rule.at)}"


def _gate(rule: GateRule, result: Result, name: str, value: float | None, then: float | None) -> Gate:
    limit, source = rule.max, ""
    if rule.worse_by is not None and then is not None:
        limit, source = (
            then + rule.worse_by,
            f" ({percent(then)}% in the pinned run, and {percent(rule.worse_by)} points)",
        )
    if value is None:
        message = f"{name} has no value: the images or the threshold that it needs are missing."
    elif limit is None:
        message = f"{name} is {percent(value)}%, but the pinned run has no such rate."
    else:
        message = f"{name} is {percent(value)}%; the limit is {percent(limit)}%{source}."
    passed = value is not None and limit is not None and value <= limit + _ROUNDING
    return Gate(
        name=name,
        model=result.model,
        dataset=result.dataset,
        value=value,
        limit=limit or 0,
        passed=passed,
        message=message,
    )
