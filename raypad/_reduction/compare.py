"""Several models on one dataset: thresholds carried from a development set, exclusion, ranks and paired gaps."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import pyarrow as pa

from raypad._datasets.tables.where import parse_conditions
from raypad._metrics.keys import ThresholdKey
from raypad._metrics.ranking import Contender, paired_gap, rank_contenders
from raypad._reduction.exclusion import excluded_filenames
from raypad._reduction.in_memory import as_scores
from raypad._reduction.reduce import Extras, FixedThreshold, Reduction, reduce_scores
from raypad._reduction.request import Request, request_from
from raypad._reduction.scores import Scores
from raypad._reduction.transforms import ScoreTransform, apply_transforms
from raypad._runtime.console import say
from raypad._runtime.options import Higher, RateOptions
from raypad._runtime.workers import InProcess, Workers
from raypad._store.runs import MOST_ROWS_COPIED, rows_name
from raypad.errors import InputError
from raypad.results import Comparison, Result


def for_development(request: Request, where: Sequence[str]) -> Request:
    """The request for a development set, of which only the overall operating points are needed."""
    return replace(request, breakdowns=(), groups={}, where=parse_conditions(where), thresholds={}, bootstrap=0)


def carry(development: Scores, request: Request, workers: Workers) -> dict[str, FixedThreshold]:
    """The thresholds of the development set's pooled operating points."""
    excluded = excluded_filenames([development], request, workers)
    reduction = reduce_scores(development, request, workers, extras=Extras(), carried={}, excluded=excluded)
    for condition in reduction.unmatched_conditions:
        say(f"--dev-where '{condition}' names a value that no row of {development.dataset} has. Check its spelling.")
    images = reduction.result.images
    if images.failed == images.total:  # The model's fault, which its own result will show.
        return {}
    if not reduction.operating:
        raise InputError(
            f"The development set {development.dataset} gives {development.model} no thresholds. "
            "It needs both bona fide images and attacks."
        )
    unit = "clips" if development.clips else "images"
    source = f"development set {development.dataset} ({images.total:,} {unit}, {images.failed:,} failed)"
    thresholds = {}
    for rate, value in reduction.operating.items():
        thresholds[str(ThresholdKey.development(rate))] = FixedThreshold(value, source)
    return thresholds


def reduce_models(
    compared: Sequence[Scores],
    request: Request,
    workers: Workers,
    extras: Extras,
    carried: Mapping[str, Mapping[str, FixedThreshold]],
) -> list[Reduction]:
    """Reduce each model's scores on one dataset. `carried` holds thresholds by model."""
    excluded = excluded_filenames(compared, request, workers)
    reductions = []
    for scores in compared:
        rows_to = None
        if extras.rows_to and scores.rows <= MOST_ROWS_COPIED:
            rows_to = f"{extras.rows_to}/{rows_name(scores.model, scores.dataset, scores.perturbation)}"
        reduction = reduce_scores(
            scores,
            request,
            workers,
            extras=replace(extras, rows_to=rows_to, explain=not scores.perturbation),
            carried=carried.get(scores.model, {}),
            excluded=excluded,
        )
        reductions.append(reduction)
    return reductions


def leaderboard(reductions: Sequence[Reduction], baselines: Collection[str]) -> list[Reduction]:
    """The reductions with their ranks, dataset by dataset, each in the leaderboard's order."""
    ranked = []
    for dataset in dict.fromkeys(reduction.result.dataset for reduction in reductions):
        entrants = [
            _with_result(reduction, baseline=reduction.result.model in baselines)
            for reduction in reductions
            if reduction.result.dataset == dataset
        ]
        for placing in rank_contenders([contender_of(entrant) for entrant in entrants]):
            ranked.append(_with_result(entrants[placing.position], rank=placing.rank))
    return ranked


def comparisons(reductions: Sequence[Reduction]) -> Iterator[Comparison]:
    """The paired gap in each overall pooled rate, between every two models that saw the same images."""
    contenders = [contender_of(reduction) for reduction in reductions if reduction.replicates]
    for first, second in combinations(contenders, 2):
        for rate in first.replicates:
            if gap := paired_gap(first, second, rate):
                yield gap


def _with_result(reduction: Reduction, **fields: object) -> Reduction:
    return replace(reduction, result=reduction.result.model_copy(update=fields))


def contender_of(reduction: Reduction) -> Contender:
    return Contender(
        result=reduction.result,
        rates=reduction.result.overall,
        replicates=reduction.replicates,
        subjects=reduction.detail.overall.subjects,
    )


def of_table(
    table: Any,
    higher: Higher = "attack",
    request: Request | None = None,
    transforms: Sequence[ScoreTransform] = (),
    carried: Mapping[str, FixedThreshold] | None = None,
) -> Result:
    """The result of rows in this process. With no `request`: the overall rates, without intervals."""
    if request is None:
        request = request_from(RateOptions(by=(), bootstrap=0), models=[])
    scores = apply_transforms(as_scores(pa.table(table), higher), transforms, InProcess())
    reductions = reduce_models([scores], request, InProcess(), Extras(), carried={scores.model: carried or {}})
    (ranked,) = leaderboard(reductions, baselines=())
    return ranked.result
