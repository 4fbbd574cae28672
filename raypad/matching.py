"""`raypad matching`: verification, identification and the zoo, from comparison scores in files or in memory."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from raypad._datasets import tables
from raypad._matching import comparisons, outputs, plots
from raypad._matching.development import Development, develop
from raypad._matching.evaluation import evaluate_matcher
from raypad._matching.in_memory import GivenScores
from raypad._matching.options import MatchOptions
from raypad._matching.score_files import ScoreFiles
from raypad._matching.side_tables import SideTables
from raypad._pipeline.publishing import publish_run, recorded_config, timestamp
from raypad._reduction import compare
from raypad._reduction.request import Request, request_from
from raypad._reporting import figures
from raypad._reporting.tracking import tracker_for
from raypad._runtime import files
from raypad._runtime.cluster import Cluster
from raypad._runtime.development import development_locations, in_development_set
from raypad._runtime.names import named
from raypad._runtime.options import Location, Many, Pair, RateOptions, RecordOptions, SliceOptions, option, validated
from raypad._runtime.workers import InProcess
from raypad._store.fingerprints import versions
from raypad._store.layout import open_store
from raypad._store.runs import new_run_name
from raypad.errors import InputError, RaypadWarning
from raypad.matching_results import MatchingResult, MatchingRun

__all__ = ["MatchingConfig", "matching", "rates"]

# Two plain lists have no name to give their matcher.
_MODEL_OF_LISTS = "matcher"


class MatchingConfig(RecordOptions, MatchOptions):
    """Evaluate a face matcher by ISO/IEC 19795-1. A match is score >= threshold."""

    scores: Many[Location] = option(
        (), "[NAME=]SCORES", "A matcher's table: score, with probe_subject and reference_subject or with label."
    )
    genuine: Location | None = option(None, "FILE", "In place of a table: genuine scores, one to a line.")
    impostor: Location | None = option(None, "FILE", "With it: impostor scores.")
    dev: Many[Location] = option((), "[NAME=]SCORES", "Choose thresholds on this table, and carry them over.")
    dev_genuine: Location | None = option(None, "FILE", "In place of that table: its genuine scores.")
    dev_impostor: Location | None = option(None, "FILE", "With it: its impostor scores.")
    dev_where: Many[Pair] = option((), "COLUMN[!]=VALUE", "Keep only these rows of the development set.")
    plot: Location | None = option(None, "FILE", "Draw the DET curves to this .pdf, .svg or .png.")
    axes: Literal["normal", "log"] = option("normal", "", "Of --plot: normal-deviate or logarithmic.")
    out: Location | None = option(None, "STORE", "Keep the run here, with its report, and track it.")
    name: str = option("comparisons", "TEXT", "What to call the dataset.")


def matching(config: MatchingConfig) -> MatchingRun:
    """Evaluate each matcher. Without `out`, nothing is stored or tracked."""
    if config.plot:
        figures.format_of(config.plot)  # Refuses an unknown format before any work is done.
    test_files = _open_test_files(config)
    dev_files = _open_development_files(config, list(test_files))
    request = _request_for(config, models=list(test_files))
    dev_request = compare.for_development(request, config.dev_where)
    sources = [source for one in (*test_files.values(), *dev_files.values()) for source in one.sources]
    side_tables = SideTables.open(config)
    roles = [*comparisons.columns_read(request), *dev_request.where, *side_tables.roles]
    tables.name_unused_options(config, [*sources, *side_tables.sources], roles=roles)
    fte = side_tables.failure_to_enrol()
    pad = side_tables.pad_decisions(config)
    tracker = tracker_for(config, files.output(config.out)) if config.out else None
    store = open_store(config.out) if config.out else None
    if tracker:
        tracker.prepare()

    evaluations = []
    with Cluster.from_options(config) as cluster:
        largest = max(sources, key=lambda source: source.rows)
        workers = cluster.workers(config.engine, largest.rows, len(largest.pieces))
        for model, its_files in test_files.items():
            development = Development()
            if model in dev_files:
                dev_rows = dev_files[model].read(model, config.name, dev_request, workers)
                development = develop(dev_rows, dev_files[model].labelling, config, dev_request, workers)
            rows = its_files.read(model, config.name, request, workers)
            evaluation = evaluate_matcher(
                rows,
                its_files.labelling,
                config,
                request=request,
                development=development,
                fte=fte,
                pad=pad,
                workers=workers,
            )
            evaluations.append(evaluation)

    run = MatchingRun(
        run=new_run_name(),
        results=[evaluation.result for evaluation in evaluations],
        created=timestamp(),
        versions=versions(),
        config=recorded_config(config),
    )
    try:
        if store:
            publish_run(
                run,
                store,
                tracker,
                private_files=outputs.private_files(evaluations),
                reports={"report.html": partial(outputs.render_report, run, evaluations)},
                log=partial(outputs.log_results, run, evaluations),
            )
    finally:
        # After the results, so that a fault in the figure cannot lose them, and also when MLflow is down.
        if config.plot:
            figures.save([plots.det(evaluations, config.axes)], config.name, config.plot)
    return run


def rates(
    scores: Any = None,
    labels: Any = None,
    *,
    genuine: Any = None,
    impostor: Any = None,
    dev: Any = None,
    dev_labels: Any = None,
    dev_genuine: Any = None,
    dev_impostor: Any = None,
    **options: Any,
) -> MatchingResult:
    """The rates of one matcher: of a table, of `scores` with their `labels`, or of `genuine` and `impostor` scores.

    A table is a DataFrame, an Arrow table or a dict, with the columns of `raypad matching`. The arguments that start
    with `dev` are a development set in any of these forms, on which thresholds are chosen. `options` are those of
    `raypad matching` that say what to compute, such as higher, fmr, threshold, by, where, attempts and bootstrap.
    Each of the result's notes is also raised as a `RaypadWarning`.
    """
    match_options = validated(MatchOptions, options, "the arguments of rates()")
    request = _request_for(match_options, models=[_MODEL_OF_LISTS])
    workers = InProcess()
    test_set = GivenScores(scores, labels, genuine, impostor)
    rows, labelling = test_set.read(match_options, request)

    dev_set = GivenScores(dev, dev_labels, dev_genuine, dev_impostor)
    development = Development()
    if dev_set.is_given:
        with in_development_set():
            dev_request = compare.for_development(request, where=())
            development = develop(*dev_set.read(match_options, dev_request), match_options, dev_request, workers)

    side_tables = SideTables.open(match_options)
    unused: list[str] = []
    tables.name_unused_options(
        match_options,
        side_tables.sources,
        roles=[*comparisons.columns_read(request), *side_tables.roles],
        other_columns=[*test_set.columns, *dev_set.columns],
        warn=unused.append,
    )
    result = evaluate_matcher(
        rows,
        labelling,
        match_options,
        request=request,
        development=development,
        fte=side_tables.failure_to_enrol(),
        pad=side_tables.pad_decisions(match_options),
        workers=workers,
    ).result
    for warning in [*unused, *result.overall.notes]:
        warnings.warn(warning, RaypadWarning, stacklevel=2)
    return result


def _open_test_files(config: MatchingConfig) -> dict[str, ScoreFiles]:
    """By matcher."""
    if config.scores and not config.genuine and not config.impostor:
        locations = named(config.scores, are_files=True)
        return {model: ScoreFiles.of_table(location, config) for model, location in locations.items()}
    if config.genuine and config.impostor and not config.scores:
        return {_MODEL_OF_LISTS: ScoreFiles.of_lists(config.genuine, config.impostor, config)}
    raise InputError("Give either SCORES, or both --genuine FILE and --impostor FILE.")


def _open_development_files(config: MatchingConfig, models: list[str]) -> dict[str, ScoreFiles]:
    """By matcher, for those that have any."""
    if config.dev_where and not config.dev:
        raise InputError("--dev-where selects rows of a development table. Give that too, with --dev SCORES.")
    if not config.dev_genuine and not config.dev_impostor:
        locations = development_locations(config.dev, models)
        return {model: ScoreFiles.of_table(location, config) for model, location in locations.items()}
    if config.dev_genuine and config.dev_impostor and not config.dev and len(models) == 1:
        return {models[0]: ScoreFiles.of_lists(config.dev_genuine, config.dev_impostor, config)}
    raise InputError("Give either --dev SCORES or, for a single matcher, both --dev-genuine and --dev-impostor.")


def _request_for(options: MatchOptions, models: list[str]) -> Request:
    """What to ask of the reduce: the user's slices and thresholds, and each FMR as a limit on APCER."""
    # The comparisons reach the reduce with labels of raypad's own, to which `--label-map` does not apply.
    slice_options = options.model_dump(include=set(SliceOptions.model_fields) - {"label_map"})
    request = request_from(RateOptions(**slice_options), models)
    # Each limit once: an FMR of 1% is one that the reduce has already.
    aps = tuple(dict.fromkeys([*request.questions.aps, *options._ap_by_fmr().values()]))
    return replace(request, questions=replace(request.questions, aps=aps))
