"""`raypad metrics`: exact rates from scores that you already have, in files or in memory."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import pyarrow as pa

from raypad._datasets import tables
from raypad._datasets.tables import Source
from raypad._pipeline.evaluation import Evaluation, publish, run_record
from raypad._pipeline.gates.builtin import failure_gates
from raypad._reduction import compare
from raypad._reduction.label_join import LabelJoin, open_labels
from raypad._reduction.reduce import Extras, FixedThreshold, Reduction
from raypad._reduction.request import Request, request_from
from raypad._reduction.scores import Scores, parts_of
from raypad._reduction.transforms import apply_transforms
from raypad._reporting.figures import format_of
from raypad._reporting.leaderboard import entries_of, leaderboards_of
from raypad._reporting.tracking import tracker_for
from raypad._runtime import files
from raypad._runtime.cluster import Cluster
from raypad._runtime.console import say
from raypad._runtime.names import named, per_model, require_models, split_name
from raypad._runtime.options import Higher, Location, Many, RateOptions, RunOptions, Share, option, validated
from raypad._runtime.workers import Workers
from raypad._store.layout import open_store
from raypad._store.runs import StoredRun, new_run_name
from raypad.errors import InputError
from raypad.results import Result, Run

__all__ = ["MetricsConfig", "metrics", "rates"]


class MetricsConfig(RunOptions):
    """Compute error rates from score files."""

    scores: Many[Location] = option(..., "[NAME=]SCORES", "A model's CSV, Excel, Parquet or Arrow file, or a prefix.")
    higher: Many[str] = option((), "[NAME=]attack|bona_fide", "What a higher score means, else attack.")
    dev: Many[Location] = option((), "[NAME=]SCORES", "Choose thresholds on these scores, and carry them over.")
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
    require_models(config.baseline, list(locations), "--baseline")
    if config.plot:
        format_of(config.plot)  # Refuses an unknown format before any work is done.
    request = request_from(config, list(locations))
    tracker = tracker_for(config, files.output(config.out)) if config.out else None
    inputs = _open_inputs(config, locations)
    store = open_store(config.out) if config.out else None
    run_name = new_run_name()
    if tracker:
        tracker.prepare()

    extras = Extras(figures=bool(store or config.plot), rows_to=f"{store.run(run_name)}/rows" if store else None)
    with Cluster.from_options(config) as cluster:
        workers = cluster.workers(config.engine, inputs.largest.rows, len(inputs.largest.pieces))
        carried = _development_thresholds(inputs, compare.for_development(request, config.dev_where), workers)
        compared = _labelled_scores(inputs, request, workers)
        reductions = compare.reduce_models(compared, request, workers, extras, carried)

    evaluation = _rank_and_check(run_name, reductions, config)
    try:
        return publish(evaluation, config, store, tracker)
    finally:
        # After the results, so that a fault in the figure cannot lose them, and also when MLflow is down.
        if config.plot:
            _plot(evaluation, config, config.plot)


def rates(scores: Any, labels: Any = None, *, higher: Higher = "attack", **options: Any) -> Result:
    """The rates of an array of `scores` with its `labels`, or of a table with columns `score` and `label`.

    A table is a DataFrame, an Arrow table or a dict of columns. `options` are those of `raypad metrics` that
    say what to compute: by, where, group, ap, bpcer, threshold, on_failure, convention, bootstrap, seed,
    column and label_map.
    """
    rate_options = validated(RateOptions, options, "the arguments of rates()")
    request = request_from(rate_options, ["model"])
    columns = scores if labels is None else {"score": scores, "label": labels}
    table = _as_arrow(columns, rate_options._renames(), request)
    return compare.of_table(table, _parse_direction(higher), request)


@dataclass(frozen=True, kw_only=True)
class _Inputs:
    """The tables that the options name, looked at but not yet read. The mappings are by model."""

    dataset: str
    higher: Mapping[str, Higher]
    scores: Mapping[str, Source]
    development_scores: Mapping[str, Source]
    labels: Source | None
    development_labels: Source | None

    @property
    def largest(self) -> Source:
        return max([*self.scores.values(), *self.development_scores.values()], key=lambda source: source.rows)


def _open_inputs(config: MetricsConfig, locations: Mapping[str, str]) -> _Inputs:
    models = list(locations)

    def open_each(uris: Mapping[str, str]) -> dict[str, Source]:
        return {model: tables.open_source(uri, config._reading()) for model, uri in uris.items()}

    return _Inputs(
        higher=_directions(config, models),
        labels=open_labels(config.labels, config._labels_reading()),
        development_labels=open_labels(config.dev_labels, config._labels_reading()),
        scores=open_each(locations),
        development_scores=open_each(_development_locations(config, models)),
        dataset=_dataset_name(config),
    )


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


def _development_locations(config: MetricsConfig, models: list[str]) -> dict[str, str]:
    """A threshold only means something on the scale of the model that gave it, so no two models share a file."""
    locations = per_model(config.dev, models, "--dev")
    has_unnamed_file = any(name is None for name, _ in map(split_name, config.dev))
    has_several_files = any(len(uris) > 1 for uris in locations.values())
    if has_several_files or (has_unnamed_file and len(models) > 1):
        raise InputError(f"Give each model one development file, by name: --dev {models[0]}=SCORES.")
    return {model: uris[0] for model, uris in locations.items() if uris}


def _development_thresholds(
    inputs: _Inputs, request: Request, workers: Workers
) -> dict[str, dict[str, FixedThreshold]]:
    """By model. Without `--dev-labels`, the development set borrows the table of `--labels`."""
    labels = inputs.development_labels or inputs.labels
    thresholds = {}
    for model, source in inputs.development_scores.items():
        file_name = source.location.rpartition("/")[2]
        scores = _read_scores(source, request, workers, model=model, dataset=file_name, higher=inputs.higher[model])
        joins = _label_joins(source, labels, request, are_borrowed=inputs.development_labels is None)
        thresholds[model] = compare.carry(apply_transforms(scores, joins, workers), request, workers)
    return thresholds


def _labelled_scores(inputs: _Inputs, request: Request, workers: Workers) -> list[Scores]:
    compared = []
    for model, source in inputs.scores.items():
        scores = _read_scores(
            source, request, workers, model=model, dataset=inputs.dataset, higher=inputs.higher[model]
        )
        joins = _label_joins(source, inputs.labels, request, are_borrowed=False)
        # A join deals with repeated filenames itself.
        scores = replace(scores, check_repeats=not joins)
        compared.append(apply_transforms(scores, joins, workers))
    return compared


def _read_scores(
    source: Source, request: Request, workers: Workers, *, model: str, dataset: str, higher: Higher
) -> Scores:
    source.require("score")
    columns = [name for name in request.wanted if name in source.columns]
    return Scores(
        model=model,
        dataset=dataset,
        higher=higher,
        parts=parts_of(source.pieces, columns, workers),
        columns=columns,
        rows=source.rows,
        provenance={"scores": source.location, "scores_fingerprint": source.fingerprint},
    )


def _label_joins(source: Source, labels: Source | None, request: Request, *, are_borrowed: bool) -> list[LabelJoin]:
    """The join that gives these scores their labels, or none if they carry their own.

    Borrowed labels were given for another set, and may or may not name these images too.
    """
    label_columns = labels.columns if labels else []
    request.require([*source.columns, *label_columns], source.location)
    has_own_labels = "label" in source.columns
    if labels is None or (are_borrowed and "filename" not in source.columns):
        if not has_own_labels:
            raise InputError(
                f"{source.location} has no column 'label'; it has {', '.join(map(repr, source.columns))}. "
                "Give --labels TABLE, or say which column holds the truth with --column label=COLUMN."
            )
        return []

    source.require("filename")
    if not has_own_labels:
        labels.require("label")
    is_complete = "label" in label_columns and not are_borrowed
    return [LabelJoin(labels=labels, wanted=request.wanted, complete=is_complete, shared=are_borrowed)]


def _rank_and_check(run_name: str, reductions: list[Reduction], config: MetricsConfig) -> Evaluation:
    ranked = compare.leaderboard(reductions, config.baseline)
    return Evaluation(
        run=run_name,
        reductions=ranked,
        comparisons=list(compare.comparisons(ranked)),
        gates=failure_gates([reduction.result for reduction in ranked], config.max_failures),
    )


def _plot(evaluation: Evaluation, config: MetricsConfig, file: str) -> None:
    from raypad._reporting.exports import det_figure

    details = [reduction.detail for reduction in evaluation.reductions]
    stored_run = StoredRun(run_record(evaluation, config), details, None)
    figure = det_figure(leaderboards_of(entries_of([stored_run])), config.axes, format_of(file))
    files.write(files.output(file), figure)
    say(f"The DET curves are in {files.redacted(file)}")


def _as_arrow(table: Any, renames: Mapping[str, str], request: Request) -> pa.Table:
    """The wanted columns of a DataFrame, an Arrow table or a dict, under raypad's names."""
    if hasattr(table, "keys"):
        written_names = list(table.keys())
    elif hasattr(table, "column_names"):
        written_names = table.column_names
    else:
        raise InputError("rates() needs labels beside an array of scores, or else a table with both.")
    positions = tables.name_columns([str(name) for name in written_names], renames, "The table")
    tables.require_columns(("score", "label"), positions, "The table")
    request.require(positions, "the table")

    columns = {}
    for name, position in positions.items():
        if name in request.wanted:
            column = table[written_names[position]]
            is_torch_tensor = hasattr(column, "detach")
            columns[name] = column.tolist() if is_torch_tensor else column
    try:
        arrow_table = pa.table(columns)
    except (pa.ArrowException, TypeError) as error:
        raise InputError(f"The columns must be flat, of equal length and of one type each ({error}).") from None
    return tables.typed(arrow_table, "the table")
