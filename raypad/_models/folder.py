"""Opening a model's folder or zip: its files, its config, and the digest by which its scores are stored."""

import hashlib
from collections.abc import Callable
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

_CONFIG_FILE = "model.yaml"
_MOST_CONFIG_BYTES = 32_000  # Splitting a command takes time that grows with the square of its length.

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
    """An opened model. `digest` covers its files and its config. A submission is not `trusted`."""

    name: str
    location: str
    config: ModelConfig
    contents: Contents
    digest: str
    trusted: bool
    training: TrainingRecord | None = None

    @property
    def is_isolated(self) -> bool:
        """Whether it always runs in a child process, rather than in the worker's own."""
        return not self.trusted or isinstance(self.config, ProgramConfig)


def content_digest(file: files.File) -> str:
    """The SHA-256 of a file, which is read in chunks."""
    digest = hashlib.sha256()
    with files.opened(file) as stream:
        while chunk := stream.read(CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()


def open_model(
    name: str, uri: str, digest: Callable[[files.File], str], *, trusted: bool = True, described: str | None = None
) -> Model:
    """Open the folder or zip at `uri`, and check all that can be checked without loading the model.

    `digest` gives that of one file. The file `described` stands in for the model's own `model.yaml`.
    """
    contents = list_contents(uri, trusted=trusted)
    location = files.redacted(uri)
    config_location = f"{location}/{_CONFIG_FILE}"
    outside_config_text = None
    if described:
        config_location = files.redacted(described)
        outside_config_text = files.read_text(described)
        config = _parse_config(outside_config_text, config_location)
    elif _CONFIG_FILE in contents.members:
        config_bytes = dict(contents.heads([_CONFIG_FILE]))[_CONFIG_FILE]
        config = _parse_config(files.as_text(config_bytes, config_location), config_location)
    elif trusted:
        raise InputError(f"There is no model.yaml in {location}. Add one, or give a team's folder as --submission.")
    else:
        config = infer_config(contents, name, location)

    config.check(contents.members, config_location)
    if not trusted:
        config.check_as_submission(config_location)
    training = _read_training_record(contents) if trusted else None

    digests = contents.digests(digest)
    if outside_config_text is not None:
        digests["/description"] = outside_config_text  # No path in a model starts with a slash.
    if training:  # The record changes no score.
        del digests[training_record.FILE]
    return Model(
        name=name,
        location=location,
        config=config,
        contents=contents,
        digest=files.fingerprint(digests),
        trusted=trusted,
        training=training,
    )


def _parse_config(text: str, location: str) -> ModelConfig:
    values = read_yaml(text, location, most_bytes=_MOST_CONFIG_BYTES)
    kind = values.get("kind")
    config_class = KINDS.get(str(kind))
    if config_class is None:
        raise InputError(f"In {location}: 'kind' cannot be {kind!r}. It is one of {', '.join(KINDS)}.")
    return validated(config_class, values, location)


def _read_training_record(contents: Contents) -> TrainingRecord | None:
    """What `raypad train` left in the model's folder, if it made the model."""
    file = contents.members.get(training_record.FILE)
    if not isinstance(file, files.File):
        return None
    try:
        return TrainingRecord.model_validate_json(files.read(file.uri))
    except ValidationError:  # Other tools write files of this name too.
        return None
