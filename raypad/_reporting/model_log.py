"""A trained model in MLflow: its folder, the datasets that it learnt from, and its version in the registry.

MLflow gets no image, filename or subject of these, and no credentials.
"""

import json
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from raypad._models import training_record
from raypad._models.folder import Model, content_digest, open_model
from raypad._reporting.mlflow_client import LONGEST_NAME, Session
from raypad._runtime import files
from raypad._store.plan import Dataset
from raypad.errors import InputError

# As in runs:/RUN/model.
_NAME_IN_RUN = "model"
_DIGEST_TAG = "raypad.digest"
# The options that may name a person. Erasure could not reach them in a logged model.
_PRIVATE_OPTIONS = ("where",)
_REGISTERED_NAME = re.compile(r"\w[\w .-]*")


@dataclass(frozen=True)
class LoggedModel:
    """`uri` is what `--model` takes."""

    uri: str
    was_registered_before: bool = False


def require_registrable(name: str) -> None:
    if not _REGISTERED_NAME.fullmatch(name) or len(name) > LONGEST_NAME:
        raise InputError(f"--register cannot be {name!r}. Use letters, digits, spaces, dots, - and _.")


def log_datasets(session: Session, run_id: str, datasets: Sequence[Dataset]) -> None:
    """Each by its location, and by a fingerprint of its shards as they were."""
    from mlflow import entities

    inputs = []
    for dataset in datasets:
        source = json.dumps({"uri": dataset.location})
        profile = json.dumps({"num_rows": dataset.rows})
        entity = entities.Dataset(dataset.name[:LONGEST_NAME], dataset.fingerprint, "raypad", source, profile=profile)
        inputs.append(entities.DatasetInput(entity, [entities.InputTag("mlflow.data.context", "training")]))
    session.client.log_inputs(run_id, inputs)


def log_model(session: Session, run_id: str, folder: str, register_as: str | None) -> LoggedModel:
    """Training that is run again gives the same model, which then gets no second version."""
    from mlflow.entities import LoggedModelOutput

    client = session.client
    model = open_model(_NAME_IN_RUN, folder, content_digest)
    threshold = model.training.threshold if model.training else None
    digest = files.fingerprint(model.digest, threshold.value if threshold else None)
    tags = {_DIGEST_TAG: digest}
    logged = client.create_logged_model(session.experiment_id, _NAME_IN_RUN, source_run_id=run_id, tags=tags)
    with tempfile.TemporaryDirectory(prefix="raypad-") as copy:
        _write_copy(model, Path(copy), run_id, logged.model_id)
        client.log_model_artifacts(logged.model_id, copy)
    client.finalize_logged_model(logged.model_id, "READY")
    client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, step=0)])
    if register_as is None:
        return LoggedModel(f"runs:/{run_id}/{_NAME_IN_RUN}")

    _create_registered_model(client, register_as)
    query = f"name = '{register_as}' AND tags.`{_DIGEST_TAG}` = '{digest}'"
    if same := client.search_model_versions(query, order_by=["version_number DESC"]):
        return LoggedModel(f"models:/{register_as}/{same[0].version}", was_registered_before=True)
    version = client.create_model_version(
        register_as, logged.artifact_location, run_id, tags=tags, model_id=logged.model_id
    )
    return LoggedModel(f"models:/{register_as}/{version.version}")


def _write_copy(model: Model, folder: Path, run_id: str, model_id: str) -> None:
    """The file `MLmodel` is what makes a folder a model to MLflow's own tools."""
    model.contents.copy_to(folder)
    if model.training:
        options = {key: value for key, value in model.training.config.items() if key not in _PRIVATE_OPTIONS}
        record = model.training.model_copy(update={"config": options})
        files.write(str(folder / training_record.FILE), record.model_dump_json(indent=1).encode())
    description = {"flavors": {"raypad": {"config": "model.yaml"}}, "run_id": run_id, "model_id": model_id}
    (folder / "MLmodel").write_text(yaml.safe_dump(description), encoding="utf-8")


def _create_registered_model(client: Any, name: str) -> None:
    from mlflow import MlflowException

    try:
        client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
