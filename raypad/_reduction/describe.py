"""From located curves and counts to a slice's result."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from raypad._datasets.labels import BONA_FIDE
from raypad._metrics import bootstrap
from raypad._metrics.bootstrap import Replicates
from raypad._metrics.curve import Ap, Curve, Floats
from raypad._metrics.detail import SliceDetail, Trace
from raypad._metrics.intervals import rate_interval
from raypad._metrics.keys import AV_RANK, EER, SliceKey
from raypad._metrics.rates import av_rank
from raypad._metrics.thresholds import at_threshold, describe_point
from raypad._metrics.weights import SubjectWeights
from raypad._reduction.curves import LocatedCurve
from raypad._reduction.merge import Merged
from raypad._reduction.request import Request
from raypad._reduction.resample import Sampler
from raypad._reduction.slices import SliceCells, View
from raypad._reduction.tasks import with_progress
from raypad.results import Point, Rates, Slice

# A slice without intervals takes about as long as this many replicates of it.
_REPLICATES_PER_BARE_SLICE = 400
LONG_FROM_REPLICATES = 1_000_000

_STORED_DECIMALS = 12
_ROUNDING_ERROR = 1e-14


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


@dataclass(frozen=True)
class _ResampledView:
    """One view's replicates, and how many independent subjects, or else images, each of its classes has."""

    replicates: Replicates = field(default_factory=dict)
    bona_fide_subjects: int = 0
    attack_subjects: int = 0

    @property
    def subjects(self) -> int:
        return min(self.bona_fide_subjects, self.attack_subjects)


class _ResampledSlice(NamedTuple):
    pooled: _ResampledView
    worst_species: _ResampledView
    species: Mapping[str, _ResampledView]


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
    if cells.pooled_view is None:
        lacking = "attacks" if counts.bona_fide else "bona fide images"
        note = f"No {lacking}, so no EER or operating points."
        return DescribedSlice(counts.model_copy(update={"notes": [note]}), SliceDetail(), {})

    views = cells.species_views
    exact_pooled = _exact_rates(cells.pooled_view, list(views.values()), evidence)
    exact_species = {name: _exact_rates(view, [view], evidence) for name, view in views.items()}
    exact_worst = _worst_of(list(exact_species.values()))
    resampled = _resample(cells, counts, evidence)
    pooled, replicates = _with_intervals(exact_pooled, resampled.pooled)
    worst_species, _ = _with_intervals(exact_worst, resampled.worst_species)
    species = {}
    for name in views:
        species[name], _ = _with_intervals(exact_species[name], resampled.species[name])

    notes = _note_few_attacks(counts, evidence.request.questions.aps)
    if evidence.sampler and resampled.pooled.subjects < 2:
        notes.append("A class has a single subject, so no intervals.")
    rates = counts.model_copy(
        update={"notes": notes, "pooled": pooled, "worst_species": worst_species, "species": species}
    )
    detail = SliceDetail(
        pooled=_trace(evidence.curves[cells.pooled_view].curve),
        species={name: _trace(evidence.curves[view].curve) for name, view in views.items()},
        av_rank=_as_stored(replicates[AV_RANK]) if replicates else [],
        subjects=resampled.pooled.subjects,
    )
    return DescribedSlice(rates, detail, replicates)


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


def _note_few_attacks(counts: Slice, aps: Sequence[Ap]) -> list[str]:
    sizes = {"attacks": counts.attacks}
    if len(counts.species) > 1:
        sizes |= {name: counts.labels[name] for name in counts.species}
    too_few = [f"{size:,} {kind}" for kind, size in sizes.items() if size < max(aps)]
    if not too_few:
        return []
    return [f"Only {', '.join(too_few)}: with fewer than AP attacks, BPCER_AP can accept none of them."]


def _resample(cells: SliceCells, counts: Slice, evidence: Evidence) -> _ResampledSlice:
    if evidence.sampler is None or evidence.weights is None:
        nothing = _ResampledView()
        return _ResampledSlice(nothing, nothing, dict.fromkeys(cells.species, nothing))

    samples = {label: evidence.sampler.sample(numbers) for label, numbers in cells.present.items()}
    attacks = {name: samples[name] for name in cells.species}
    replicates = bootstrap.replicate(samples[BONA_FIDE], attacks, evidence.request.questions, evidence.weights)

    def count_subjects(*labels: str) -> int:
        if not evidence.has_subjects:
            return sum(counts.labels[label] for label in labels)
        subjects = np.concatenate([samples[label].subjects for label in labels])
        return len(np.unique(subjects))

    bona_fide_subjects = count_subjects(BONA_FIDE)
    species = {
        name: _ResampledView(replicates.species[name], bona_fide_subjects, count_subjects(name))
        for name in cells.species
    }
    fewest_attack_subjects = min(view.attack_subjects for view in species.values())
    return _ResampledSlice(
        pooled=_ResampledView(replicates.pooled, bona_fide_subjects, count_subjects(*cells.species)),
        worst_species=_ResampledView(replicates.worst_species, bona_fide_subjects, fewest_attack_subjects),
        species=species,
    )


def _with_intervals(exact: _ExactRates, resampled: _ResampledView) -> tuple[Rates, Replicates]:
    """A view's rates as results hold them, and the replicates that their intervals came from."""
    values = {name: float(rate) for name, rate in exact.rates.items()}
    values[AV_RANK] = float(av_rank(exact.rates))
    replicates = {name: _centred(values[name], drawn) for name, drawn in resampled.replicates.items()}

    intervals = {}
    for name, drawn in replicates.items():
        # Every rate but the EER counts errors among bona fide images alone.
        trials = resampled.subjects if name == EER else resampled.bona_fide_subjects
        if interval := rate_interval(values[name], drawn, subjects=resampled.subjects, trials=trials):
            intervals[name] = interval
    return Rates(**values, auc=float(exact.auc), points=exact.points, intervals=intervals), replicates


def _centred(estimate: float, values: Floats) -> Floats:
    """Binning moves the unweighted value, at index 0, and the replicates alike. This moves the replicates back."""
    shift = estimate - float(values[0])
    if abs(shift) > _ROUNDING_ERROR:
        return values[1:] + shift
    return values[1:]


def _as_stored(replicates: Floats) -> list[float | None]:
    """JSON has no NaN."""
    stored: list[float | None] = replicates.round(_STORED_DECIMALS).tolist()
    for index in np.flatnonzero(np.isnan(replicates)):
        stored[index] = None
    return stored


def _trace(curve: Curve) -> Trace:
    rejected = curve.bona_fide - curve.bona_fide_accepted
    return Trace(attacks_accepted=curve.attacks_accepted.tolist(), bona_fide_rejected=rejected.tolist())
