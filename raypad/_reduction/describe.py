"""From located curves and counts to a slice's result."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from raypad._datasets.labels import BONA_FIDE
from raypad._metrics.bootstrap import Replicates
from raypad._metrics.curve import Curve, Floats
from raypad._metrics.detail import SliceDetail, Trace
from raypad._metrics.intervals import Interval
from raypad._metrics.keys import AV_RANK, SliceKey
from raypad._metrics.rate_intervals import worst_intervals
from raypad._metrics.rates import av_rank
from raypad._metrics.thresholds import at_threshold, describe_point
from raypad._metrics.weights import SubjectWeights
from raypad._reduction import slice_notes
from raypad._reduction.curves import LocatedCurve
from raypad._reduction.merge import Merged
from raypad._reduction.request import Request
from raypad._reduction.resample import Sampler
from raypad._reduction.slices import SliceCells, View
from raypad._reduction.tasks import with_progress
from raypad._reduction.uncertainty import CurveIntervals, SliceUncertainty
from raypad.results import Point, Rates, Slice

# A slice without intervals takes about as long as this many replicates of it.
_REPLICATES_PER_BARE_SLICE = 400
LONG_FROM_REPLICATES = 1_000_000

_STORED_DECIMALS = 12


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """All that is known of one model on one dataset. Each list of counts has an entry for each cell."""

    request: Request
    higher: str
    merged: Merged
    curves: Mapping[View, LocatedCurve]
    total: Sequence[int]
    failed: Sequence[int]
    kept: Sequence[int]
    accepted: Mapping[str, Sequence[int]]  # by threshold
    sampler: Sampler | None  # None for no intervals
    has_subjects: bool

    @cached_property
    def weights(self) -> SubjectWeights | None:
        if self.sampler is None:
            return None
        return SubjectWeights(self.sampler.subjects, replicates=self.request.bootstrap, seed=self.request.seed)


@dataclass(frozen=True)
class DescribedSlice:
    """A slice as `results.json` and `details.json` hold it, and the replicates of its pooled rates."""

    rates: Slice
    detail: SliceDetail
    replicates: Replicates


@dataclass(frozen=True)
class _ExactRates:
    """Of one view."""

    rates: Mapping[str, Fraction]
    auc: Fraction
    points: dict[str, Point]

    @cached_property
    def values(self) -> dict[str, float]:
        values = {name: float(rate) for name, rate in self.rates.items()}
        values[AV_RANK] = float(av_rank(self.rates))
        return values

    def with_intervals(self, intervals: dict[str, Interval]) -> Rates:
        return Rates(**self.values, auc=float(self.auc), points=self.points, intervals=intervals)


def describe_slices(slices: Mapping[SliceKey, SliceCells], evidence: Evidence) -> dict[SliceKey, DescribedSlice]:
    replicates = len(slices) * (_REPLICATES_PER_BARE_SLICE + evidence.request.bootstrap)
    keys = with_progress(slices, "Computing rates", len(slices), "slices", is_long=replicates >= LONG_FROM_REPLICATES)
    with _without_cycle_collection():
        return {key: _describe_slice(slices[key], evidence) for key in keys}


@contextmanager
def _without_cycle_collection() -> Iterator[None]:
    """Many slices make many records, none of them garbage, and Python would search them all again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _describe_slice(cells: SliceCells, evidence: Evidence) -> DescribedSlice:
    counts = _count_images(cells, evidence)
    uncertainty = None
    if evidence.sampler and cells.present:
        uncertainty = SliceUncertainty(cells, evidence.sampler, has_subjects=evidence.has_subjects)
        counts = counts.model_copy(update={"at": uncertainty.at_thresholds(counts.at)})
    if cells.pooled_view is None:
        lacking = "attacks" if counts.bona_fide else "bona fide images"
        note = f"No {lacking}, so no EER or operating points."
        return DescribedSlice(counts.model_copy(update={"notes": [note]}), SliceDetail(), {})

    views = cells.species_views
    questions = evidence.request.questions
    pooled = _exact_rates(cells.pooled_view, list(views.values()), evidence)
    species = {name: _exact_rates(view, [view], evidence) for name, view in views.items()}
    worst = _worst_of(list(species.values()))
    notes = slice_notes.few_attacks(counts, questions.aps)
    notes += slice_notes.unreachable_points(evidence.curves[cells.pooled_view])

    intervals = CurveIntervals(pooled={}, species={name: {} for name in views})
    if uncertainty and evidence.weights:
        species_values = {name: exact.values for name, exact in species.items()}
        intervals = uncertainty.on_curves(pooled.values, species_values, questions, evidence.weights)
        notes += slice_notes.weak_intervals(intervals)

    rates = counts.model_copy(
        update={
            "notes": notes,
            "pooled": pooled.with_intervals(intervals.pooled),
            "worst_species": worst.with_intervals(worst_intervals(intervals.species.values(), worst.values[AV_RANK])),
            "species": {name: exact.with_intervals(intervals.species[name]) for name, exact in species.items()},
        }
    )
    detail = SliceDetail(
        pooled=_trace(evidence.curves[cells.pooled_view].curve),
        species={name: _trace(evidence.curves[view].curve) for name, view in views.items()},
        av_rank=_as_stored(intervals.replicates[AV_RANK]) if intervals.replicates else [],
        subjects=intervals.subjects,
        extrapolated=intervals.extrapolated,
    )
    return DescribedSlice(rates, detail, intervals.replicates)


