"""A model on perturbed images against the same model on the clean ones: gaps in its rates, and verdicts that flip."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from raypad._datasets.labels import BONA_FIDE
from raypad._metrics.keys import ThresholdKey, ThresholdKind, main_threshold
from raypad._metrics.ranking import paired_gap
from raypad._metrics.thresholds import cut_for, threshold_value
from raypad._reduction.compare import contender_of, reduce_models
from raypad._reduction.reduce import Extras, FixedThreshold, Reduction, row_selection
from raypad._reduction.request import Request
from raypad._reduction.rows import FAILED, Rows, RowSelection, select
from raypad._reduction.scores import Part, Scores, table_of
from raypad._runtime.workers import Workers
from raypad.results import Flips, Gap, Result, Robustness


@dataclass(frozen=True)
class CleanImages:
    """The models' scores and reductions, in one order, and by model the thresholds that were carried to them."""

    scores: Sequence[Scores]
    reductions: Sequence[Reduction]
    carried: Mapping[str, Mapping[str, FixedThreshold]]


def reduce_perturbed(
    perturbed: Sequence[Scores], clean: CleanImages, request: Request, workers: Workers, extras: Extras
) -> list[Reduction]:
    """The same models on one perturbation. Their parts have the same rows as the clean ones, in the same order."""
    carried = {}
    for reduction in clean.reductions:
        model = reduction.result.model
        carried[model] = {**clean.carried[model], **_clean_thresholds(reduction)}

    reductions = []
    for position, reduction in enumerate(reduce_models(perturbed, request, workers, extras, carried)):
        of_clean = clean.reductions[position]
        flips = _flips(perturbed[position], clean.scores[position], of_clean.result, request, workers)
        robustness = Robustness(gaps=_gaps(reduction, of_clean), flips=flips)
        reductions.append(replace(reduction, result=reduction.result.model_copy(update={"robustness": robustness})))
    return reductions


def _clean_thresholds(clean: Reduction) -> dict[str, FixedThreshold]:
    """The operating points of the clean images, as a deployed model would keep them."""
    source = "the clean images of this dataset, all pooled"
    return {str(ThresholdKey.clean(rate)): FixedThreshold(value, source) for rate, value in clean.operating.items()}


def _gaps(perturbed: Reduction, clean: Reduction) -> dict[str, Gap]:
    rates = perturbed.result.overall.pooled
    clean_rates = clean.result.overall.pooled
    if rates is None or clean_rates is None:
        return {}
    clean_values = clean_rates.values()
    gaps = {rate: Gap(difference=value - clean_values[rate]) for rate, value in rates.values().items()}
    for rate in perturbed.replicates.keys() & clean.replicates.keys():
        if paired := paired_gap(contender_of(perturbed), contender_of(clean), rate):
            gaps[rate] = Gap(difference=paired.difference, interval=paired.interval, significant=paired.significant)
    return gaps


def _flips(perturbed: Scores, clean: Scores, clean_result: Result, request: Request, workers: Workers) -> Flips | None:
    name = main_threshold(clean_result.thresholds)
    if name is None:
        return None
    cut = cut_for(threshold_value(clean_result, name), clean.higher)
    selection = row_selection(clean, request, excluded=None)
    handles = [
        workers.submit(_count_flips, *parts, selection, cut, request.exclude)
        for parts in zip(perturbed.parts, clean.parts, strict=True)
    ]
    counts = sum((workers.get(handle) for handle in handles), Counter[str]())
    if ThresholdKey.parse(name).kind is ThresholdKind.FITTED:
        name = str(ThresholdKey.clean(name))
    return Flips(
        threshold=name,
        images=counts["images"],
        flipped=counts["flipped"],
        attacks_now_accepted=counts["attacks_now_accepted"],
        bona_fide_now_rejected=counts["bona_fide_now_rejected"],
    )


def _count_flips(
    perturbed_part: Part, clean_part: Part, selection: RowSelection, cut: float, without_failures: bool
) -> Mapping[str, int]:
    perturbed = select(table_of(perturbed_part), selection)
    clean = select(table_of(clean_part), selection)
    is_counted = np.ones(len(clean.scores), np.bool_)
    if without_failures:
        is_counted = (perturbed.scores != FAILED) & (clean.scores != FAILED)
    is_accepted = perturbed.scores < cut
    has_flipped = is_counted & (is_accepted != (clean.scores < cut))
    is_bona_fide = _is_bona_fide(clean)
    return Counter(
        images=int(is_counted.sum()),
        flipped=int(has_flipped.sum()),
        attacks_now_accepted=int((has_flipped & is_accepted & ~is_bona_fide).sum()),
        bona_fide_now_rejected=int((has_flipped & ~is_accepted & is_bona_fide).sum()),
    )


def _is_bona_fide(rows: Rows) -> NDArray[np.bool_]:
    return np.array([cell.label == BONA_FIDE for cell in rows.cells], np.bool_)[rows.cell]
