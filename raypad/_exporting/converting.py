"""Making a model's ONNX twin in a local folder, and loading either of the two."""

import shutil
from importlib.util import find_spec
from pathlib import Path

import yaml

from raypad._models.folder import Model
from raypad._models.kinds.mlflow import MlflowConfig
from raypad._models.kinds.onnx import OnnxConfig
from raypad._models.network_config import NetworkConfig
from raypad._models.protocol import ModelConfig, Profile, Scorer
from raypad._models.torch_config import TorchConfig
from raypad._scoring.runners.attempts import one_line
from raypad.errors import InputError, RunError

CONFIG_FILE = "model.yaml"
FINDER_FILE = "finder.safetensors"

_LIBRARIES = ("onnx", "onnxruntime", "onnxscript")
# The graph has these within it. Every other key of a network says how a photo becomes its input, and so carries over.
_KEYS_IN_THE_GRAPH = {"kind", "weights", "classes", "mean", "std"}
_MOST_BYTES = 2**31  # What one file of protocol buffers can hold.


def require_exportable(model: Model) -> None:
    config = model.config
    is_function = isinstance(config, MlflowConfig) and config.flavor == "python_function"
    if is_function or not isinstance(config, TorchConfig | OnnxConfig):
        kind = "a python_function of MLflow" if is_function else f"of kind {config.kind}"
        raise InputError(
            f"{model.location} is {kind}, which cannot be exported: raypad sees only its scores, "
            "and not its network. Save that network as ONNX or TorchScript, and export a model of that kind."
        )
    if missing := [library for library in _LIBRARIES if not find_spec(library)]:
        raise InputError(f"Exporting needs {', '.join(missing)}. In raypad's folder, run: pip install '.[onnx]'")


def convert(model: Model, source: Path, target: Path) -> OnnxConfig:
    """`source` has the model's files, and `target` gets those of a model of `kind: onnx`."""
    config, graph = _graph_of(model, source)
    settings = config.model_dump(mode="json", include=NetworkConfig.model_fields.keys() - _KEYS_IN_THE_GRAPH)
    settings = {key: value for key, value in settings.items() if value is not None}
    target.mkdir()
    if config.finder_file:
        settings["finder"] = FINDER_FILE
        shutil.copy(source / config.finder_file, target / FINDER_FILE)
    settings = {"kind": "onnx", "layout": "nhwc", **settings}
    exported = OnnxConfig(**settings)
    (target / exported.weights).write_bytes(graph)
    description = yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)
    (target / CONFIG_FILE).write_text(description, encoding="utf-8")
    return exported


def _graph_of(model: Model, folder: Path) -> tuple[NetworkConfig, bytes]:
    """With the config that has the defaults of the model's library filled in."""
    if isinstance(model.config, OnnxConfig):
        from raypad._exporting import from_onnx

        return model.config, from_onnx.graph_of(model.config, folder)

    from raypad._exporting import from_torch

    assert isinstance(model.config, TorchConfig)
    network = model.config.scoring_network(folder)
    if sum(tensor.nbytes for tensor in network.state_dict().values()) >= _MOST_BYTES:
        raise InputError(f"{model.location} has over 2 GB of weights, which is more than one ONNX file holds.")
    return network.config, from_torch.graph_of(network, network.config, model.location)


def load(config: ModelConfig, folder: Path, what: str) -> Scorer:
    """In reference mode on the CPU, as a worker would load it. `what` names it in a refusal."""
    try:
        return config.load(folder, Profile.reference("cpu"))
    except (InputError, RunError, MemoryError):
        raise
    except Exception as error:  # A model's libraries and its own code may raise anything.
        raise InputError(f"{what} does not load. {one_line(error)}") from None
