"""What `raypad report --public` keeps of a result. What is taken out here can reach no page, table or figure."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from raypad._metrics.detail import Detail, SliceDetail
from raypad._metrics.keys import IDENTIFYING_COLUMNS, ThresholdKey, ThresholdKind, is_identifying
from raypad._metrics.packed_counts import pack, unpack
from raypad._metrics.round_numbers import telling_digits
from raypad._metrics.thresholds import WithheldThreshold
from raypad._reporting.leaderboard import Entry
from raypad._runtime.failures import FailureKind
from raypad.errors import InputError
from raypad.results import Rates, Result, Run, Slice, Threshold

_PUBLIC_OPTIONS = ("report", "convention", "on_failure")
# The conditions of --where may hold any character, so they end only where a later part of the signature starts.
_WHERE_IN_SIGNATURE = re.compile(r"where:.*?(?=\|(label_map|bootstrap|dataset|scores):)", re.DOTALL)

# Notes may name images, so they go. These two undermine the whole result, and their bare facts stay.
_FITTED_HERE_START = "Its weights were fitted on"
_SHORTCUT_START = "The rates may not hold, since"
_SHORTCUT_WARNING = f"{_SHORTCUT_START} the image files give labels away, by cues such as their size or format."

# A number of more digits lies so near a score that it gives that away. A named threshold has no other to stand for it.
_MOST_DIGITS_ON_THE_LADDER = 4
_MOST_DIGITS_IF_NAMED = 6


def made_public(entry: Entry) -> Entry:
    """Aggregates only: no filename, subject, location or score of an image."""
    result = _public_result(entry.result, entry.detail.stand_ins)
    return Entry(
        result=result,
        detail=_public_detail(entry.detail, breakdowns=result.by),
        run=_public_run(entry.run),
        rows=None,
        perturbed=[_public_result(result, stand_ins={}) for result in entry.perturbed],
    )


def _public_detail(detail: Detail, breakdowns: Collection[str]) -> Detail:
    rungs = [rung for rung, value in enumerate(detail.ladder) if telling_digits(value) <= _MOST_DIGITS_ON_THE_LADDER]

    def on_round_rungs(slice_detail: SliceDetail) -> SliceDetail:
        counts = {label: unpack(packed) for label, packed in slice_detail.accepted.items()}
        accepted = {label: pack(counts[label][rung] for rung in rungs) for label in counts}
        return slice_detail.model_copy(update={"accepted": accepted})

    by = {}
    for breakdown, slices in detail.by.items():
        if breakdown in breakdowns:
            by[breakdown] = {value: on_round_rungs(slice_detail) for value, slice_detail in slices.items()}
    replacements = {
        "overall": on_round_rungs(detail.overall),
        "by": by,
        "ladder": [detail.ladder[rung] for rung in rungs],
        "stand_ins": {},
        "worst": [],
        "input": None,
    }
    return detail.model_copy(update=replacements)


def _public_result(result: Result, stand_ins: Mapping[str, float]) -> Result:
    thresholds = {name: _public_threshold(name, one, stand_ins.get(name)) for name, one in result.thresholds.items()}
    breakdowns = [breakdown for breakdown in result.by if not _names_individuals(breakdown, result)]
    replacements = {
        "images": result.images.model_copy(update={"reasons": _public_reasons(result.images.reasons)}),
        "notes": list(_public_notes(result)),
        "execution": result.execution.model_copy(update={"notes": []}),
        "provenance": {},
        "signature": _public_signature(result.signature),
        "thresholds": thresholds,
        "overall": _public_slice(result.overall),
        "by": {breakdown: _public_slices(result.by[breakdown]) for breakdown in breakdowns},
        "differentials": {name: value for name, value in result.differentials.items() if name in breakdowns},
    }
    return result.model_copy(update=replacements)


def _names_individuals(breakdown: str, result: Result) -> bool:
    """With `--per`, a slice by that same column is one clip, whose errors give its score away."""
    is_by_clip = result.clips is not None and result.clips.column in breakdown.split(",")
    return is_by_clip or is_identifying(breakdown)


def _public_notes(result: Result) -> Iterator[str]:
    for note in result.notes:
        if note.startswith(_SHORTCUT_START):
            yield _SHORTCUT_WARNING
        elif note.startswith(_FITTED_HERE_START):
            yield note


def _public_reasons(reasons: Mapping[str, int]) -> dict[str, int]:
    """A score file's own `failure` column may hold any text, so only raypad's kinds of failure keep their names."""
    public = Counter[str]()
    for reason, count in reasons.items():
        kind = FailureKind.of(reason)
        public[kind.value if kind else "other"] += count
    return dict(public)


def _public_signature(signature: str) -> str:
    if any(re.search(f"[:;]{column}!?=", signature) for column in IDENTIFYING_COLUMNS):
        return _WHERE_IN_SIGNATURE.sub("where:withheld", signature)
    return signature


def _public_threshold(name: str, threshold: Threshold, stand_in: float | None) -> Threshold:
    """An operating point's threshold is the score of an image, here or in another set, whose source names its file."""
    key = ThresholdKey.parse(name)
    source = "a development set" if key.kind is ThresholdKind.DEVELOPMENT else threshold.source
    if key.rate is None or threshold.value is None:
        return threshold.model_copy(update={"source": source})
    if stand_in is None or telling_digits(stand_in) > _MOST_DIGITS_IF_NAMED:
        return WithheldThreshold(value=None, source=source)
    return Threshold(value=stand_in, source=f"{source}, rounded")


def _public_slices(slices: Mapping[str, Slice]) -> dict[str, Slice]:
    return {value: _public_slice(slice_) for value, slice_ in slices.items()}


def _public_slice(slice_: Slice) -> Slice:
    species = {name: _without_thresholds(rates) for name, rates in slice_.species.items()}
    return slice_.model_copy(update={"pooled": _without_thresholds(slice_.pooled), "species": species})


def _without_thresholds(rates: Rates | None) -> Rates | None:
    if rates is None:
        return None
    points = {name: point.model_copy(update={"threshold": None}) for name, point in rates.points.items()}
    return rates.model_copy(update={"points": points})


def _public_run(run: Run) -> Run:
    if run.crossval and is_identifying(run.crossval.hold_out):
        raise InputError(f"Each fold of run {run.run} is named for a {run.crossval.hold_out}. Leave out --public.")
    config = {option: value for option, value in run.config.items() if option in _PUBLIC_OPTIONS}
    return run.model_copy(update={"config": config, "gates": [], "changes": [], "results": []})
