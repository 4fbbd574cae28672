"""The whole reduce for one model on one dataset: prepare, merge, locate, resample, describe."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from raypad._datasets.tables.where import Condition
from raypad._metrics.bootstrap import Replicates
from raypad._metrics.detail import Detail
from raypad._metrics.differentials import differential
from raypad._metrics.keys import GROUPS, OVERALL, OWN_DECISIONS, SliceKey, ThresholdKey
from raypad._metrics.thresholds import cut_for, describe_threshold
from raypad._reduction import diagnostics, label_notes, resample, score_notes
from raypad._reduction.cell_labels import read_labels
from raypad._reduction.curves import LocatedCurve, bin_edges, locate_curves
from raypad._reduction.describe import DescribedSlice, Evidence, describe_slices
from raypad._reduction.explaining import Explainer
from raypad._reduction.histogram import score_histogram
from raypad._reduction.merge import Merged, choose_splitters
from raypad._reduction.prepare import Tally
from raypad._reduction.reading import PreparedScores, prepare_parts
from raypad._reduction.request import Request
from raypad._reduction.resample import GroupSampler, ImageSampler, Sampler
from raypad._reduction.rows import Cell, RowSelection, no_rows
from raypad._reduction.scores import Scores
from raypad._reduction.slices import SliceCells, View, cut_slices
from raypad._runtime.failures import FailureKind
from raypad._runtime.workers import Workers
from raypad.results import Differential, Images, Result, Slice, Threshold, _Curves

_T = TypeVar("_T")


class FixedThreshold(NamedTuple):
    """A threshold on the user's scale, which may be infinite, and where it came from."""

    value: float
    source: str


@dataclass(frozen=True)
class Extras:
    """What to make beside the rates: data for figures, and a copy of the rows under the prefix `rows_to`.

    `explain` looks for a detector's weak spots, and with `figures` adds a ladder of thresholds and example images.
    """

    figures: bool = False
    explain: bool = False
    rows_to: str | None = None


@dataclass(frozen=True)
class Reduction:
    """A result, with what its run's other files and the comparisons with other models need."""

    result: Result
    detail: Detail
    operating: Mapping[str, float]  # the threshold of each overall pooled rate
    replicates: Replicates  # of the overall pooled rates
    failures: pa.Table | None = None
    unmatched: pa.Table | None = None
    unmatched_conditions: Sequence[Condition] = ()


def reduce_scores(
    scores: Scores,
    request: Request,
    workers: Workers,
    *,
    extras: Extras,
    carried: Mapping[str, FixedThreshold],
    excluded: pa.Array | None,
) -> Reduction:
    """`carried` thresholds were chosen elsewhere. `excluded` is that of `RowSelection`."""
    selection = row_selection(scores, request, excluded)
    with_examples = extras.figures and extras.explain
    prepared = prepare_parts(scores, selection, workers, with_examples=with_examples, rows_to=extras.rows_to)
    tally = prepared.tally
    if not tally.total:
        raise no_rows(selection.place, request.where)
    _refuse_doubtful_joined_labels(scores, tally, request)
    cells = sorted(tally.total)
    slices = cut_slices(cells, request, totals=tally.total, kept=tally.kept)
    merged = _merge(prepared, cells, slices.values(), workers)

    curves = _locate(merged, slices, request, extras)
    overall_view = slices[OVERALL].pooled_view
    overall_curve = curves[overall_view] if overall_view else None
    operating = overall_curve.thresholds(scores.higher) if overall_curve else {}
    fixed = _fixed_thresholds(given=request.thresholds.get(scores.model, ()), carried=carried, operating=operating)
    thresholds, accepted = _apply_thresholds(fixed, merged, cells, tally, scores.higher)

    sampler: Sampler | None = None
    if overall_curve and _is_grouped(request, tally):
        overall_curves = [overall_curve, *(curves[view] for view in slices[OVERALL].species_views.values())]
        sampler = GroupSampler(
            scores.parts,
            selection,
            cells,
            workers,
            thresholds=bin_edges(overall_curve, curves.values()),
            overall_thresholds=bin_edges(overall_curve, overall_curves),
        )
    elif overall_curve and request.bootstrap:
        sampler = ImageSampler(scores.parts, selection, cells, workers)

    evidence = Evidence(
        request=request,
        higher=scores.higher,
        merged=merged,
        curves=curves,
        total=[tally.total[cell] for cell in cells],
        failed=[tally.failed[cell] for cell in cells],
        kept=[tally.kept[cell] for cell in cells],
        accepted=accepted,
        sampler=sampler,
        has_subjects=tally.with_subject > 0,
    )
    described = describe_slices(slices, evidence)
    failures = pa.concat_tables(tally.failures).sort_by("filename") if tally.failures else None
    result = _result(prepared, evidence, described, thresholds, failures, overall_view)
    result._curves = _Curves({name: curves[view].curve for name, view in _views_by_species(slices[OVERALL]).items()})
    detail = _detail(tally, evidence, described, slices[OVERALL], extras)
    if extras.explain and not result.unranked:
        explainer = Explainer(prepared, selection, workers, cells=cells, slices=slices, evidence=evidence)
        result = explainer.with_weak_spots(result)
        if extras.figures:
            detail = explainer.with_ladder_and_examples(detail, result)
    return Reduction(
        result=result,
        detail=detail,
        operating=operating,
        replicates=described[OVERALL].replicates,
        failures=failures,
        unmatched=prepared.scores.unmatched,
        unmatched_conditions=label_notes.unmatched_conditions(tally, request),
    )


