"""From what a run found to its record, its folder and MLflow, in that order."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
import yaml

from raypad._metrics.detail import Details
from raypad._reduction.reduce import Reduction
from raypad._reporting.escaping import as_csv, as_key
from raypad._reporting.leaderboard import entries_of, leaderboards_of
from raypad._reporting.tracking import Tracker
from raypad._runtime import files
from raypad._runtime.console import say
from raypad._runtime.options import RunOptions
from raypad._store.fingerprints import versions
from raypad._store.layout import Store
from raypad._store.runs import StoredRun, results_json
from raypad.results import Change, Comparison, Gate, Result, Run


@dataclass(frozen=True)
class Findings:
    """`logs` holds what models printed, which goes to the run folder and nowhere else."""

    run: str
    reductions: Sequence[Reduction]
    comparisons: Sequence[Comparison]
    gates: Sequence[Gate]
    logs: Mapping[str, str] = field(default_factory=dict)
    changes: Sequence[Change] = ()


def failure_gates(results: Sequence[Result], limit: float | None) -> list[Gate]:
    if limit is None:
        return []
    return [
        Gate(
            name="max_failures",
            model=result.model,
            dataset=result.dataset,
            value=(share := result.images.failed / result.images.total),
            limit=limit,
            passed=share <= limit,
            message=f"{result.images.failed:,} of {result.images.total:,} images failed ({share:.2%}); "
            f"--max-failures allows {limit:.2%}.",
        )
        for result in results
    ]


def record(findings: Findings, config: RunOptions) -> Run:
    return Run(
        run=findings.run,
        status="ok" if all(gate.passed for gate in findings.gates) else "gate_failed",
        gates=list(findings.gates),
        results=[reduction.result for reduction in findings.reductions],
        comparisons=list(findings.comparisons),
        changes=list(findings.changes),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        versions=versions(),
        config=without_secrets(config.model_dump(mode="json", exclude_none=True)),
    )


def publish(
    findings: Findings, config: RunOptions, store: Store | None, tracker: Tracker | None, parent: str | None = None
) -> Run:
    """With a `parent`, MLflow gets a run of that kind with the results as its children."""
    run = record(findings, config)
    if store is None:
        return run
    from raypad._reporting import exports, page

    details = Details(results=[reduction.detail for reduction in findings.reductions])
    boards = leaderboards_of(entries_of([StoredRun(run, details.results, None)]))
    tracked = {
        "config.yaml": yaml.safe_dump(run.config, allow_unicode=True, sort_keys=False).encode(),
        "failures.csv": as_csv(_listed(findings, "failures", ["filename", "label", "failure"])),
        "report.html": page.render(boards),
        **({"matrix.csv": exports.matrix(boards)} if parent else {}),
        "results.json": results_json(run),
    }
    private = {f"logs/{as_key(model)}.log": log.encode() for model, log in findings.logs.items()}
    private["details.json"] = details.model_dump_json().encode()
    if any(reduction.unmatched for reduction in findings.reductions):
        private["unmatched.csv"] = as_csv(_listed(findings, "unmatched", ["filename", "problem"]))
    folder = store.run(run.run)
    for name, data in (private | tracked).items():
        files.write(f"{folder}/{name}", data)
    say(f"Results and report.html are in {files.redacted(folder)}")
    if findings.logs:
        say(f"What {', '.join(findings.logs)} printed is in logs/ there.")
    if tracker:
        tracker.log(run, details.results, tracked, parent)
    return run


def _listed(findings: Findings, kind: str, columns: list[str]) -> Iterator[Sequence[object]]:
    yield ["model", "dataset", *columns]
    for reduction in findings.reductions:
        table: pa.Table | None = getattr(reduction, kind)
        for batch in table.select(columns).to_batches(10_000) if table else ():
            for row in batch.to_pylist():
                yield [reduction.result.model, reduction.result.dataset, *row.values()]


def without_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_secrets(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(without_secrets, value))
    return files.redacted(value) if isinstance(value, str) else value
