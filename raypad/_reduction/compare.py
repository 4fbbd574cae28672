"""Several models on one dataset: thresholds carried from a development set, exclusion, ranks and paired gaps."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import pyarrow as pa

from raypad._datasets import tables
from raypad._metrics.keys import ThresholdKey
from raypad._metrics.ranking import Contender, paired_gap, rank_contenders
from raypad._reduction.label_join import failed_anywhere
from raypad._reduction.reduce import Extras, FixedThreshold, Reduction, reduce_scores
from raypad._reduction.request import Request, conditions, request_from
from raypad._reduction.scores import Scores
from raypad._runtime.options import Higher, RateOptions
from raypad._runtime.workers import InProcess, Workers
from raypad._store.runs import MOST_ROWS_COPIED, rows_name
from raypad.errors import InputError
from raypad.results import Comparison, Result


def for_development(request: Request, where: Sequence[str]) -> Request:
    return replace(request, breakdowns=(), groups={}, where=conditions(where), thresholds={}, bootstrap=0)


def carry(development: Scores, request: Request, workers: Workers) -> dict[str, FixedThreshold]:
    """The thresholds of the development set's pooled operating points."""
    excluded = pa.array([], pa.large_string()) if request.exclude else None
    found = reduce_scores(development, request, workers, Extras(), {}, excluded)
    if found.result.images.failed == found.result.images.total:  # The model's fault, which its own result will show.
        return {}
    if not found.operating:
        raise InputError(
            f"The development set {development.dataset} gives {development.model} no thresholds. "
            "It needs both bona fide images and attacks."
        )
    images = found.result.images
    source = f"development set {development.dataset} ({images.total:,} images, {images.failed:,} failed)"
    return {
        str(ThresholdKey.development(name)): FixedThreshold(value, source) for name, value in found.operating.items()
    }


def reduce_models(
    compared: Sequence[Scores],
    request: Request,
    workers: Workers,
    extras: Extras,
    carried: Mapping[str, Mapping[str, FixedThreshold]],
) -> list[Reduction]:
    excluded = None
    if request.exclude:
        excluded = failed_anywhere(compared, workers) if len(compared) > 1 else pa.array([], pa.large_string())
    reductions = []
    for scores in compared:
        copied = extras.rows_to and scores.rows <= MOST_ROWS_COPIED
        rows_to = f"{extras.rows_to}/{rows_name(scores.model, scores.dataset)}" if copied else None
        own = replace(extras, rows_to=rows_to)
        reductions.append(reduce_scores(scores, request, workers, own, carried.get(scores.model, {}), excluded))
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
        for placing in rank_contenders([_contender(entrant) for entrant in entrants]):
            ranked.append(_with_result(entrants[placing.position], rank=placing.rank))
    return ranked


def comparisons(reductions: Sequence[Reduction]) -> Iterator[Comparison]:
    """The paired gap in each overall pooled rate, between every two models that saw the same images."""
    contenders = [_contender(reduction) for reduction in reductions if reduction.replicates]
    for first, second in combinations(contenders, 2):
        for rate in first.replicates:
            if gap := paired_gap(first, second, rate):
                yield gap


def _with_result(reduction: Reduction, **fields: object) -> Reduction:
    return replace(reduction, result=reduction.result.model_copy(update=fields))


def _contender(reduction: Reduction) -> Contender:
    return Contender(
        result=reduction.result,
        rates=reduction.result.overall,
        replicates=reduction.replicates,
        subjects=reduction.detail.overall.subjects,
    )


def of_table(table: Any, higher: Higher = "attack", request: Request | None = None) -> Result:
    """Of rows in this process. With no `request`: the overall rates, without intervals."""
    table, request = pa.table(table), request or request_from(RateOptions(by=(), bootstrap=0), [])
    parts = [table.slice(start, tables.PART_ROWS) for start in range(0, len(table) or 1, tables.PART_ROWS)]
    given = Scores("model", "scores", higher, parts, table.column_names, len(table))
    return leaderboard(reduce_models([given], request, InProcess(), Extras(), {}), ())[0].result
