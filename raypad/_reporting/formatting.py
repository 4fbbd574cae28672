"""How rates and their names read, the same in the terminal, the report and exported tables."""

import math
import re
from collections.abc import Sequence

from raypad._datasets.labels import BONA_FIDE
from raypad._metrics.keys import GROUPS, OWN_DECISIONS, RateKey, RateKind, ThresholdKey, ThresholdKind
from raypad._metrics.thresholds import threshold_value
from raypad.matching_results import MatchingResult
from raypad.results import Gate, Result

# The rates of the 2024 competition, which every table has.
HEADLINE = ("eer", "bpcer10", "bpcer20", "bpcer100", "av_rank")

_SMALLEST_WITH_TWO_DECIMALS = 0.00005
_MOST_LISTED = 4


def percent(rate: float | None) -> str:
    """Two decimals, or more where that would show a rate with errors as 0."""
    if rate is None:
        return "-"
    if 0 < abs(rate) < _SMALLEST_WITH_TWO_DECIMALS:
        return f"{100 * rate:.1g}"
    return f"{100 * rate:.2f}"


def about(rate: float) -> str:
    """For a sentence, with its sign. It has two digits, or as many as keep it from rounding to 0% or 100%."""
    to_nearer_end = 100 * min(rate, 1 - rate)
    decimals = 0
    if 0 < to_nearer_end < 10:
        decimals = 1 - math.floor(math.log10(to_nearer_end))
    return f"{round(100 * rate, decimals):.12g}%"


def likely(interval: tuple[float, float] | None) -> str:
    """What follows a sentence about a rate. An interval of no width says only that the resamples were all alike."""
    if interval is None or interval[0] == interval[1]:
        return ""
    low, high = interval
    return f". Allowing for chance, the true share is likely {about(low)} to {about(high)}"


def listed(names: Sequence[str]) -> str:
    """As in "a, b and c". Of many, the first few are named."""
    if len(names) > _MOST_LISTED:
        names = [*names[: _MOST_LISTED - 1], f"{len(names) - _MOST_LISTED + 1:,} others"]
    if len(names) < 2:
        return "".join(names)
    return f"{', '.join(names[:-1])} and {names[-1]}"


def span(interval: tuple[float, float] | None) -> str:
    if interval is None:
        return ""
    low, high = interval
    return f"{percent(low)} to {percent(high)}"


def label_name(label: str) -> str:
    return "bona fide" if label == BONA_FIDE else label


def breakdown_name(breakdown: str) -> str:
    return "group of countries" if breakdown == GROUPS else breakdown


def header_hint(header: str) -> str:
    """Small print for the names of rates that are easily misread."""
    if header == "AUC":
        return "higher is better"
    if match := re.fullmatch(r"BPCER([1-9]\d*)", header):
        return f"at APCER {100 / int(match[1]):.3g}%"
    return ""


def unit_of(result: Result) -> str:
    """What the result counts."""
    return "clip" if result.clips else "image"


def rate_name(name: str, *, short: bool = False) -> str:
    """With `short`, APCER at BPCER 1% is just BPCER 1%, which is enough to name its threshold."""
    key = RateKey.parse(name)
    if key and key.kind is RateKind.APCER_AT_BPCER:
        limit = f"BPCER {100 * float(key.limit or 0):g}%"
        return limit if short else f"APCER at {limit}"
    if key and key.kind is RateKind.AV_RANK:
        return "AV_rank"
    return name.upper()


def threshold_name(name: str, *, short: bool = False) -> str:
    key = ThresholdKey.parse(name)
    match key.kind:
        case ThresholdKind.FITTED:
            return rate_name(key.base, short=short)
        case ThresholdKind.GIVEN:
            return name
        case ThresholdKind.DEVELOPMENT:
            return f"development {rate_name(key.base, short=short)}"
        case ThresholdKind.CLEAN:
            return f"clean {rate_name(key.base, short=short)}"
        case ThresholdKind.PINNED:
            return f"pinned {threshold_name(key.base, short=short)}"
        case ThresholdKind.GATE:
            return f"gate {key.base.upper()}"
        case ThresholdKind.OWN_DECISIONS:
            return "own decisions"


def at_threshold(name: str) -> str:
    """What follows "at" in a sentence."""
    if name == OWN_DECISIONS:
        return "its own operating point"
    return f"the {threshold_name(name)} threshold"


def rule(result: Result, threshold: str) -> str:
    """A threshold with its inequality, in full, so that applying it gives the same rates."""
    if threshold == OWN_DECISIONS:
        return "its class column"
    value = threshold_value(result, threshold)
    return "the threshold is withheld, since it is an image's score" if math.isnan(value) else rule_at(value, result)


def rule_at(threshold: float, result: Result) -> str:
    return f"score >= {threshold!r} is {label_name(result.higher)}"


def resampling(result: Result | MatchingResult) -> str:
    """How the intervals were made. It is empty if there are none."""
    if result.resampling is None:
        return ""
    units = "subjects" if result.resampling.over == "subjects" else "single rows, as there is no subject column"
    grouped = " (grouped)" if result.resampling.grouped else ""
    return f"95% intervals from {result.resampling.replicates:,} bootstrap replicates over {units}{grouped}."


def gate_subject(gate: Gate) -> str:
    """A gate is about a model, a dataset, or a model on a dataset."""
    return " on ".join(name for name in (gate.model, gate.dataset) if name)