def _sum_by_label(counts: Sequence[int], cells_by_label: Mapping[str, Sequence[int]]) -> dict[str, int]:
    sums = {}
    for label, cells in cells_by_label.items():
        sums[label] = sum(counts[cell] for cell in cells)
    return sums


def _count_images(cells: SliceCells, evidence: Evidence) -> Slice:
    """The slice without the rates that need a curve."""
    sizes = _sum_by_label(evidence.kept, cells.present)
    total = _sum_by_label(evidence.total, cells.cells)
    failed = _sum_by_label(evidence.failed, cells.cells)
    non_response = {label: failed[label] / total[label] for label in total}
    bona_fide_non_response = non_response.pop(BONA_FIDE, None)

    at_thresholds = {}
    for threshold, accepted_by_cell in evidence.accepted.items():
        accepted = _sum_by_label(accepted_by_cell, cells.present)
        at_thresholds[threshold] = at_threshold(
            bona_fide=(accepted.get(BONA_FIDE, 0), sizes.get(BONA_FIDE, 0)),
            species={name: (accepted[name], sizes[name]) for name in cells.species},
        )
    return Slice(
        bona_fide=sizes.get(BONA_FIDE, 0),
        attacks=sum(sizes[name] for name in cells.species),
        species=dict.fromkeys(cells.species),
        labels=sizes,
        failed=sum(failed.values()),
        bpnrr=bona_fide_non_response,
        apnrr=non_response,
        at=at_thresholds,
    )


def _exact_rates(view: View, species_views: Sequence[View], evidence: Evidence) -> _ExactRates:
    """`species_views` are the views whose attacks make up those of `view`."""
    answers = evidence.curves[view].answers
    curve = evidence.curves[view].curve
    return _ExactRates(
        rates={name: answer.rate for name, answer in answers.items()},
        auc=evidence.merged.auc(species_views),
        points={name: describe_point(curve, answer.point, evidence.higher) for name, answer in answers.items()},
    )


def _worst_of(species: Sequence[_ExactRates]) -> _ExactRates:
    """Each rate at its worst, which may be of another species for each, so there are no points."""
    rates = {}
    for name in species[0].rates:
        rates[name] = max(view.rates[name] for view in species)
    return _ExactRates(rates=rates, auc=min(view.auc for view in species), points={})


def _as_stored(replicates: Floats) -> list[float | None]:
    """JSON has no NaN."""
    stored: list[float | None] = replicates.round(_STORED_DECIMALS).tolist()
    for index in np.flatnonzero(np.isnan(replicates)):
        stored[index] = None
    return stored


def _trace(curve: Curve) -> Trace:
    rejected = curve.bona_fide - curve.bona_fide_accepted
    return Trace(attacks_accepted=curve.attacks_accepted.tolist(), bona_fide_rejected=rejected.tolist())
