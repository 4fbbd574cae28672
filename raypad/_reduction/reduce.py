"""The whole reduce for one model on one dataset: prepare, merge, locate, resample, describe."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from raypad._metrics import curve
from raypad._metrics.bootstrap import Replicates
from raypad._metrics.curve import Curve
from raypad._metrics.detail import Detail, Histogram
from raypad._metrics.keys import GROUPS, OVERALL, SliceKey
from raypad._metrics.thresholds import cut_for, describe_threshold, differential, threshold_at
from raypad._reduction import diagnostics, merge, resample
from raypad._reduction.describe import Evidence, describe
from raypad._reduction.merge import Merged, View
from raypad._reduction.prepare import Keep, Tally, prepare, worst_of
from raypad._reduction.request import Request
from raypad._reduction.rows import MOST_CELLS, MOST_LISTED, NoRowsError, RowSelection, too_many_cells
from raypad._reduction.scores import Scores
from raypad._reduction.slices import Members, cut_slices
from raypad._runtime.workers import Handle, Workers
from raypad.results import Images, Result, Slice, Threshold

_T = TypeVar("_T")

_SAMPLES_PER_RANGE = 1024
_HISTOGRAM_BINS = 50


class FixedThreshold(NamedTuple):
    """A threshold on the user's scale, which may be infinite."""

    value: float
    source: str


@dataclass(frozen=True)
class Extras:
    """What to make beside the rates: data for figures, and a copy of the rows under the prefix `rows_to`."""

    figures: bool = False
    rows_to: str | None = None


@dataclass(frozen=True)
class Reduction:
    """`operating` holds the overall pooled thresholds, and `replicates` the overall pooled rates."""

    result: Result
    detail: Detail
    operating: Mapping[str, float]
    replicates: Replicates
    failures: pa.Table | None = None
    unmatched: pa.Table | None = None


def reduce_scores(
    scores: Scores,
    request: Request,
    workers: Workers,
    extras: Extras,
    carried: Mapping[str, FixedThreshold],
    excluded: pa.Array | None,
) -> Reduction:
    place = scores.provenance.get("scores") or scores.provenance.get("dataset") or "the input"
    place += f" with {scores.provenance['labels']}" if "labels" in scores.provenance else ""
    selection = RowSelection(request.by, request.where, request.label_map, scores.higher, excluded, place)
    runs, tally = _prepare(scores, selection, extras, workers)
    cells = sorted(tally.total)
    slices = cut_slices(
        {cell: tally.total[cell] for cell in cells}, tally.kept, request.by, request.breakdowns, request.groups
    )

    splitters = merge.choose_splitters(np.concatenate(tally.samples), tally.distinct)
    species_views = dict.fromkeys(view for members in slices.values() for view in members.views.values())
    merged = Merged(runs, cells, splitters, list(species_views), workers)

    grouped = tally.kept.total() > resample.GROUPED_FROM_ROWS
    overall = slices[OVERALL].pooled
    curves = _locate(merged, slices, request, plot_all=extras.figures, plot_overall=grouped and request.bootstrap > 0)
    answers = {view: request.questions.answer(points) for view, points in curves.items()}
    operating = {}
    if overall:
        operating = {
            name: threshold_at(curves[overall], at, scores.higher) for name, (_, at) in answers[overall].items()
        }

    given = request.thresholds.get(scores.model, ())
    fixed = {
        f"given{number if number > 1 else ''}": FixedThreshold(value, "given") for number, value in enumerate(given, 1)
    }
    fixed |= carried
    fixed |= {
        name: FixedThreshold(value, "this dataset, all images pooled")
        for name, value in operating.items()
        if name not in fixed
    }
    cuts = np.array([cut_for(each.value, scores.higher) for each in fixed.values()])
    accepted = dict(zip(fixed, merged.below(cuts), strict=True))
    thresholds = {name: describe_threshold(each.value, each.source) for name, each in fixed.items()}
    if tally.decisions.keys() & {"accept", "reject"} and "other" not in tally.decisions:
        accepted["class"] = np.array([tally.own_accepted[cell] for cell in cells])
        thresholds["class"] = Threshold(value=None, source="the model's own decisions")

    sampler = None
    if request.bootstrap and overall and grouped:
        near = [curves[view].first_rejected[found.point :][:2] for view in curves for found in answers[view].values()]
        edges = np.concatenate([curves[overall].first_rejected, *near])
        sampler = resample.grouped(scores.parts, selection, cells, edges, workers)
    elif request.bootstrap and overall:
        sampler = resample.each_image(scores.parts, selection, cells, workers)

    total, failed, kept = (np.array([of[cell] for cell in cells]) for of in (tally.total, tally.failed, tally.kept))
    evidence = Evidence(
        request, scores.higher, merged, curves, answers, total, failed, kept, accepted, sampler, tally.with_subject > 0
    )
    described = {key: describe(members, evidence) for key, members in slices.items()}

    constant = diagnostics.why_unranked(tally)
    failures = pa.concat_tables(tally.failures).sort_by("filename") if tally.failures else None
    by = _nested({key: each.rates for key, each in described.items()})
    result = Result(
        model=scores.model,
        dataset=scores.dataset,
        unranked=constant,
        signature=diagnostics.signature(scores.higher, scores.provenance, request),
        higher=scores.higher,
        notes=[*scores.notes, *diagnostics.notes(tally, failures)],
        provenance=dict(scores.provenance),
        images=diagnostics.images(scores, tally),
        execution=scores.execution.model_copy(
            update={
                "seconds_per_image": tally.seconds / total.sum() or None,
                "decoders": dict(sorted(tally.decoders.items())),
            }
        ),
        resampling=sampler and diagnostics.resampling(request, tally, grouped),
        thresholds=thresholds,
        overall=diagnostics.with_warning(described[OVERALL].rates, constant, scores.higher),
        by=by,
        differentials={
            breakdown: {name: found for name in accepted if (found := differential(s.at[name] for s in of.values()))}
            for breakdown, of in by.items()
            if breakdown != GROUPS
        },
    )
    detail = Detail(
        overall=described[OVERALL].detail,
        by=_nested({key: each.detail for key, each in described.items()}),
        histogram=_histogram(merged, slices[OVERALL], tally, scores.higher)
        if extras.figures and not constant
        else None,
        worst=worst_of(tally.worst, scores.higher),
    )
    return Reduction(result, detail, operating, described[OVERALL].replicates, failures, scores.unmatched)


