"""Writing a trained model as a folder that `evaluate` scores as it is."""

import safetensors.torch
import yaml

from raypad._models import training_record
from raypad._models.kinds.timm import TimmConfig
from raypad._models.training_record import TrainingRecord
from raypad._runtime import files
from raypad._training.starting import InitialModel
from raypad._training.tasks import Weights
from raypad._training.weights import FINDER_FILE


def write_model(
    folder: str, model: InitialModel, *, weights: Weights, finder: Weights | None, record: TrainingRecord
) -> None:
    """A folder is a model while it has `model.yaml`, so that is removed first and written last."""
    if isinstance(model.config, TimmConfig):
        weights = inner_weights(weights)
    contents: dict[str, bytes] = {
        training_record.FILE: record.model_dump_json(indent=1).encode(),
        model.config.weights: _as_safetensors(weights),
        **model.sources,
    }
    if finder:
        contents[FINDER_FILE] = _as_safetensors(finder)
    settings = model.config.model_dump(mode="json", exclude_none=True)
    description = yaml.safe_dump(settings, sort_keys=False, default_flow_style=None, allow_unicode=True)

    files.remove(f"{folder}/model.yaml")
    for name, data in contents.items():
        files.write(f"{folder}/{name}", data)
    files.write(f"{folder}/model.yaml", description.encode())


def inner_weights(weights: Weights) -> Weights:
    """Of a method that only wraps one network: that network's weights, under its own names."""
    return {name.removeprefix("network."): tensor for name, tensor in weights.items()}


def _as_safetensors(weights: Weights) -> bytes:
    return safetensors.torch.save({name: tensor.contiguous() for name, tensor in weights.items()})
