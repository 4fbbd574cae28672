"""A model's folder: finding it, describing it, and copying exactly what was described."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from raypad import _storage
from raypad._models.protocol import Description
from raypad._models.python_kind import PythonModel
from raypad._models.timm_kind import TimmModel
from raypad._options import read_yaml, validated
from raypad.errors import InputError

KINDS: dict[str, type[Description]] = {"timm": TimmModel, "python": PythonModel}

_CACHES = {"__pycache__", "__MACOSX", ".DS_Store", ".git", ".venv", ".ipynb_checkpoints", ".mypy_cache", ".ruff_cache"}
_CHUNK_BYTES = 32 << 20


@dataclass(frozen=True)
class Model:
    """`digests` has one for each of `files`."""

    name: str
    location: str
    description: Description
    files: Mapping[str, _storage.File]
    digests: Mapping[str, str]


def content_digest(file: _storage.File) -> str:
    digest = hashlib.sha256()
    with _storage.opened(file) as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()


def describe(values: dict[str, object], place: str) -> Description:
    if (kind := KINDS.get(str(values.get("kind")))) is None:
        raise InputError(f"In {place}: 'kind' cannot be {values.get('kind')!r}. It is one of {', '.join(KINDS)}.")
    return validated(kind, values, place)


def open_model(name: str, uri: str, digest: Callable[[_storage.File], str]) -> Model:
    files = {
        path: file
        for path, file in _storage.list_files(uri).items()
        if not _CACHES.intersection(path.split("/")) and not path.rpartition("/")[2].startswith("._")
    }
    location = _storage.redacted(uri)
    if "model.yaml" not in files:
        raise InputError(f"There is no model.yaml in {location}. Give the folder of a model that has one.")
    place = f"{location}/model.yaml"
    description = describe(read_yaml(_storage.read_text(f"{uri}/model.yaml"), place), place)
    description.check(files, place)
    digests = dict(zip(files, _storage.in_threads(digest, files.values()), strict=True))
    return Model(name, location, description, files, digests)


def copy_to(model: Model, folder: Path) -> None:
    """Stops the run if a file is no longer the version that was fingerprinted."""
    for name, file in model.files.items():
        target = folder / name
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as copy, _storage.opened(file) as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                copy.write(chunk)
        target.chmod(0o755)  # Object storage keeps no modes, and a model may hold programs.
