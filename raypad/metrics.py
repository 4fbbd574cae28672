"""`raypad metrics`: exact rates from scores that you already have, in files or in memory."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from raypad._datasets import tables
from raypad._datasets.tables import Source
from raypad._datasets.tables.where import parse_conditions
from raypad._pipeline.evaluation import Evaluation, publish, run_record
from raypad._pipeline.gates.builtin import failure_gates
from raypad._reduction import compare
from raypad._reduction.combining import Development, combine, develop
from raypad._reduction.given_sets import GivenSet
from raypad._reduction.label_join import LabelJoin, open_labels, require_filenames
from raypad._reduction.model_columns import renames_for, without_models
from raypad._reduction.probabilities import ClassProbabilities
from raypad._reduction.reduce import Extras, Reduction
from raypad._reduction.request import Request, request_from
from raypad._reduction.scores import Scores, parts_of
from raypad._reduction.transforms import apply_transforms
from raypad._reporting import notes
from raypad._reporting.figures import format_of
from raypad._reporting.leaderboard import entries_of, leaderboards_of
from raypad._reporting.tracking import tracker_for
from raypad._runtime import files
from raypad._runtime.cluster import Cluster
from raypad._runtime.development import development_locations, in_development_set
from raypad._runtime.names import named, per_model, require_models
from raypad._runtime.options import Higher, Location, Many, RateOptions, RunOptions, Share, option, pairs, validated
from raypad._runtime.workers import Workers
from raypad._store.layout import open_store
from raypad._store.runs import StoredRun, new_run_name
from raypad.errors import InputError, RaypadWarning
from raypad.results import Result, Run

__all__ = ["MetricsConfig", "metrics", "rates"]


class _ScoreOptions(RateOptions):
    """What to compute from scores that the user brings."""

    probability: Many[str] = option((), "[LABEL=]COLUMN", "In place of a score, the probability of each class.")

    def _probabilities(self) -> ClassProbabilities | None:
        return ClassProbabilities.parse(self.probability, dict(pairs(self.label_map))) if self.probability else None


class MetricsConfig(RunOptions, _ScoreOptions):
    """Compute error rates from score files."""

    scores: Many[Location] = option(..., "[NAME=]SCORES", "A model's CSV, Excel, Parquet or Arrow file, or a prefix.")
    higher: Many[str] = option((), "[NAME=]attack|bona_fide", "What a higher score means, else attack.")
    dev: Many[Location] = option((), "[NAME=]SCORES", "Choose thresholds on these scores, and carry them over.")
    join: Literal["filename", "stem", "row"] = option(  # type: ignore[assignment]
        "filename", "", "Match --labels by filename, without folder and extension, or row by row."
    )
    plot: Location | None = option(None, "FILE", "Draw the DET curves to this .pdf, .svg or .png.")
    axes: Literal["normal", "log"] = option("normal", "", "Of --plot: normal-deviate or logarithmic.")
    out: Location | None = option(None, "STORE", "Keep the run here, with its report, and track it.")
    name: str | None = option(None, "TEXT", "What to call the dataset, else the stem of --labels.")
    max_failures: Share | None = option(None, "RATE", "Exit 3 if a larger share of the images has no score.")


def metrics(config: MetricsConfig) -> Run:
    """Compute, rank and compare the rates of each file of scores. Without `out`, nothing is stored or tracked."""
    locations = named(config.scores, are_files=True)
    if not locations:
        raise InputError("Give at least one file of scores.")
    request = request_from(config, list(locations))
    require_models(config.baseline, [*locations, *request.fused_models], "--baseline")
    if config.plot:
        format_of(config.plot)  # Refuses an unknown format before any work is done.
    tracker = tracker_for(config, files.output(config.out)) if config.out else None
    inputs = _open_inputs(config, locations, request)
    store = open_store(config.out) if config.out else None
    run_name = new_run_name()
    if tracker:
        tracker.prepare()

    extras = Extras(figures=bool(store or config.plot), rows_to=f"{store.run(run_name)}/rows" if store else None)
    with Cluster.from_options(config) as cluster:
        workers = cluster.workers(config.engine, inputs.largest.rows, len(inputs.largest.pieces))
        development = _develop(inputs, compare.for_development(request, config.dev_where), workers)
        compared = combine(_labelled_scores(inputs, request, workers), request, development, workers)
        reductions = compare.reduce_models(compared, request, workers, extras, development.thresholds)

    evaluation = _rank_and_check(run_name, reductions, config)
    try:
        return publish(evaluation, config, store, tracker)
    finally:
        # After the results, so that a fault in the figure cannot lose them, and also when MLflow is down.
        if config.plot:
            _plot(evaluation, config, config.plot)


def rates(
    scores: Any,
    labels: Any = None,
    *,
    higher: Higher = "attack",
    dev: Any = None,
    dev_labels: Any = None,
    **options: Any,
) -> Result:
    """The rates of an array of `scores` with its `labels`, or of a table with columns `score` and `label`.

    A table is a DataFrame, an Arrow table or a dict of columns. `dev` and `dev_labels` are a development set in either
    form, on which thresholds are chosen. `options` are those of `raypad metrics` that say what to compute: by, where,
    group, species, per, ap, bpcer, threshold, on_failure, convention, bootstrap, seed, column, label_map and
    probability. The last names the columns of an array of class probabilities, in order.
    Each of the result's notes is also raised as a `RaypadWarning`.
    """
    rate_options = validated(_ScoreOptions, options, "the arguments of rates()")
    direction = _parse_direction(higher)
    request = request_from(rate_options, ["model"])
    test_set = GivenSet.of(scores, labels, rate_options, rate_options.probability, request)
    columns = test_set.written_columns

    carried = {}
    if dev is not None or dev_labels is not None:
        if dev is None:
            raise InputError("dev_labels are the labels of a development set. Give its scores too, as dev.")
        with in_development_set():
            dev_request = compare.for_development(request, where=())
            dev_set = GivenSet.of(dev, dev_labels, rate_options, rate_options.probability, dev_request)
            carried = dev_set.thresholds(direction, dev_request)
        columns = [*columns, *dev_set.written_columns]

    unused: list[str] = []
    tables.name_unused_options(rate_options, [], roles=test_set.roles, other_columns=columns, warn=unused.append)
    result = compare.of_table(test_set.rows, direction, request, test_set.transforms, carried)
    for warning in [*unused, *notes.warnings_of([result])]:
        warnings.warn(warning, RaypadWarning, stacklevel=2)
    return result


@dataclass(frozen=True, kw_only=True)
class _Inputs:
    """The tables that the options name, looked at but not yet read. The mappings are by model."""

    dataset: str
    higher: Mapping[str, Higher]
    scores: Mapping[str, Source]
    development_scores: Mapping[str, Source]
    labels: Source | None
    development_labels: Source | None
    probabilities: ClassProbabilities | None

    @property
    def largest(self) -> Source:
        return max([*self.scores.values(), *self.development_scores.values()], key=lambda source: source.rows)


def _open_inputs(config: MetricsConfig, locations: Mapping[str, str], request: Request) -> _Inputs:
    models = list(locations)
    higher = _directions(config, models)
    probabilities = config._probabilities()
    scores = _open_scores(config, locations, models, probabilities)
    development_scores = _open_scores(config, development_locations(config.dev, models), models, probabilities)
    labels_reading = without_models(config._labels_reading())
    labels = open_labels(config.labels, labels_reading, config.join)
    development_labels = open_labels(config.dev_labels, labels_reading, config.join)
    sources = [*scores.values(), *development_scores.values(), labels, development_labels]
    development_columns = parse_conditions(config.dev_where)
    tables.name_unused_options(config, sources, roles=[*request.wanted, *development_columns])
    return _Inputs(
        dataset=_dataset_name(config),
        higher=higher,
        scores=scores,
        development_scores=development_scores,
        labels=labels,
        development_labels=development_labels,
        probabilities=probabilities,
    )


def _open_scores(
    config: MetricsConfig, uris: Mapping[str, str], models: list[str], probabilities: ClassProbabilities | None
) -> dict[str, Source]:
    """Beside a model that gives class probabilities, another may give plain scores."""
    sources = {}
    for model, uri in uris.items():
        reading = replace(config._reading(), renames=renames_for(model, models, config.column))
        sources[model] = tables.open_source(uri, reading)
    is_in_any_file = probabilities and any(probabilities.are_in(source.columns) for source in sources.values())
    for source in sources.values():
        if probabilities and (probabilities.are_in(source.columns) or not is_in_any_file):
            source.require(*probabilities.columns)
        else:
            source.require("score")
    return sources


def _dataset_name(config: MetricsConfig) -> str:
    if config.name:
        return config.name
    if config.labels:
        (stem,) = named([config.labels], are_files=True)
        return stem
    return "scores"


def _parse_direction(text: str) -> Higher:
    direction = text.strip().lower()
    if direction == "attack":
        return "attack"
    if direction in ("bona_fide", "bonafide"):
        return "bona_fide"
    raise InputError(f"--higher cannot be {text!r}. It is attack or bona_fide.")


def _directions(config: MetricsConfig, models: list[str]) -> dict[str, Higher]:
    directions: dict[str, Higher] = {}
    for model, texts in per_model(config.higher, models, "--higher").items():
        stated = {_parse_direction(text) for text in texts}
        if len(stated) > 1:
            raise InputError(f"--higher gives both directions for {model}. Name each model's, as NAME=bona_fide.")
        directions[model] = stated.pop() if stated else "attack"
    return directions


def _develop(inputs: _Inputs, request: Request, workers: Workers) -> Development:
    """Without `--dev-labels`, the development set borrows the table of `--labels`."""
    labels = inputs.development_labels or inputs.labels
    all_scores = []
    for model, source in inputs.development_scores.items():
        file_name = source.location.rpartition("/")[2]
        scores = _read_scores(source, inputs, request, workers, model=model, dataset=file_name)
        joins = _label_joins(source, labels, request, are_borrowed=inputs.development_labels is None)
        all_scores.append(apply_transforms(scores, joins, workers))
    return develop(all_scores, request, workers)


def _labelled_scores(inputs: _Inputs, request: Request, workers: Workers) -> list[Scores]:
    compared = []
    for model, source in inputs.scores.items():
        scores = _read_scores(source, inputs, request, workers, model=model, dataset=inputs.dataset)
        joins = _label_joins(source, inputs.labels, request, are_borrowed=False)
        # A join deals with repeated filenames itself.
        scores = replace(scores, check_repeats=not joins)
        compared.append(apply_transforms(scores, joins, workers))
    return compared


def _read_scores(
    source: Source, inputs: _Inputs, request: Request, workers: Workers, *, model: str, dataset: str
) -> Scores:
    probability_columns = inputs.probabilities.columns if inputs.probabilities else []
    columns = [name for name in dict.fromkeys([*request.wanted, *probability_columns]) if name in source.columns]
    scores = Scores(
        model=model,
        dataset=dataset,
        higher=inputs.higher[model],
        parts=parts_of(source.pieces, columns, workers),
        columns=columns,
        rows=source.rows,
        provenance={"scores": source.location, "scores_fingerprint": source.fingerprint},
    )
    if inputs.probabilities and inputs.probabilities.are_in(columns):
        return inputs.probabilities.apply(scores, workers)
    return scores


def _label_joins(source: Source, labels: Source | None, request: Request, *, are_borrowed: bool) -> list[LabelJoin]:
    """The join that gives these scores their labels, or none if they carry their own.

    Borrowed labels were given for another set, and may or may not name these images too.
    """
    label_columns = labels.columns if labels else []
    request.require([*source.columns, *label_columns], source.location)
    has_own_labels = "label" in source.columns
    can_borrow = "filename" in source.columns and request.join != "row"
    if labels is None or (are_borrowed and not can_borrow):
        if not has_own_labels:
            raise InputError(
                f"{source.location} has no column 'label'; it has {', '.join(map(repr, source.columns))}. "
                "Give --labels TABLE, or say which column holds the truth with --column label=COLUMN. "
                f"{source.pieces[0].advice}".strip()
            )
        return []

    if request.join != "row":
        require_filenames(source)
    if not has_own_labels:
        labels.require("label")
    is_complete = "label" in label_columns and not are_borrowed
    return [LabelJoin.of(labels, request, complete=is_complete, shared=are_borrowed)]


def _rank_and_check(run_name: str, reductions: list[Reduction], config: MetricsConfig) -> Evaluation:
    ranked = compare.leaderboard(reductions, config.baseline)
    return Evaluation(
        run=run_name,
        reductions=ranked,
        comparisons=list(compare.comparisons(ranked)),
        gates=failure_gates([reduction.result for reduction in ranked], config.max_failures),
    )


def _plot(evaluation: Evaluation, config: MetricsConfig, file: str) -> None:
    from raypad._reporting.exports import save_det_figure

    details = [reduction.detail for reduction in evaluation.reductions]
    stored_run = StoredRun(run_record(evaluation, config), details, None)
    save_det_figure(leaderboards_of(entries_of([stored_run])), config.axes, file)
