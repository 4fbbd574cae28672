"""What the page's script needs to show a model's errors at each of its thresholds. `picker.js` reads it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from raypad._datasets.labels import BONA_FIDE
from raypad._metrics.detail import SliceDetail
from raypad._metrics.keys import OVERALL, OWN_DECISIONS, SliceKey
from raypad._metrics.packed_counts import unpack
from raypad._reporting import formatting, plots
from raypad._reporting.leaderboard import Entry, Leaderboard, slice_title
from raypad._reporting.report_table import ReportTable
from raypad.results import AtThreshold, Slice

_PLOT_SIDE = 1000


class _Threshold(NamedTuple):
    """`name` is empty for one of the ladder."""

    rule: str
    name: str
    attacks_accepted: int
    bona_fide_accepted: int


def entries_with_curves(leaderboard: Leaderboard) -> list[Entry]:
    return [entry for entry in leaderboard.scored if entry.result.overall.pooled and entry.threshold]


def named_thresholds(entry: Entry) -> list[str]:
    """A model's own decisions are not on its curve."""
    return [name for name in entry.result.thresholds if name != OWN_DECISIONS]


def empty_table(entry: Entry) -> ReportTable:
    """The script gives it its rows."""
    species = [f"APCER, {name}" for name in entry.result.overall.species]
    return ReportTable("Errors at the chosen threshold", ["Slice", "BPCER", "APCER, all attacks", *species], [])


def data(leaderboard: Leaderboard, entry: Entry, axes: plots.Axes) -> dict[str, Any]:
    """A slice has a title, and then counts for bona fide and for each species, or None where it lacks that label.

    Such counts are the total, the packed numbers that the ladder accepts, and those that the named thresholds accept.
    `thresholds` has a rule, a name and a place on the plot for each, in that same order.
    """
    result = entry.result
    names = named_thresholds(entry)
    labels = [BONA_FIDE, *result.overall.species]
    slices = []
    for key, slice_ in _slices(leaderboard, entry):
        counts = [_counts(slice_, entry.slice_detail(key), label, names) for label in labels]
        slices.append([slice_title(key), *counts])

    thresholds = [*_of_ladder(entry), *(_named(entry, name) for name in names)]
    apcers = [threshold.attacks_accepted / result.overall.attacks for threshold in thresholds]
    bpcers = [1 - threshold.bona_fide_accepted / result.overall.bona_fide for threshold in thresholds]
    scale = plots.scale_for(leaderboard, axes)
    places = np.rint(_PLOT_SIDE * np.column_stack([scale(apcers), 1 - scale(bpcers)])).astype(int).tolist()
    return {
        "model": entry.name,
        "unit": formatting.unit_of(result),
        "thresholds": [[one.rule, one.name, *place] for one, place in zip(thresholds, places, strict=True)],
        "main": len(entry.detail.ladder) + names.index(str(entry.threshold)),
        "slices": slices,
    }


def _slices(leaderboard: Leaderboard, entry: Entry) -> Iterator[tuple[SliceKey, Slice]]:
    for key in (OVERALL, *leaderboard.slices):
        if slice_ := entry.slice(key):
            yield key, slice_


def _counts(slice_: Slice, detail: SliceDetail, label: str, names: list[str]) -> list[Any] | None:
    if label not in slice_.labels:
        return None
    at_named = [_accepted(slice_.at[name], label) for name in names]
    return [slice_.labels[label], detail.accepted.get(label, []), at_named]


def _accepted(errors: AtThreshold, label: str) -> int:
    if label == BONA_FIDE:
        return errors.bona_fide.total - errors.bona_fide.errors
    return errors.species_counts[label].errors


def _of_ladder(entry: Entry) -> Iterator[_Threshold]:
    accepted = {label: unpack(packed) for label, packed in entry.detail.overall.accepted.items()}
    for rung, value in enumerate(entry.detail.ladder):
        attacks = sum(accepted[species][rung] for species in entry.result.overall.species)
        yield _Threshold(formatting.rule_at(value, entry.result), "", attacks, accepted[BONA_FIDE][rung])


def _named(entry: Entry, name: str) -> _Threshold:
    errors = entry.result.overall.at[name]
    rule = formatting.rule(entry.result, name)
    return _Threshold(rule, formatting.threshold_name(name), errors.attacks.errors, _accepted(errors, BONA_FIDE))
