"""Finding a model and describing it."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from pydantic import ValidationError

from raypad._models import training_record
from raypad._models.contents import CHUNK_BYTES, Contents, list_contents
from raypad._models.kinds.method import MethodConfig
from raypad._models.kinds.onnx import OnnxConfig
from raypad._models.kinds.python import PythonConfig
from raypad._models.kinds.script import ScriptConfig
from raypad._models.kinds.service import ServiceConfig
from raypad._models.kinds.timm import TimmConfig
from raypad._models.programs import ProgramConfig
from raypad._models.protocol import ModelConfig
from raypad._models.submission import infer_config
from raypad._models.training_record import TrainingRecord
from raypad._runtime import files
from raypad._runtime.options import read_yaml, validated
from raypad.errors import InputError

KINDS: dict[str, type[ModelConfig]] = {
    "timm": TimmConfig,
    "method": MethodConfig,
    "python": PythonConfig,
    "onnx": OnnxConfig,
    "script": ScriptConfig,
    "service": ServiceConfig,
}


@dataclass(frozen=True)
class Model:
    """`digest` covers the files and the description. A submission is not `trusted`."""

    name: str
    location: str
    config: ModelConfig
    contents: Contents
    digest: str
    trusted: bool
    training: TrainingRecord | None = None

    @property
    def is_isolated(self) -> bool:
        """Whether it always runs in a child process, rather than in the actor."""
        return not self.trusted or isinstance(self.config, ProgramConfig)


def content_digest(file: files.File) -> str:
    digest = hashlib.sha256()
    with files.opened(file) as stream:
        while chunk := stream.read(CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()


def open_model(
    name: str, uri: str, digest: Callable[[files.File], str], *, trusted: bool = True, described: str | None = None
) -> Model:
    """The file `described` stands in for the model's own `model.yaml`."""
    contents, location = list_contents(uri, trusted=trusted), files.redacted(uri)
    place, text = f"{location}/model.yaml", None
    if described:
        place, text = files.redacted(described), files.read_text(described)
    elif "model.yaml" in contents.members:
        text = files.as_text(contents.heads(["model.yaml"])["model.yaml"], place)
    elif trusted:
        raise InputError(f"There is no model.yaml in {location}. Add one, or give a team's folder as --submission.")
    description = infer_config(contents, name, location) if text is None else _described(text, place)
    description.check(contents.members, place)
    if not trusted:
        description.check_as_submission(place)
    training = None
    if trusted and isinstance(file := contents.members.get(training_record.FILE), files.File):
        with suppress(ValidationError):  # Other tools write files of this name too.
            training = TrainingRecord.model_validate_json(files.read(file.uri))
    digests = contents.digests(digest) | ({"/description": text} if described else {})
    if training:  # It changes no score.
        del digests[training_record.FILE]
    return Model(name, location, description, contents, files.fingerprint(digests), trusted, training)


def _described(text: str, place: str) -> ModelConfig:
    values = read_yaml(text, place)
    if (kind := KINDS.get(str(values.get("kind")))) is None:
        raise InputError(f"In {place}: 'kind' cannot be {values.get('kind')!r}. It is one of {', '.join(KINDS)}.")
    return validated(kind, values, place)
