"""Run folders. A run is finished when it has `results.json`, which is written after all its other data."""

import secrets
from dataclasses import dataclass
from datetime import UTC, datetime

from raypad._metrics.detail import Detail, Details
from raypad._runtime import files
from raypad._store.layout import Store, read_record
from raypad.audit_results import AuditRun
from raypad.errors import InputError
from raypad.matching_results import MatchingRun
from raypad.results import Run

# Above this, a run folder gets no copy of the rows, which would be as large as the input.
MOST_ROWS_COPIED = 5_000_000


@dataclass(frozen=True)
class StoredRun:
    """`details` follows the order of the run's results. A run with no store has no `folder`."""

    run: Run
    details: list[Detail]
    folder: str | None


def new_run_name() -> str:
    """Names sort by time."""
    now = datetime.now(UTC)
    milliseconds = now.microsecond // 1000
    return f"{now:%Y%m%d-%H%M%S}-{milliseconds:03}-{secrets.token_hex(2)}"


def rows_name(model: str, dataset: str, perturbation: str | None = None) -> str:
    """The folder under a run's `rows/` that holds one result's per-image scores."""
    causes = (model, dataset, perturbation) if perturbation else (model, dataset)
    return files.fingerprint(*causes)[:12]


def results_json(run: Run | MatchingRun | AuditRun) -> bytes:
    return f"{run.model_dump_json(indent=1)}\n".encode()


def load_run(location: str) -> StoredRun:
    """From a run's folder, its `results.json`, or a store, which stands for its latest run that is no audit."""
    folder = files.absolute(location).removesuffix("/results.json")
    store = Store(folder)
    if files.stat(store.marker):
        for name in reversed(complete_runs(store.uri)):
            folder = store.run(name)
            if (read_record(f"{folder}/results.json") or {}).get("kind") != "audit":
                break

    results = read_record(f"{folder}/results.json")
    details = read_record(f"{folder}/details.json")
    if results and results.get("kind") != "pad":
        kind = "an audit" if results.get("kind") == "audit" else "a matching run"
        raise InputError(f"{files.redacted(folder)} is {kind}, whose report.html is there already.")
    if results is None or details is None:
        raise InputError(f"{files.redacted(folder)} is not a finished run. Give STORE/runs/<run>, or a STORE.")
    return StoredRun(Run.model_validate(results), Details.model_validate(details).results, folder)


def complete_runs(store: str) -> list[str]:
    """The names of the finished runs, oldest first."""
    runs = []
    for path in files.list_files(f"{store}/runs"):
        run, _, file_name = path.partition("/")
        if file_name == "results.json":
            runs.append(run)
    return runs
