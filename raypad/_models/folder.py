"""Opening a model: its files, its config, and the digest by which its scores are stored."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from raypad._models import training_record
from raypad._models.contents import Contents
from raypad._models.descriptions import describe_own, describe_submission
from raypad._models.kinds.method import MethodConfig
from raypad._models.kinds.mlflow import MlflowConfig
from raypad._models.kinds.onnx import OnnxConfig
from raypad._models.kinds.python import PythonConfig
from raypad._models.kinds.script import ScriptConfig
from raypad._models.kinds.service import ServiceConfig
from raypad._models.kinds.timm import TimmConfig
from raypad._models.kinds.timm_hub import TimmHubConfig
from raypad._models.kinds.torch_export import TorchExportConfig
from raypad._models.kinds.torchscript import TorchScriptConfig
from raypad._models.kinds.transformers import TransformersConfig
from raypad._models.network_config import NetworkConfig
from raypad._models.node_cache import content_digest
from raypad._models.programs import ProgramConfig
from raypad._models.protocol import ModelConfig
from raypad._models.training_record import TrainingRecord
from raypad._runtime import files
from raypad._runtime.options import validated
from raypad.errors import InputError

__all__ = ["KINDS", "Model", "content_digest", "open_model"]

KINDS: dict[str, type[ModelConfig]] = {
    "timm": TimmConfig,
    "method": MethodConfig,
    "python": PythonConfig,
    "onnx": OnnxConfig,
    "script": ScriptConfig,
    "service": ServiceConfig,
    "transformers": TransformersConfig,
    "timm_hub": TimmHubConfig,
    "torchscript": TorchScriptConfig,
    "torch_export": TorchExportConfig,
    "mlflow": MlflowConfig,
}


@dataclass(frozen=True)
class Model:
    """An opened model. `digest` covers its files and its config. A submission is not `trusted`.

    `location` is as the user named it. For one on the hub or in MLflow, `resolved` names the version that this is.
    It `is_altered` if the user's YAML file changes how it scores.
    """

    name: str
    location: str
    config: ModelConfig
    contents: Contents
    digest: str
    trusted: bool
    training: TrainingRecord | None = None
    resolved: str | None = None
    is_altered: bool = False

    @property
    def is_isolated(self) -> bool:
        """Whether it always runs in a child process, rather than in the worker's own."""
        return not self.trusted or isinstance(self.config, ProgramConfig)

    def copy_to(self, folder: Path) -> None:
        """Only a network that raypad itself loads is sure to leave its files as they are."""
        is_read_only = self.trusted and isinstance(self.config, NetworkConfig) and not self.config.runs_own_code
        self.contents.copy_to(folder, read_only=is_read_only)


def open_model(
    name: str,
    uri: str,
    digest: Callable[[files.File], str],
    *,
    trusted: bool = True,
    described: str | None = None,
    tracking_uri: str | None = None,
) -> Model:
    """Open the model at `uri`, and check all that can be checked without loading it.

    `digest` gives that of one file. The file `described` stands in for a submission's own `model.yaml`.
    """
    description = describe_own(uri, tracking_uri) if trusted else describe_submission(name, uri, described)
    config = _validated_config(description.values, description.place)
    config.check(description.contents.members, description.place)
    if not trusted:
        config.check_as_submission(description.place)

    contents = description.contents.hashed(digest)
    training = _read_training_record(contents) if trusted else None
    causes = {**contents.sha256s, **description.causes}
    if training:  # The record changes no score.
        del causes[training_record.FILE]
    return Model(
        name=name,
        location=files.redacted(uri),
        config=config,
        contents=contents,
        digest=files.fingerprint(causes),
        trusted=trusted,
        training=training,
        resolved=description.resolved,
        is_altered=description.is_altered,
    )


def _validated_config(values: dict[str, Any], place: str) -> ModelConfig:
    kind = values.get("kind")
    config_class = KINDS.get(str(kind))
    if config_class is None:
        raise InputError(f"In {place}: 'kind' cannot be {kind!r}. It is one of {', '.join(KINDS)}.")
    return validated(config_class, values, place)


def _read_training_record(contents: Contents) -> TrainingRecord | None:
    """What `raypad train` left in the model's folder, if it made the model."""
    if training_record.FILE not in contents.listed_files:
        return None
    try:
        return TrainingRecord.model_validate_json(contents.read(training_record.FILE))
    except ValidationError:  # Other tools write files of this name too.
        return None
