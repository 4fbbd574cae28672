"""From located curves and counts to a slice's result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from raypad._datasets.labels import BONA_FIDE
from raypad._metrics import bootstrap
from raypad._metrics.bootstrap import Replicates
from raypad._metrics.curve import Ap, Counts, Curve
from raypad._metrics.detail import SliceDetail, Trace
from raypad._metrics.rates import Found, av_rank
from raypad._metrics.thresholds import at_threshold, describe_point
from raypad._reduction.merge import Merged, View
from raypad._reduction.request import Request
from raypad._reduction.resample import Sampler
from raypad._reduction.slices import Members
from raypad.results import Point, Rates, Slice


@dataclass(frozen=True)
class Evidence:
    """All that is known of one model on one dataset. Counts are per cell, and `accepted` is by threshold."""

    request: Request
    higher: str
    merged: Merged
    curves: Mapping[View, Curve]
    answers: Mapping[View, Mapping[str, Found]]
    total: Counts
    failed: Counts
    kept: Counts
    accepted: Mapping[str, Counts]
    sampler: Sampler | None
    by_subject: bool


@dataclass(frozen=True)
class Described:
    """`replicates` are of the pooled view."""

    rates: Slice
    detail: SliceDetail
    replicates: Replicates


@dataclass(frozen=True)
class _Estimate:
    rates: Mapping[str, Fraction]
    auc: Fraction
    points: dict[str, Point]


def describe(members: Members, evidence: Evidence) -> Described:
    def per_label(counts: Counts, cells: Mapping[str, tuple[int, ...]]) -> dict[str, int]:
        return {label: int(counts[list(numbers)].sum()) for label, numbers in cells.items()}

    sizes = per_label(evidence.kept, members.present)
    total, failed = per_label(evidence.total, members.cells), per_label(evidence.failed, members.cells)
    non_response = {label: failed[label] / total[label] for label in total}
    at = {}
    for name, counts in evidence.accepted.items():
        both = {label: (accepted, sizes[label]) for label, accepted in per_label(counts, members.present).items()}
        at[name] = at_threshold(both.pop(BONA_FIDE, (0, 0)), both)
    counted = Slice(
        bona_fide=sizes.get(BONA_FIDE, 0),
        attacks=sum(sizes[name] for name in members.species),
        species=dict.fromkeys(members.species),
        labels=sizes,
        failed=sum(failed.values()),
        bpnrr=non_response.pop(BONA_FIDE, None),
        apnrr=non_response,
        at=at,
    )
    if (pooled := members.pooled) is None:
        lacking = "attacks" if counted.bona_fide else "bona fide images"
        note = f"No {lacking}, so no EER or operating points."
        return Described(counted.model_copy(update={"notes": [note]}), SliceDetail(), {})
    return _with_rates(counted, members, pooled, evidence)


def _with_rates(counted: Slice, members: Members, pooled: View, evidence: Evidence) -> Described:
    def estimate(view: View, species: Sequence[View]) -> _Estimate:
        answers, curve = evidence.answers[view], evidence.curves[view]
        points = {name: describe_point(curve, found.point, evidence.higher) for name, found in answers.items()}
        return _Estimate({name: found.rate for name, found in answers.items()}, evidence.merged.auc(species), points)

    views = members.views
    each = [estimate(view, [view]) for view in views.values()]
    largest = {name: max(one.rates[name] for one in each) for name in each[0].rates}
    estimates = [estimate(pooled, list(views.values())), _Estimate(largest, min(one.auc for one in each), {}), *each]

    notes = _few_attacks(counted, evidence.request.questions.aps)
    resampled: list[Replicates] = [{}] * len(estimates)
    subjects = [(0, 0)] * len(estimates)
    if evidence.sampler:
        resampled, subjects = _resample(members, counted, evidence, evidence.sampler)
        if min(subjects[0]) < 2:
            notes.append("A class has a single subject, so no intervals.")
    all_attacks, worst, *species = map(_rates, estimates, resampled, subjects)
    replicates = {name: _centred(all_attacks.values()[name], values) for name, values in resampled[0].items()}
    found = {"notes": notes, "pooled": all_attacks, "worst_species": worst}
    detail = SliceDetail(
        pooled=_trace(evidence.curves[pooled]),
        species={name: _trace(evidence.curves[view]) for name, view in views.items()},
        av_rank=[None if np.isnan(value) else round(value, 12) for value in replicates.get("av_rank", [])],
        subjects=min(subjects[0]),
    )
    rated = counted.model_copy(update=found | {"species": dict(zip(views, species, strict=True))})
    return Described(rated, detail, replicates)


def _few_attacks(counted: Slice, aps: Sequence[Ap]) -> list[str]:
    sizes = {"attacks": counted.attacks}
    if len(counted.species) > 1:
        sizes |= {name: counted.labels[name] for name in counted.species}
    few = [f"{size:,} {kind}" for kind, size in sizes.items() if size < max(aps)]
    return [f"Only {', '.join(few)}: with fewer than AP attacks, BPCER_AP can accept none of them."] * bool(few)


def _resample(
    members: Members, counted: Slice, evidence: Evidence, sampler: Sampler
) -> tuple[list[Replicates], list[tuple[int, int]]]:
    """For the pooled view, the worst and each species: replicates, and independent units (bona fide, attack)."""
    request = evidence.request
    samples = {label: sampler(cells) for label, cells in members.present.items()}

    def units(*labels: str) -> int:
        if evidence.by_subject:
            return len(np.unique(np.concatenate([samples[label].subjects for label in labels])))
        return sum(counted.labels[label] for label in labels)

    attacks = {name: samples[name] for name in members.species}
    pooled, worst, species = bootstrap.replicate(
        samples[BONA_FIDE], attacks, request.questions.aps, request.bootstrap, request.seed
    )
    genuine, each = units(BONA_FIDE), [units(name) for name in attacks]
    return [pooled, worst, *species.values()], [(genuine, count) for count in (units(*attacks), min(each), *each)]


def _centred(estimate: float, values: np.ndarray) -> np.ndarray:
    """Binning moves the unweighted value, at index 0, and the replicates alike. Without bins this changes nothing."""
    shift = estimate - values[0]
    return values[1:] + shift if abs(shift) > 1e-14 else values[1:]


def _rates(estimate: _Estimate, resampled: Replicates, subjects: tuple[int, int]) -> Rates:
    values = {name: float(rate) for name, rate in estimate.rates.items()} | {"av_rank": float(av_rank(estimate.rates))}
    intervals = {
        name: bootstrap.rate_interval(
            values[name], _centred(values[name], drawn), min(subjects), min(subjects) if name == "eer" else subjects[0]
        )
        for name, drawn in resampled.items()
    }
    found = {name: interval for name, interval in intervals.items() if interval}
    return Rates(**values, auc=float(estimate.auc), points=estimate.points, intervals=found)


def _trace(curve: Curve) -> Trace:
    rejected = curve.bona_fide - curve.bona_fide_accepted
    return Trace(attacks_accepted=curve.attacks_accepted.tolist(), bona_fide_rejected=rejected.tolist())
