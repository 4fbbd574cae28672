"""From a description to a torch network, and reading its weights."""

import importlib
import re
import runpy
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import safetensors.torch
import timm
import torch

from raypad._models.kinds.timm import TorchNetworkConfig
from raypad._models.methods import NAMES
from raypad.method import Method, Setting

_Model = TypeVar("_Model", bound=TorchNetworkConfig)


def read_weights(path: Path) -> dict[str, torch.Tensor]:
    """Tensors by name, without the prefixes that DistributedDataParallel and torch.compile add."""
    if path.suffix == ".safetensors":
        state: Any = safetensors.torch.load_file(path)
    else:
        state = torch.load(path, map_location="cpu", weights_only=True)
        state = next((state[key] for key in ("state_dict", "model_state_dict", "model") if key in state), state)
    return {re.sub(r"^(module\.|_orig_mod\.)+", "", name): tensor for name, tensor in state.items()}


def backbone(architecture: str | None, size: int, **options: Any) -> Any:
    if architecture is None:
        raise ValueError("the method asks for a backbone, and no architecture is named")
    if not timm.is_model(architecture):
        raise ValueError(f"timm has no architecture {architecture!r}")
    # Architectures with position embeddings are built for one size.
    known = timm.get_pretrained_cfg(architecture)
    sized: dict[str, Any] = {"img_size": size} if known and known.fixed_input_size else {}
    return timm.create_model(architecture, **sized, **options)


def with_statistics(model: _Model) -> _Model:
    """`mean` and `std` default to those that timm lists for the architecture."""
    known = model.architecture and timm.is_model(model.architecture) and timm.get_pretrained_cfg(model.architecture)
    listed = known or timm.models.PretrainedCfg()
    return model.model_copy(update={"mean": model.mean or listed.mean, "std": model.std or listed.std})


def method_class(method: str, folder: Path) -> type[Method]:
    """The one that its file defines. A user's is no module that others can import, so Ray sends it by value."""
    names = vars(importlib.import_module(f"raypad._models.methods.{method}")) if method in NAMES else None
    names = names or runpy.run_path(str(folder / method))
    found = [
        each
        for each in names.values()
        if isinstance(each, type) and issubclass(each, Method) and each.__module__ == names["__name__"]
    ]
    if len(found) != 1:
        raise ValueError(f"it must define one subclass of raypad.method.Method, and defines {len(found)}")
    return found[0]


def build(kind: type[Method], model: TorchNetworkConfig, make: Callable[..., Any] | None = None) -> Method:
    """`make` gives the backbone. By default that has no starting weights."""
    return kind(Setting(model.classes, model.size, make or partial(backbone, model.architecture, model.size)))
