"""Models in MLflow: `models:/NAME/VERSION`, `models:/NAME@ALIAS`, `models:/MODEL_ID` and `runs:/RUN/PATH`."""

import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

from raypad._models.contents import Contents, contents_under, list_contents
from raypad._models.node_cache import FetchedFile
from raypad._models.sources.source import Source
from raypad._runtime import files
from raypad._runtime.mlflow_faults import open_client, translating_faults
from raypad.errors import InputError

_SQLITE = "sqlite:///"
_DATABASE_FILE = "mlflow.db"
_FORMS = "Write models:/NAME/VERSION, models:/NAME@ALIAS or runs:/RUN/PATH."
_NOT_FOUND = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")

# Models are opened side by side, and MLflow's imports and its first look at a database are not made for that.
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class _Found:
    """A model's files are at `path` among the artifacts at `root`. `created` is empty where they may be overwritten."""

    resolved: str
    root: str
    path: str = ""
    created: str = ""


@dataclass(frozen=True)
class _Artifact(FetchedFile):
    tracking_uri: str = field(repr=False)
    root: str = field(repr=False)
    path: str

    def fetch(self, target: Path) -> None:
        with translating_faults(self.tracking_uri), tempfile.TemporaryDirectory(dir=target.parent) as folder:
            downloaded = _repository(self.root, self.tracking_uri).download_artifacts(self.path, folder)
            os.replace(downloaded, target)


def registry_address(tracking_uri: str | None, store: str | None = None) -> str | None:
    """The MLflow to ask. With none named, it is the database in the current folder, as for MLflow, or the store's."""
    if named := tracking_uri or os.environ.get("MLFLOW_TRACKING_URI"):
        return named
    for folder in filter(None, [os.getcwd(), store]):
        if os.path.isfile(f"{folder}/{_DATABASE_FILE}"):
            return f"{_SQLITE}{folder}/{_DATABASE_FILE}"
    return None


def open_logged_model(uri: str, tracking_uri: str | None) -> Source:
    """The version that `uri` stands for now."""
    address = registry_address(tracking_uri)
    if address is None:
        raise InputError(f"{uri} is in MLflow. Say which with --tracking-uri, or set MLFLOW_TRACKING_URI.")
    if address.startswith(_SQLITE) and not os.path.isfile(address.removeprefix(_SQLITE).partition("?")[0]):
        raise InputError(f"There is no database at {files.redacted(address)} to hold {uri}. Check --tracking-uri.")
    with _one_at_a_time, open_client(address) as client, _refusing_unknown(uri, address):
        found = _find(client, uri)
        return Source(_contents(found, address), found.resolved)


@contextmanager
def _refusing_unknown(uri: str, address: str) -> Iterator[None]:
    from mlflow import MlflowException

    try:
        yield
    except MlflowException as error:
        if error.error_code not in _NOT_FOUND:
            raise
        reason = files.redacted(error.message).rstrip(".")
        raise InputError(
            f"MLflow at {files.redacted(address)} has no {uri} ({reason}). Check the name, and --tracking-uri."
        ) from None


def _find(client: Any, uri: str) -> _Found:
    scheme, _, rest = uri.partition(":/")
    name, _, detail = rest.strip("/").partition("/")
    if not name:
        raise InputError(f"{uri} names no model. {_FORMS}")
    if scheme == "runs":
        return _of_run(client, name, detail)
    if name.startswith("m-") and not detail and "@" not in name:
        return _of_logged_model(client.get_logged_model(name))

    version = _version(client, name, detail, uri)
    root = client.get_model_version_download_uri(version.name, version.version)
    found = _find(client, root) if root.startswith(("runs:/", "models:/")) else _Found("", root)
    return replace(found, resolved=f"models:/{version.name}/{version.version}", created=str(version.creation_timestamp))


def _version(client: Any, name: str, detail: str, uri: str) -> Any:
    """`detail` is a number, `latest` or a stage."""
    if "@" in name and not detail:
        name, _, alias = name.rpartition("@")
        return client.get_model_version_by_alias(name, alias)
    if not detail or "/" in detail:
        raise InputError(f"{uri} names no version. {_FORMS}")
    if detail.isdecimal():
        return client.get_model_version(name, detail)

    latest_of_each_stage = client.get_registered_model(name).latest_versions or []
    versions = [each for each in latest_of_each_stage if detail.lower() in ("latest", each.current_stage.lower())]
    if not versions:
        raise InputError(f"The model {name} has no version {detail!r}. {_FORMS}")
    return max(versions, key=lambda version: int(version.version))


def _of_run(client: Any, run_id: str, path: str) -> _Found:
    """Since MLflow 3, what `log_model` writes lies outside the run, and goes by its name there."""
    run = client.get_run(run_id)
    name, _, inner_path = path.partition("/")
    of_run = client.search_logged_models([run.info.experiment_id], filter_string=f"source_run_id = '{run.info.run_id}'")
    if models := [model for model in of_run if model.name == name]:
        newest = max(models, key=lambda model: model.creation_timestamp)
        return replace(_of_logged_model(newest), path=inner_path)
    return _Found(f"runs:/{run_id}/{path}", run.info.artifact_uri, path)


def _of_logged_model(model: Any) -> _Found:
    if model.status != "READY":
        raise InputError(f"MLflow's model {model.model_id} was never logged to its end. Log it again.")
    return _Found(f"models:/{model.model_id}", model.artifact_location, created=str(model.creation_timestamp))


def _contents(found: _Found, address: str) -> Contents:
    root = unquote(urlparse(found.root).path) if found.root.startswith("file:") else found.root
    if root.startswith("/"):
        return list_contents(f"{root}/{found.path}".rstrip("/"), trusted=True)

    listed: dict[str, files.File] = {}
    for entry in _entries(_repository(root, address), found.path):
        listed[entry.path] = _Artifact(
            uri=f"mlflow://{files.fingerprint(files.redacted(address), root)}/{entry.path}",
            size=entry.file_size or 0,
            version=found.created,
            sha256=None,
            tracking_uri=address,
            root=root,
            path=entry.path,
        )
    return contents_under(found.path, listed, found.resolved)


def _entries(repository: Any, path: str) -> list[Any]:
    """The files under `path`. MLflow lists nothing under a file, so that is looked for beside the others."""
    if under := list(_walk(repository, path)):
        return under
    beside = repository.list_artifacts(path.rpartition("/")[0] or None)
    return [entry for entry in beside if entry.path == path and not entry.is_dir]


def _walk(repository: Any, path: str) -> Iterator[Any]:
    for entry in repository.list_artifacts(path or None):
        if entry.is_dir:
            yield from _walk(repository, entry.path)
        else:
            yield entry


def _repository(root: str, address: str) -> Any:
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    return get_artifact_repository(root, tracking_uri=address)
