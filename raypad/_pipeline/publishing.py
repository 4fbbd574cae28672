"""The one publisher: a run's results go to its folder, then its reports do, and then both go to MLflow.

Each step is safe from a fault in those after it, and MLflow gets the run even if a report could not be made.
"""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import partial
from typing import Any

import yaml

from raypad._reporting.rendering import Rendering
from raypad._reporting.tracking import Tracker
from raypad._runtime import files
from raypad._runtime.console import say
from raypad._runtime.options import Options
from raypad._store.layout import Store
from raypad._store.runs import results_json
from raypad.audit_results import AuditRun
from raypad.errors import RunError, TrackingError
from raypad.matching_results import MatchingRun
from raypad.results import Run

# The contents of files, by their paths in a run's folder.
Contents = Mapping[str, bytes]
# The same for files that have yet to be made.
Renderers = Mapping[str, Callable[[], bytes]]


def publish_run(
    run: Run | MatchingRun | AuditRun,
    store: Store,
    tracker: Tracker | None,
    *,
    private_files: Contents,
    reports: Renderers,
    log: Callable[[Tracker, Contents], None],
) -> None:
    """Write a run's folder, and track the run.

    `private_files` are complete before the run counts as finished, and stay in its folder. `reports` are made after
    that, in order. `log` gives the run and its artifacts to MLflow, and if that fails the error is a `TrackingError`.
    A report's own fault is raised last.
    """
    folder = store.run(run.run)
    artifacts = {
        "config.yaml": config_yaml(run.config),
        # This file marks the run as finished, so it follows all that a later command will read.
        "results.json": results_json(run),
    }
    for name, contents in {**private_files, **artifacts}.items():
        files.write(f"{folder}/{name}", contents)

    rendering = Rendering()
    writers = {name: partial(_written, render, f"{folder}/{name}") for name, render in reports.items()}
    artifacts |= rendering.make(writers)
    for name in rendering.faults:
        say(f"{name} could not be made, but the results are safe in {files.redacted(folder)}/results.json")
    if not rendering.faults:
        say(f"Results and report.html are in {files.redacted(folder)}")

    try:
        if tracker:
            log(tracker, artifacts)
    except RunError as error:
        raise TrackingError(f"{error} The results are written. Run again to log them.", run) from None
    finally:
        rendering.raise_first_fault()


def _written(render: Callable[[], bytes], location: str) -> bytes:
    contents = render()
    files.write(location, contents)
    return contents


def config_yaml(config: Mapping[str, Any]) -> bytes:
    return yaml.safe_dump(config, allow_unicode=True, sort_keys=False).encode()


def timestamp() -> str:
    """Now, as a run's `created` gives it."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def recorded_config(config: Options) -> dict[str, Any]:
    """The options as a run records them: without the credentials that a URI may hold."""
    options = config.model_dump(mode="json", exclude_none=True)
    return {name: _without_secrets(value) for name, value in options.items()}


def _without_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_secrets(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_secrets(item) for item in value]
    if isinstance(value, str):
        return files.redacted(value)
    return value