def not_started(
    model: str, dataset: str, images: int, reason: str, provenance: Mapping[str, str], request: Request
) -> Reduction:
    note = f"Did not start. {reason}"
    result = Result(
        model=model,
        dataset=dataset,
        unranked="Did not start.",
        signature=diagnostics.signature("", provenance, request),
        higher="attack",
        notes=[note],
        provenance=dict(provenance),
        images=Images(total=images, failed=images, reasons={"did not start": images}),
        overall=Slice(bona_fide=0, attacks=0, failed=images, notes=["Did not start."]),
    )
    return Reduction(result, Detail(), {}, {})


def _prepare(scores: Scores, selection: RowSelection, extras: Extras, workers: Workers) -> tuple[list[Handle], Tally]:
    stride, failures = max(1, merge.RANGE_SCORES // _SAMPLES_PER_RANGE), MOST_LISTED // len(scores.parts)
    shared = workers.put(selection)
    prepared = []
    for index, part in enumerate(scores.parts):
        rows_to = extras.rows_to and f"{extras.rows_to}/part-{index:05}.parquet"
        prepared.append(
            workers.scatter(2, prepare, part, shared, Keep(stride, failures, extras.figures, rows_to, scores.seen))
        )
    tally = Tally()
    for _, summary in prepared:
        tally.add(workers.get(summary))
        if len(tally.total) > MOST_CELLS:
            raise too_many_cells(selection.by)
    if not tally.total:
        where = " and ".join(f"{column} = {' or '.join(map(repr, of))}" for column, of in selection.where.items())
        raise NoRowsError(f"{selection.place} has no rows" + (f" with {where}. Check the condition." if where else "."))
    return [runs for runs, _ in prepared], tally


def _locate(
    merged: Merged, slices: Mapping[SliceKey, Members], request: Request, *, plot_all: bool, plot_overall: bool
) -> dict[View, Curve]:
    """Two rounds: the operating points, then the flat stretches that they lie on and the points to plot."""
    views = {view for members in slices.values() for view in (members.pooled, *members.views.values()) if view}
    plotted = views if plot_all else {slices[OVERALL].pooled} if plot_overall else set()
    aps, bpcers = request.questions.aps, request.questions.bpcers
    first = merged.locate({view: curve.operating_crossings(*merged.totals(view), aps, bpcers) for view in views})
    second = merged.locate(
        {
            view: curve.plateau_crossings(points)
            + (curve.plot_crossings(*merged.totals(view)) if view in plotted else [])
            for view, points in first.items()
        }
    )
    return {view: curve.union([first[view], second[view]]) for view in views}


def _nested(by_key: Mapping[SliceKey, _T]) -> dict[str, dict[str, _T]]:
    nested: defaultdict[str, dict[str, _T]] = defaultdict(dict)
    for (breakdown, value), each in by_key.items():
        if (breakdown, value) != OVERALL:
            nested[breakdown][value] = each
    return dict(nested)


def _histogram(merged: Merged, overall: Members, tally: Tally, higher: str) -> Histogram:
    share = np.linspace(0, 1, _HISTOGRAM_BINS + 1)
    edges = np.sort(min(tally.extremes) * (1 - share) + max(tally.extremes) * share)
    counts = np.diff(merged.below(np.array([-np.inf, *edges[1:-1], np.inf])), axis=0)
    if higher == "bona_fide":
        edges, counts = 0.0 - edges[::-1], counts[::-1]
    per_label = {label: counts[:, cells].sum(1).tolist() for label, cells in overall.present.items()}
    return Histogram(edges=edges.tolist(), counts=per_label)
