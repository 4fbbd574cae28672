"""`raypad matching`: verification, identification and the zoo, from comparison scores."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from raypad._datasets import tables
from raypad._matching import comparisons, outputs
from raypad._matching.enrolment import ENROLMENT_COLUMNS, failure_to_enrol
from raypad._matching.evaluation import evaluate_matcher
from raypad._matching.labelling import Labelling
from raypad._matching.options import MatchOptions
from raypad._matching.whole_system import read_pad_decisions
from raypad._pipeline.publishing import publish_run, recorded_config, timestamp
from raypad._reduction.request import Request, request_from
from raypad._reduction.scores import Scores
from raypad._reporting.tracking import tracker_for
from raypad._runtime import files
from raypad._runtime.cluster import Cluster
from raypad._runtime.names import named
from raypad._runtime.options import Location, Many, RateOptions, RecordOptions, SliceOptions, option
from raypad._runtime.workers import Workers
from raypad._store.fingerprints import versions
from raypad._store.layout import open_store
from raypad._store.runs import new_run_name
from raypad.errors import InputError
from raypad.matching_results import MatchingRun

__all__ = ["MatchingConfig", "matching"]

# Two plain lists have no name to give their matcher.
_MODEL_OF_LISTS = "matcher"


class MatchingConfig(RecordOptions, MatchOptions):
    """Evaluate a face matcher by ISO/IEC 19795-1. A match is score >= threshold."""

    scores: Many[Location] = option(
        (), "[NAME=]SCORES", "A matcher's table: score, with probe_subject and reference_subject or with label."
    )
    genuine: Location | None = option(None, "FILE", "In place of a table: genuine scores, one to a line.")
    impostor: Location | None = option(None, "FILE", "With it: impostor scores.")
    out: Location | None = option(None, "STORE", "Keep the run here, with its report, and track it.")
    name: str = option("comparisons", "TEXT", "What to call the dataset.")


def matching(config: MatchingConfig) -> MatchingRun:
    """Evaluate each matcher. Without `out`, nothing is stored or tracked."""
    _require_one_kind_of_input(config)
    reading = config._reading()
    locations = named(config.scores, are_files=True)
    score_tables = {model: tables.open_source(location, reading) for model, location in locations.items()}
    lists = [comparisons.open_list(location, reading) for location in (config.genuine, config.impostor) if location]
    request = _request_for(config, models=list(score_tables) or [_MODEL_OF_LISTS])
    labellings = {model: comparisons.labelling_of(source, config) for model, source in score_tables.items()}
    enrolment = tables.open_source(config.enrolment, config._labels_reading()) if config.enrolment else None
    cards = tables.open_source(config.pad, config._labels_reading()) if config.pad else None
    roles = [*comparisons.columns_read(request), *(ENROLMENT_COLUMNS if enrolment else ())]
    tables.name_unused_options(config, [*score_tables.values(), *lists, enrolment, cards], roles=roles)
    fte = failure_to_enrol(enrolment) if enrolment else None
    pad = read_pad_decisions(cards, config) if cards else None
    tracker = tracker_for(config, files.output(config.out)) if config.out else None
    store = open_store(config.out) if config.out else None
    if tracker:
        tracker.prepare()

    with Cluster.from_options(config) as cluster:
        largest = max([*score_tables.values(), *lists], key=lambda source: source.rows)
        workers = cluster.workers(config.engine, largest.rows, len(largest.pieces))
        matchers = _read_comparisons(config, score_tables, labellings, lists, request, workers)
        # `--where` was applied in reading, so that every part of the evaluation sees the same rows.
        request = replace(request, where={})
        evaluations = [
            evaluate_matcher(
                scores, labellings.get(scores.model), config, request=request, fte=fte, pad=pad, workers=workers
            )
            for scores in matchers
        ]

    run = MatchingRun(
        run=new_run_name(),
        results=[evaluation.result for evaluation in evaluations],
        created=timestamp(),
        versions=versions(),
        config=recorded_config(config),
    )
    if store:
        publish_run(
            run,
            store,
            tracker,
            private_files=outputs.private_files(evaluations),
            reports={"report.html": partial(outputs.render_report, run, evaluations)},
            log=partial(outputs.log_results, run),
        )
    return run


def _require_one_kind_of_input(config: MatchingConfig) -> None:
    only_tables = config.scores and not config.genuine and not config.impostor
    only_lists = config.genuine and config.impostor and not config.scores
    if not only_tables and not only_lists:
        raise InputError("Give either SCORES, or both --genuine FILE and --impostor FILE.")


def _request_for(config: MatchingConfig, models: list[str]) -> Request:
    """What to ask of the reduce: the user's slices and thresholds, and each FMR as a limit on APCER."""
    # The comparisons reach the reduce with labels of raypad's own, to which `--label-map` does not apply.
    slice_options = config.model_dump(include=set(SliceOptions.model_fields) - {"label_map"})
    request = request_from(RateOptions(**slice_options), models)
    # Each limit once: an FMR of 1% is one that the reduce has already.
    aps = tuple(dict.fromkeys([*request.questions.aps, *config._ap_by_fmr().values()]))
    return replace(request, questions=replace(request.questions, aps=aps))


def _read_comparisons(
    config: MatchingConfig,
    score_tables: Mapping[str, tables.Source],
    labellings: Mapping[str, Labelling],
    lists: Sequence[tables.Source],
    request: Request,
    workers: Workers,
) -> list[Scores]:
    """Each matcher's scores: those of the genuine and the impostor list, or else those of each table."""
    higher = config._higher_for_reduce()
    if lists:
        genuine, impostor = lists
        scores = comparisons.from_lists(
            genuine,
            impostor,
            model=_MODEL_OF_LISTS,
            dataset=config.name,
            higher=higher,
            request=request,
            workers=workers,
        )
        return [scores]
    return [
        comparisons.from_table(
            source, labellings[model], model=model, dataset=config.name, higher=higher, request=request, workers=workers
        )
        for model, source in score_tables.items()
    ]
