"""Correcting an MLflow through its client, which can overwrite artifacts and tags but nothing else.

A run whose metrics or parameters must change is copied without them, and then deleted. MLflow only marks it so.
"""

from collections.abc import Mapping
from typing import Any

from raypad._erasure.run_folders import RunFolder
from raypad._erasure.tracked import (
    NAME_TAG,
    PARENT_TAG,
    REVISION_TAG,
    RUN_TAG,
    Correction,
    Logged,
    correction,
    due_artifacts,
    revision_of,
)
from raypad._reporting.mlflow_client import Measurement, Session
from raypad._runtime.mlflow_faults import open_client

_COPY_TAG = "raypad.replaces"


def correct_server(uri: str, folders: Mapping[str, RunFolder]) -> int:
    """`folders` are the edited runs by name. Says how many of MLflow's runs had to be corrected."""
    corrected = 0
    with open_client(uri) as client:
        experiments = [experiment.experiment_id for experiment in _all_pages(client.search_experiments)]
        for name, folder in folders.items():
            runs = _all_pages(client.search_runs, experiments, f"tags.`{RUN_TAG}` = '{name}'")
            corrected += _correct_runs(client, runs, folder)
    return corrected


def _all_pages(search: Any, *arguments: object) -> list[Any]:
    page = search(*arguments)
    found = list(page)
    while page.token:
        page = search(*arguments, page_token=page.token)
        found += page
    return found


def _correct_runs(client: Any, runs: list[Any], folder: RunFolder) -> int:
    ids = {run.info.run_id for run in runs}
    revision = revision_of(folder)
    outdated = []
    for run in runs:
        if run.data.tags.get(_COPY_TAG) in ids:  # A kill came before its original was deleted.
            client.delete_run(run.info.run_id)
        elif run.data.tags.get(REVISION_TAG) != revision:
            outdated.append(run)

    # Parents come last, so that they find their children's copies.
    for run in sorted(outdated, key=lambda run: PARENT_TAG not in run.data.tags):
        logged = Logged(run.info.run_id, run.data.tags, run.data.params, run.data.metrics.keys())
        changes = correction(logged, folder.record or {})
        artifacts = _overwrite(client, run, changes, folder)
        if changes.parameters or changes.metric_keys:
            _copy(client, run, changes, artifacts, {REVISION_TAG: revision or ""})
            client.delete_run(logged.id)
        else:
            client.set_tag(logged.id, REVISION_TAG, revision)
    return len(outdated)


def _overwrite(client: Any, run: Any, changes: Correction, folder: RunFolder) -> dict[str, bytes]:
    """Gives the artifacts that are raypad's. One that the folder has lost is left empty."""
    run_id = run.info.run_id
    names = [artifact.path for artifact in client.list_artifacts(run_id)]
    artifacts = {name: contents or b"" for name, contents in due_artifacts(folder, names, run.data.tags).items()}
    if artifacts:
        Session(client, run.info.experiment_id).log_artifacts(run_id, artifacts)
    for key, value in changes.tags.items():
        client.set_tag(run_id, key, value)
    return artifacts


def _copy(
    client: Any, run: Any, changes: Correction, artifacts: Mapping[str, bytes], more_tags: Mapping[str, str]
) -> None:
    old_id = run.info.run_id
    session = Session(client, run.info.experiment_id)
    tags = {**run.data.tags, **changes.tags, **more_tags, _COPY_TAG: old_id}
    new_id = client.create_run(run.info.experiment_id, run.info.start_time, tags, tags[NAME_TAG]).info.run_id

    measurements = []
    for key, value in run.data.metrics.items():
        if key.startswith("history/"):
            steps = client.get_metric_history(old_id, key)
            measurements += [Measurement(key, step.value, step.timestamp, step.step) for step in steps]
        elif key not in changes.metric_keys:
            measurements.append(Measurement(key, value, run.info.start_time, 0))
    session.log_values(new_id, measurements, {**run.data.params, **changes.parameters})
    if run.inputs and run.inputs.dataset_inputs and "dataset" not in changes.parameters:
        client.log_inputs(new_id, run.inputs.dataset_inputs)
    if artifacts:
        session.log_artifacts(new_id, artifacts)
    client.set_terminated(new_id, run.info.status, run.info.end_time)

    of_same_run = f"tags.`{RUN_TAG}` = '{tags[RUN_TAG]}'"
    for child in _all_pages(client.search_runs, [run.info.experiment_id], of_same_run):
        if PARENT_TAG in child.data.tags and PARENT_TAG not in tags:
            client.set_tag(child.info.run_id, PARENT_TAG, new_id)