def not_started(
    model: str, dataset: str, *, images: int, reason: str, provenance: Mapping[str, str], request: Request
) -> Reduction:
    """The result of a model that could not be loaded, for which every image has failed."""
    result = Result(
        model=model,
        dataset=dataset,
        unranked="Did not start.",
        signature=diagnostics.signature("", provenance, request),
        higher="attack",
        notes=[f"Did not start. {reason}"],
        provenance=dict(provenance),
        images=Images(total=images, failed=images, reasons={FailureKind.DID_NOT_START.value: images}),
        overall=Slice(bona_fide=0, attacks=0, failed=images, notes=["Did not start."]),
    )
    return Reduction(result=result, detail=Detail(), operating={}, replicates={})


def row_selection(scores: Scores, request: Request, excluded: pa.Array | None) -> RowSelection:
    place = scores.place
    if "labels" in scores.provenance:
        place += f" with {scores.provenance['labels']}"
    return RowSelection(
        by=request.by,
        where=request.where if scores.found is None else {},
        label_map=request.label_map,
        higher=scores.higher,
        excluded=excluded,
        place=place,
        species=request.species,
        ingested=scores.ingested,
    )


def _refuse_doubtful_joined_labels(scores: Scores, tally: Tally, request: Request) -> None:
    """A dataset's own labels only get a warning, but those of `--labels` can be corrected."""
    joined = [written.text for written in tally.labels if written.text in scores.joined_labels]
    if joined:
        read_labels(joined, request.label_map, scores.provenance["labels"], ingested=False)


def _merge(prepared: PreparedScores, cells: Sequence[Cell], slices: Collection[SliceCells], workers: Workers) -> Merged:
    species_views: list[View] = []
    for slice_cells in slices:
        species_views += slice_cells.species_views.values()
    return Merged(
        prepared.runs,
        cells=cells,
        splitters=choose_splitters(np.concatenate(prepared.tally.samples), prepared.tally.distinct),
        views=list(dict.fromkeys(species_views)),
        workers=workers,
    )


def _is_grouped(request: Request, tally: Tally) -> bool:
    """Whether the bootstrap uses its method for large inputs."""
    return request.bootstrap > 0 and tally.kept.total() > resample.GROUPED_FROM_ROWS


def _locate(
    merged: Merged, slices: Mapping[SliceKey, SliceCells], request: Request, extras: Extras
) -> dict[View, LocatedCurve]:
    views = []
    for slice_cells in slices.values():
        if slice_cells.pooled_view:
            views += [slice_cells.pooled_view, *slice_cells.species_views.values()]

    # Every result carries the curves of all images. Their points are also the edges of the bootstrap's bins.
    plotted = set(views) if extras.figures else set(_views_by_species(slices[OVERALL]).values())
    return locate_curves(merged, list(dict.fromkeys(views)), request.questions, plotted)


def _views_by_species(cells: SliceCells) -> dict[str | None, View]:
    """That of all attacks comes under None."""
    if cells.pooled_view is None:
        return {}
    return {None: cells.pooled_view} | dict(cells.species_views)


