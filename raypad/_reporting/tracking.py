"""Logging runs to MLflow, from the driver, once their results are safe."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar

from raypad._metrics.detail import Detail
from raypad._reporting.mlflow_client import (
    ARTIFACTS_FOLDER,
    DATABASE_FILE,
    SQLITE,
    Destination,
    Session,
    TrackedRun,
    measured_now,
    open_session,
    send,
)
from raypad._reporting.mlflow_process import MlflowProcess
from raypad._reporting.rendering import Rendering
from raypad._reporting.tracked_runs import REPORT, tracked_runs
from raypad._runtime import files
from raypad._runtime.console import say
from raypad._runtime.options import ServiceOptions
from raypad.errors import InputError
from raypad.results import Run


class Tracker:
    """Logs to one experiment. Whatever MLflow refuses is a RunError.

    `artifacts` is where a new experiment keeps them when no server decides.
    """

    _was_any_prepared: ClassVar[bool] = False

    def __init__(self, uri: str, experiment: str, artifacts: str) -> None:
        self.uri = uri
        self.experiment = experiment
        self._destination = Destination(uri, experiment, artifacts)
        self._process: MlflowProcess | None = None

    def prepare(self) -> None:
        """Have another process get MLflow ready, so that logging is quick later. It returns at once.

        Only a program's first run gets one. With many runs, it is cheaper to import MLflow here, once.
        """
        if "mlflow" not in sys.modules and not Tracker._was_any_prepared:
            Tracker._was_any_prepared = True
            self._process = MlflowProcess(self._destination)

    def session(self) -> AbstractContextManager[Session]:
        """For logging bit by bit, from this process."""
        return open_session(self._destination)

    def log(self, run: Run, details: Sequence[Detail], artifacts: Mapping[str, bytes], parent: str | None) -> None:
        """A PAD run. With a `parent`, its results are the children of a run of that kind."""
        from raypad._reporting import result_files  # The page's libraries are slow to import.

        rendering = Rendering()
        reports: result_files.Reports = {}
        cells = {(result.model, result.dataset) for result in run.results}
        if len(cells) == 1 and REPORT in artifacts:  # The whole page is that cell's own.
            reports[cells.pop()] = artifacts[REPORT]

        def own_files(position: int) -> dict[str, bytes]:
            renderers = result_files.renderers(run, details, position, is_child=parent is not None, reports=reports)
            return rendering.make(renderers)

        self._send(tracked_runs(run, details, artifacts, parent, own_files))
        say(f"Logged to MLflow at {files.redacted(self.uri)}")
        rendering.raise_first_fault()

    def log_plain(
        self,
        name: str,
        tags: Mapping[str, str],
        parameters: Mapping[str, Any],
        metrics: Iterable[tuple[str, float | None]],
        artifacts: Mapping[str, bytes],
    ) -> None:
        """One finished run of any other kind."""
        self._send([TrackedRun(name, tags, parameters, measured_now(metrics), artifacts=artifacts)])

    def _send(self, runs: Sequence[TrackedRun]) -> None:
        if self._process:
            self._process.send(runs)
        else:
            send(self._destination, runs)


def tracker_for(options: ServiceOptions, store: str) -> Tracker | None:
    """None with --no-tracking. With no address given, MLflow's database is a file in the store."""
    if not options.tracking:
        return None
    uri = options.tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")
    if uri and _is_folder(uri):
        raise InputError(f"MLflow cannot track to the folder {uri}. Give a server's URL, or sqlite:///FILE.")
    if not uri and not files.is_local(store):
        raise InputError(
            f"{files.redacted(store)} is remote, so it cannot hold MLflow's database. "
            "Give --tracking-uri, set MLFLOW_TRACKING_URI, or pass --no-tracking."
        )
    uri = uri or f"{SQLITE}{store}/{DATABASE_FILE}"
    return Tracker(uri, options.experiment, artifacts=f"{store}/{ARTIFACTS_FOLDER}")


def _is_folder(uri: str) -> bool:
    if uri.startswith("databricks"):
        return False
    return uri.startswith("file:") or "://" not in uri
