"""What a run of presentation attack detectors found, and how that becomes its record and its files."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import pyarrow as pa

from raypad._metrics.detail import Details
from raypad._pipeline.publishing import Contents, Renderers, publish_run, recorded_config, timestamp
from raypad._reduction.reduce import Reduction
from raypad._reporting.escaping import as_csv, as_key
from raypad._reporting.leaderboard import Leaderboard, entries_of, leaderboards_of
from raypad._reporting.tracking import Tracker
from raypad._runtime.console import say
from raypad._runtime.options import Options
from raypad._store.fingerprints import versions
from raypad._store.layout import Store
from raypad._store.runs import StoredRun
from raypad.results import Change, Comparison, CrossValidation, Gate, Run

_CSV_BATCH_ROWS = 10_000


@dataclass(frozen=True)
class Evaluation:
    """Everything that one run found. `logs` holds what each model printed, which never leaves the run's folder."""

    run: str
    reductions: Sequence[Reduction]
    comparisons: Sequence[Comparison]
    gates: Sequence[Gate]
    logs: Mapping[str, str] = field(default_factory=dict)
    changes: Sequence[Change] = ()
    crossval: CrossValidation | None = None


def run_record(evaluation: Evaluation, config: Options) -> Run:
    """What `results.json` holds."""
    passed = all(gate.passed for gate in evaluation.gates)
    return Run(
        run=evaluation.run,
        status="ok" if passed else "gate_failed",
        gates=list(evaluation.gates),
        results=[reduction.result for reduction in evaluation.reductions],
        comparisons=list(evaluation.comparisons),
        changes=list(evaluation.changes),
        crossval=evaluation.crossval,
        created=timestamp(),
        versions=versions(),
        config=recorded_config(config),
    )


def publish(
    evaluation: Evaluation,
    config: Options,
    store: Store | None,
    tracker: Tracker | None,
    parent: str | None = None,
) -> Run:
    """With no store, nothing is written. With a `parent`, MLflow gets a run of that kind with the results under it."""
    run = run_record(evaluation, config)
    if store is None:
        return run
    details = [reduction.detail for reduction in evaluation.reductions]

    def log(tracker: Tracker, artifacts: Contents) -> None:
        tracker.log(run, details, artifacts, parent)

    if evaluation.logs:
        say(f"What {', '.join(evaluation.logs)} printed is in logs/ in the run's folder.")
    publish_run(
        run,
        store,
        tracker,
        private_files=_private_files(evaluation),
        reports=_reports(evaluation, StoredRun(run, details, None), with_matrix=parent is not None),
        log=log,
    )
    return run


def _private_files(evaluation: Evaluation) -> Contents:
    details = Details(results=[reduction.detail for reduction in evaluation.reductions])
    contents = {"details.json": details.model_dump_json().encode()}
    for model, log in evaluation.logs.items():
        contents[f"logs/{as_key(model)}.log"] = log.encode()
    if any(reduction.unmatched for reduction in evaluation.reductions):
        rows = _image_rows(evaluation, lambda reduction: reduction.unmatched, ["filename", "problem"])
        contents["unmatched.csv"] = as_csv(rows)
    return contents


def _reports(evaluation: Evaluation, stored_run: StoredRun, *, with_matrix: bool) -> Renderers:
    """The page comes last, as it is the likeliest to fail. Its libraries are slow to import, so that is done late."""

    @cache
    def leaderboards() -> Sequence[Leaderboard]:
        return leaderboards_of(entries_of([stored_run]))

    def failures_csv() -> bytes:
        return as_csv(_image_rows(evaluation, lambda reduction: reduction.failures, ["filename", "label", "failure"]))

    def matrix_csv() -> bytes:
        from raypad._reporting import exports

        return exports.matrix(leaderboards())

    def report_html() -> bytes:
        from raypad._reporting import page

        return page.render(leaderboards())

    reports = {"failures.csv": failures_csv}
    if with_matrix:
        reports["matrix.csv"] = matrix_csv
    reports["report.html"] = report_html
    return reports


def _image_rows(
    evaluation: Evaluation, table_of: Callable[[Reduction], pa.Table | None], columns: list[str]
) -> Iterator[Sequence[object]]:
    """A header, and then the rows of one table of each result, led by its model and its dataset."""
    yield ["model", "dataset", *columns]
    for reduction in evaluation.reductions:
        table = table_of(reduction)
        if not table:
            continue
        result = reduction.result
        dataset = f"{result.dataset}, {result.perturbation}" if result.perturbation else result.dataset
        for batch in table.select(columns).to_batches(_CSV_BATCH_ROWS):
            for row in batch.to_pylist():
                yield [result.model, dataset, *row.values()]