def _fixed_thresholds(
    *, given: Sequence[float], carried: Mapping[str, FixedThreshold], operating: Mapping[str, float]
) -> dict[str, FixedThreshold]:
    """The thresholds that every slice is measured at. A carried one displaces an operating point of the same name."""
    fixed = {}
    for position, value in enumerate(given, start=1):
        fixed[str(ThresholdKey.given(position))] = FixedThreshold(value, "given")
    fixed.update(carried)
    for name, value in operating.items():
        fixed.setdefault(name, FixedThreshold(value, "this dataset, all images pooled"))
    return fixed


def _apply_thresholds(
    fixed: Mapping[str, FixedThreshold], merged: Merged, cells: Sequence[Cell], tally: Tally, higher: str
) -> tuple[dict[str, Threshold], dict[str, list[int]]]:
    """Each threshold as results hold it, and how many images of each cell it accepts."""
    thresholds = {name: describe_threshold(value, source) for name, (value, source) in fixed.items()}
    cuts = np.array([cut_for(threshold.value, higher) for threshold in fixed.values()])
    accepted = dict(zip(fixed, merged.below(cuts).tolist(), strict=True))
    if tally.has_own_decisions:
        thresholds[OWN_DECISIONS] = Threshold(value=None, source="the model's own decisions")
        accepted[OWN_DECISIONS] = [tally.own_accepted[cell] for cell in cells]
    return thresholds, accepted


def _result(
    prepared: PreparedScores,
    evidence: Evidence,
    described: Mapping[SliceKey, DescribedSlice],
    thresholds: dict[str, Threshold],
    failures: pa.Table | None,
    overall_view: View | None,
) -> Result:
    scores = prepared.scores
    tally = prepared.tally
    request = evidence.request
    unranked = diagnostics.why_unranked(tally)
    breakdowns = _by_breakdown({key: described[key].rates for key in described})
    resampling = None
    if evidence.sampler:
        resampling = diagnostics.resampling(request, tally, grouped=_is_grouped(request, tally))
    notes = [*scores.notes, *diagnostics.image_notes(scores, tally, failures, request)]
    notes += label_notes.label_notes(tally, request, breakdowns)
    if overall_view and not unranked:
        notes += score_notes.saturation_notes(evidence.merged, overall_view, tally.extremes, scores.higher)
    return Result(
        model=scores.model,
        dataset=scores.dataset,
        perturbation=scores.perturbation,
        unranked=unranked,
        signature=diagnostics.signature(scores.higher, scores.provenance, request),
        higher=scores.higher,
        notes=notes,
        labels=label_notes.label_readings(tally.labels),
        provenance=dict(scores.provenance),
        images=diagnostics.image_counts(scores, tally, request),
        clips=scores.clips,
        fusion=scores.fusion,
        execution=diagnostics.execution(scores, tally),
        resampling=resampling,
        thresholds=thresholds,
        overall=score_notes.with_warning(described[OVERALL].rates, unranked, scores),
        by=breakdowns,
        differentials={
            breakdown: _differentials(slices.values(), thresholds)
            for breakdown, slices in breakdowns.items()
            if breakdown != GROUPS  # Groups may overlap.
        },
    )


def _differentials(slices: Collection[Slice], thresholds: Collection[str]) -> dict[str, Differential]:
    differentials = {}
    for threshold in thresholds:
        if unevenness := differential([rates.at[threshold] for rates in slices]):
            differentials[threshold] = unevenness
    return differentials


def _detail(
    tally: Tally, evidence: Evidence, described: Mapping[SliceKey, DescribedSlice], overall: SliceCells, extras: Extras
) -> Detail:
    histogram = None
    if extras.figures and not diagnostics.why_unranked(tally):
        histogram = score_histogram(
            evidence.merged, overall, lowest=min(tally.extremes), highest=max(tally.extremes), higher=evidence.higher
        )
    return Detail(
        overall=described[OVERALL].detail,
        by=_by_breakdown({key: described[key].detail for key in described}),
        histogram=histogram,
    )


def _by_breakdown(by_slice: Mapping[SliceKey, _T]) -> dict[str, dict[str, _T]]:
    """By breakdown and then by value, without the slice of all images."""
    nested: defaultdict[str, dict[str, _T]] = defaultdict(dict)
    for key, item in by_slice.items():
        if key != OVERALL:
            breakdown, value = key
            nested[breakdown][value] = item
    return dict(nested)
