"""`raypad metrics`: exact rates from scores that you already have, in files or in memory."""

from collections.abc import Mapping
from typing import Any, Literal, cast

import pyarrow as pa

from raypad._datasets import tables
from raypad._datasets.tables import Source
from raypad._pipeline.publishing import Findings, failure_gates, publish, record
from raypad._reduction import compare
from raypad._reduction.label_join import join_labels, note_repeats, open_labels
from raypad._reduction.reduce import Extras
from raypad._reduction.request import Request, request_from
from raypad._reduction.scores import Scores, parts_of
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
    """Without `out`, nothing is stored or tracked."""
    if not (locations := named(config.scores, are_files=True)):
        raise InputError("Give at least one file of scores.")
    models, renames = list(locations), config._renames()
    require_models(config.baseline, models, "--baseline")
    if config.plot:
        format_of(config.plot)
    request, higher = request_from(config, models), _directions(config, models)
    tracker = tracker_for(config, files.output(config.out)) if config.out else None
    labels, dev_labels = (open_labels(table, renames) for table in (config.labels, config.dev_labels))
    sources = {model: tables.open_source(uri, renames) for model, uri in locations.items()}
    developments = {model: tables.open_source(uri, renames) for model, uri in _developments(config, models).items()}
    dataset = config.name or (next(iter(named([config.labels], are_files=True))) if config.labels else "scores")
    store, run = open_store(config.out) if config.out else None, new_run_name()

    with Cluster(config.address) as cluster:
        largest = max([*sources.values(), *developments.values()], key=lambda source: source.rows)
        workers = cluster.workers(config.engine, largest.rows, len(largest.pieces))
        carried, dev_request = {}, compare.for_development(request, config.dev_where)
        for model, source in developments.items():
            scores = _scores(model, source.location.rpartition("/")[2], source, higher[model], dev_request, workers)
            scores = _labelled(scores, source, dev_labels or labels, dev_request, workers, own=dev_labels is not None)
            carried[model] = compare.carry(scores, dev_request, workers)
        compared = [
            _labelled(
                _scores(model, dataset, source, higher[model], request, workers), source, labels, request, workers
            )
            for model, source in sources.items()
        ]
        extras = Extras(figures=bool(store or config.plot), rows_to=f"{store.run(run)}/rows" if store else None)
        ranked = compare.leaderboard(
            compare.reduce_models(compared, request, workers, extras, carried), config.baseline
        )

    gates = failure_gates([each.result for each in ranked], config.max_failures)
    findings = Findings(run, ranked, list(compare.comparisons(ranked)), gates)
    if config.plot:
        _plot(findings, config, config.plot)
    return publish(findings, config, store, tracker)


def _plot(findings: Findings, config: MetricsConfig, file: str) -> None:
    from raypad._reporting.exports import det_figure

    stored = StoredRun(record(findings, config), [each.detail for each in findings.reductions], None)
    figure = det_figure(leaderboards_of(entries_of([stored])), config.axes, format_of(file))
    files.write(files.output(file), figure)
    say(f"The DET curves are in {files.redacted(file)}")


def rates(scores: Any, labels: Any = None, *, higher: Higher = "attack", **options: Any) -> Result:
    """The rates of an array of `scores` with its `labels`, or of a table with columns `score` and `label`.

    A table is a DataFrame, an Arrow table or a dict of columns. `options` are those of `raypad metrics` that
    say what to compute: by, where, group, ap, bpcer, threshold, on_failure, convention, bootstrap, seed,
    column and label_map.
    """
    chosen = validated(RateOptions, options, "the arguments of rates()")
    request = request_from(chosen, ["model"])
    table = _arrow(scores if labels is None else {"score": scores, "label": labels}, chosen._renames(), request)
    return compare.of_table(table, _direction(higher), request)


def _arrow(given: Any, renames: Mapping[str, str], request: Request) -> pa.Table:
    if not hasattr(given, "keys") and not hasattr(given, "column_names"):
        raise InputError("rates() needs labels beside an array of scores, or else a table with both.")
    written = list(given.keys() if hasattr(given, "keys") else given.column_names)
    positions = tables.name_columns(list(map(str, written)), renames, "The table")
    tables.require_columns(("score", "label"), positions, "The table")
    request.require(positions, "the table")
    columns = {name: given[written[at]] for name, at in positions.items() if name in request.wanted}
    try:
        table = pa.table({name: each.tolist() if hasattr(each, "detach") else each for name, each in columns.items()})
    except (pa.ArrowException, TypeError) as error:
        raise InputError(f"The columns must be flat, of equal length and of one type each ({error}).") from None
    return tables.typed(table, "the table")


def _direction(text: str) -> Higher:
    direction = text.strip().lower().replace("bonafide", "bona_fide")
    if direction not in ("attack", "bona_fide"):
        raise InputError(f"--higher cannot be {text!r}. It is attack or bona_fide.")
    return cast(Higher, direction)


def _directions(config: MetricsConfig, models: list[str]) -> dict[str, Higher]:
    directions = {}
    for model, given in per_model(config.higher, models, "--higher").items():
        directions[model], *others = set(map(_direction, given or ["attack"]))
        if others:
            raise InputError(f"--higher gives both directions for {model}. Name each model's, as NAME=bona_fide.")
    return directions


def _developments(config: MetricsConfig, models: list[str]) -> dict[str, str]:
    """A threshold only means something on the scale of the model that gave it."""
    given = per_model(config.dev, models, "--dev")
    if any(len(each) > 1 for each in given.values()) or (len(models) > 1 and None in dict(map(split_name, config.dev))):
        raise InputError(f"Give each model one development file, by name: --dev {models[0]}=SCORES.")
    return {model: each[0] for model, each in given.items() if each}


def _scores(model: str, dataset: str, source: Source, higher: Higher, request: Request, workers: Workers) -> Scores:
    source.require("score")
    columns = [name for name in request.wanted if name in source.columns]
    provenance = {"scores": source.location, "scores_fingerprint": source.fingerprint}
    return Scores(model, dataset, higher, parts_of(source.pieces, columns, workers), columns, source.rows, provenance)


def _labelled(
    scores: Scores, source: Source, labels: Source | None, request: Request, workers: Workers, *, own: bool = True
) -> Scores:
    """Labels that are not the scores' `own` were given for another set, and may name its images too."""
    request.require([*source.columns, *(labels.columns if labels else ())], source.location)
    if labels is None or (not own and "filename" not in source.columns):
        if "label" not in source.columns:
            raise InputError(
                f"{source.location} has no column 'label'; it has {', '.join(map(repr, source.columns))}. "
                "Give --labels TABLE, or say which column holds the truth with --column label=COLUMN."
            )
        return note_repeats(scores, workers)
    source.require("filename")
    if "label" not in source.columns:
        labels.require("label")
    return join_labels(
        scores, labels, request.wanted, workers, complete=own and "label" in labels.columns, shared=not own
    )
