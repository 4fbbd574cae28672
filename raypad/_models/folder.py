"""Finding a model and describing it."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from pydantic import ValidationError

from raypad import _storage
from raypad._models import training_record
from raypad._models.contents import CHUNK_BYTES, Contents, list_contents
from raypad._models.method_kind import MethodModel
from raypad._models.onnx_kind import OnnxModel
from raypad._models.protocol import Description
from raypad._models.python_kind import PythonModel
from raypad._models.script_kind import Program, ScriptModel
from raypad._models.service_kind import ServiceModel
from raypad._models.submission import infer
from raypad._models.timm_kind import TimmModel
from raypad._models.training_record import TrainingRecord
from raypad._options import read_yaml, validated
from raypad.errors import InputError

KINDS: dict[str, type[Description]] = {
    "timm": TimmModel,
    "method": MethodModel,
    "python": PythonModel,
    "onnx": OnnxModel,
    "script": ScriptModel,
    "service": ServiceModel,
}


@dataclass(frozen=True)
class Model:
    """`digest` covers the files and the description. A submission is not `trusted`."""

    name: str
    location: str
    description: Description
    contents: Contents
    digest: str
    trusted: bool
    training: TrainingRecord | None = None

    @property
    def runs_apart(self) -> bool:
        """Whether it always runs in a child process, rather than in the actor."""
        return not self.trusted or isinstance(self.description, Program)


def content_digest(file: _storage.File) -> str:
    digest = hashlib.sha256()
    with _storage.opened(file) as stream:
        while chunk := stream.read(CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()


def open_model(
    name: str, uri: str, digest: Callable[[_storage.File], str], *, trusted: bool = True, described: str | None = None
) -> Model:
    """The file `described` stands in for the model's own `model.yaml`."""
    contents, location = list_contents(uri, trusted=trusted), _storage.redacted(uri)
    place, text = f"{location}/model.yaml", None
    if described:
        place, text = _storage.redacted(described), _storage.read_text(described)
    elif "model.yaml" in contents.members:
        text = _storage.as_text(contents.heads(["model.yaml"])["model.yaml"], place)
    elif trusted:
        raise InputError(f"There is no model.yaml in {location}. Add one, or give a team's folder as --submission.")
    description = infer(contents, name, location) if text is None else _described(text, place)
    description.check(contents.members, place)
    if isinstance(description, ServiceModel) and description.url and not trusted:
        raise InputError(f"{place} names a url, which would send the images out of the sandbox. It needs a command.")
    training = None
    if trusted and isinstance(file := contents.members.get(training_record.FILE), _storage.File):
        with suppress(ValidationError):  # Other tools write files of this name too.
            training = TrainingRecord.model_validate_json(_storage.read(file.uri))
    digests = contents.digests(digest) | ({"/description": text} if described else {})
    if training:  # It changes no score.
        del digests[training_record.FILE]
    return Model(name, location, description, contents, _storage.fingerprint(digests), trusted, training)


def _described(text: str, place: str) -> Description:
    values = read_yaml(text, place)
    if (kind := KINDS.get(str(values.get("kind")))) is None:
        raise InputError(f"In {place}: 'kind' cannot be {values.get('kind')!r}. It is one of {', '.join(KINDS)}.")
    return validated(kind, values, place)
