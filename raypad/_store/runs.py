"""Run folders. One is complete when it has `results.json`, which is written last."""

import secrets
from dataclasses import dataclass
from datetime import UTC, datetime

from raypad._metrics.detail import Detail, Details
from raypad._runtime import files
from raypad._store.layout import read_record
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
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"[:-3] + f"-{secrets.token_hex(2)}"


def rows_name(model: str, dataset: str) -> str:
    """The folder under a run's `rows/` that holds one result's per-image scores."""
    return files.fingerprint(model, dataset)[:12]


def results_json(run: Run | MatchingRun) -> bytes:
    return f"{run.model_dump_json(indent=1)}\n".encode()


def load_run(location: str) -> StoredRun:
    """From a run's folder, its `results.json`, or a store, which stands for its latest run."""
    folder = files.absolute(location).removesuffix("/results.json")
    if files.stat(f"{folder}/store.json") and (names := complete_runs(folder)):
        folder = f"{folder}/runs/{names[-1]}"
    results, details = read_record(f"{folder}/results.json"), read_record(f"{folder}/details.json")
    if results and results.get("kind") != "pad":
        raise InputError(f"{files.redacted(folder)} is a matching run, whose report.html is there already.")
    if results is None or details is None:
        raise InputError(f"{files.redacted(folder)} is not a finished run. Give STORE/runs/<run>, or a STORE.")
    return StoredRun(Run.model_validate(results), Details.model_validate(details).results, folder)


def complete_runs(store: str) -> list[str]:
    """Their names, oldest first."""
    names = files.list_files(f"{store}/runs")
    return [name.partition("/")[0] for name in names if name.partition("/")[2] == "results.json"]
