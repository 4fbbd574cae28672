"""Runs as plain data, and the calls that give them to MLflow. MLflow is imported only when it is called."""

import logging
import sqlite3
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from raypad._runtime import files
from raypad._runtime.mlflow_faults import translating_faults

# A store's own MLflow.
DATABASE_FILE = "mlflow.db"
ARTIFACTS_FOLDER = "mlflow-artifacts"

SQLITE = "sqlite:///"
_SERVERS = ("http://", "https://", "databricks")
LONGEST_NAME = 250
LONGEST_VALUE = 6000

# Where MLflow's database records the places of artifacts, by table.
_LOCATION_COLUMNS = {"runs": "artifact_uri", "logged_models": "artifact_location", "model_versions": "storage_location"}


@dataclass(frozen=True)
class Destination:
    """An experiment of one MLflow. `artifacts` is where a new experiment keeps them when no server decides."""

    uri: str
    experiment: str
    artifacts: str


class Measurement(NamedTuple):
    key: str
    value: float
    timestamp_ms: int
    step: int


@dataclass(frozen=True)
class TrackedDataset:
    """`source` and `profile` are JSON."""

    name: str
    digest: str
    source: str
    profile: str


@dataclass(frozen=True)
class TrackedRun:
    """A finished run of MLflow's. Empty tags are left out."""

    name: str
    tags: Mapping[str, str]
    parameters: Mapping[str, Any] = field(default_factory=dict)
    metrics: Sequence[Measurement] = ()
    dataset: TrackedDataset | None = None
    artifacts: Mapping[str, bytes] = field(default_factory=dict)
    children: Sequence["TrackedRun"] = ()


def measured_now(values: Iterable[tuple[str, float | None]], step: int = 0) -> list[Measurement]:
    """Those that have a value."""
    now_ms = int(time.time() * 1000)
    return [Measurement(key, value, now_ms, step) for key, value in values if value is not None]


@dataclass(frozen=True)
class Session:
    """An open experiment. `client` is an `MlflowClient`."""

    client: Any
    experiment_id: str

    def start_run(self, name: str, tags: Mapping[str, str]) -> str:
        kept_tags = {key: value[:LONGEST_VALUE] for key, value in tags.items() if value}
        run = self.client.create_run(self.experiment_id, tags=kept_tags, run_name=name[:LONGEST_NAME])
        return str(run.info.run_id)

    def log_values(self, run_id: str, metrics: Sequence[Measurement], parameters: Mapping[str, Any]) -> None:
        from mlflow.entities import Metric, Param

        self.client.log_batch(
            run_id,
            metrics=[Metric(*measurement) for measurement in metrics],
            params=[Param(key, str(value)[:LONGEST_VALUE]) for key, value in parameters.items() if value != []],
        )

    def end_run(self, run_id: str, *, failed: bool = False) -> None:
        self.client.set_terminated(run_id, "FAILED" if failed else "FINISHED")

    def log_run(self, run: TrackedRun, parent_id: str = "") -> None:
        run_id = self.start_run(run.name, {**run.tags, "mlflow.parentRunId": parent_id})
        self.log_values(run_id, run.metrics, run.parameters)
        if run.dataset:
            self._log_dataset(run_id, run.dataset)
        for child in run.children:
            self.log_run(child, parent_id=run_id)
        if run.artifacts:
            self.log_artifacts(run_id, run.artifacts)
        self.end_run(run_id)

    def _log_dataset(self, run_id: str, dataset: TrackedDataset) -> None:
        from mlflow.entities import Dataset, DatasetInput, InputTag

        entity = Dataset(dataset.name, dataset.digest, "raypad", dataset.source, profile=dataset.profile)
        self.client.log_inputs(run_id, [DatasetInput(entity, [InputTag("mlflow.data.context", "evaluation")])])

    def log_artifacts(self, run_id: str, artifacts: Mapping[str, bytes]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            for name, contents in artifacts.items():
                Path(folder, name).write_bytes(contents)
            self.client.log_artifacts(run_id, folder)


def send(destination: Destination, runs: Sequence[TrackedRun]) -> None:
    with open_session(destination) as session:
        for run in runs:
            session.log_run(run)


@contextmanager
def open_session(destination: Destination) -> Iterator[Session]:
    """The experiment is created if need be. Whatever MLflow refuses, now or within, becomes a RunError."""
    with translating_faults(destination.uri):
        yield _connect(destination)


def _connect(destination: Destination) -> Session:
    from filelock import FileLock
    from mlflow import MlflowClient

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    if not destination.uri.startswith(SQLITE):
        return _open_experiment(MlflowClient(destination.uri), destination)

    database = Path(destination.uri.removeprefix(SQLITE))
    # Two processes that create one SQLite database collide.
    with FileLock(f"{database}.lock"):
        has_parameters = "?" in destination.uri  # Then the rest of the URI is more than a file's name.
        if not database.exists() and not has_parameters:
            _create_database(database)
        elif database.exists():
            _follow_moved_store(database, destination)
        return _open_experiment(MlflowClient(destination.uri), destination)


def _create_database(database: Path) -> None:
    """Whole or not at all. It takes seconds, and MLflow cannot finish a database whose creation was interrupted."""
    from mlflow import MlflowClient

    with tempfile.TemporaryDirectory(prefix="raypad-") as folder:
        draft = Path(folder, DATABASE_FILE)
        MlflowClient(f"{SQLITE}{draft}")
        files.write(str(database.absolute()), draft.read_bytes())


def _follow_moved_store(database: Path, destination: Destination) -> None:
    """MLflow records absolute locations of artifacts, and its client cannot change them.

    A database elsewhere may serve several stores, so there a location changes only if its store is gone.
    """
    here = destination.artifacts
    is_own = database.absolute() == Path(here).with_name(DATABASE_FILE)
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'experiments'").fetchone():
            return
        query = "SELECT experiment_id, artifact_location FROM experiments WHERE name = ?"
        for experiment, old in connection.execute(query, [destination.experiment]).fetchall():
            old_store, _, folder = old.rpartition("/")
            is_gone = files.is_local(old) and not Path(old_store).exists()
            if old == here or folder != ARTIFACTS_FOLDER or not (is_own or is_gone):
                continue
            connection.execute(
                "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", [here, experiment]
            )
            for table, column in _LOCATION_COLUMNS.items():
                connection.execute(
                    f"UPDATE {table} SET {column} = ? || substr({column}, ?) WHERE instr({column}, ?) = 1",
                    [here, len(old) + 1, f"{old}/"],
                )


def _open_experiment(client: Any, destination: Destination) -> Session:
    from mlflow import MlflowException

    if existing := client.get_experiment_by_name(destination.experiment):
        return Session(client, existing.experiment_id)
    artifacts = None if destination.uri.startswith(_SERVERS) else destination.artifacts
    try:
        return Session(client, client.create_experiment(destination.experiment, artifacts))
    except MlflowException:
        if created_meanwhile := client.get_experiment_by_name(destination.experiment):
            return Session(client, created_meanwhile.experiment_id)
        raise
