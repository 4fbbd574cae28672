"""From a model's config to a torch network."""

import importlib
import runpy
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import timm
import torch
from torch.overrides import TorchFunctionMode

from raypad._images.input_shapes import Size
from raypad._models.kinds.timm import TorchNetworkConfig
from raypad._models.methods import NAMES
from raypad.method import Method, Setting

_Config = TypeVar("_Config", bound=TorchNetworkConfig)

_RANDOM_FILLS = (
    torch.Tensor.normal_,
    torch.Tensor.uniform_,
    torch.nn.init.normal_,
    torch.nn.init.uniform_,
    torch.nn.init.kaiming_uniform_,
    torch.Tensor.erfinv_,  # The costly step of a truncated normal.
)


def backbone(architecture: str | None, size: Size, **options: Any) -> Any:
    if architecture is None:
        raise ValueError("the method asks for a backbone, and no architecture is named")
    if not timm.is_model(architecture):
        raise ValueError(f"timm has no architecture {architecture!r}")
    listing = timm.get_pretrained_cfg(architecture)
    if listing and listing.fixed_input_size:  # Architectures with position embeddings are built for one size.
        options["img_size"] = size
    return timm.create_model(architecture, **options)


def with_statistics(config: _Config) -> _Config:
    """`mean` and `std` default to those that timm lists for the architecture."""
    listing = None
    if config.architecture and timm.is_model(config.architecture):
        listing = timm.get_pretrained_cfg(config.architecture)
    defaults = listing or timm.models.PretrainedCfg()
    return config.model_copy(update={"mean": config.mean or defaults.mean, "std": config.std or defaults.std})


def method_class(method: str, folder: Path) -> type[Method]:
    """The one that its file defines. A user's is no module that others can import, so Ray sends it by value."""
    if method in NAMES:
        namespace = vars(importlib.import_module(f"raypad._models.methods.{method}"))
    else:
        namespace = runpy.run_path(str(folder / method))
    methods = [value for value in namespace.values() if isinstance(value, type) and issubclass(value, Method)]
    defined_here = [candidate for candidate in methods if candidate.__module__ == namespace["__name__"]]
    if len(defined_here) != 1:
        raise ValueError(f"it must define one subclass of raypad.method.Method, and defines {len(defined_here)}")
    return defined_here[0]


def build(kind: type[Method], config: TorchNetworkConfig, make_backbone: Callable[..., Any] | None = None) -> Method:
    """By default the backbone has no starting weights."""
    make_backbone = make_backbone or partial(backbone, config.architecture, config.size)
    longer_side = max(config.input_shape.height, config.input_shape.width)
    return kind(Setting(classes=config.classes, size=longer_side, backbone=make_backbone))


def without_random_weights() -> TorchFunctionMode:
    """A context for building a network whose every weight is then loaded, which saves drawing millions of numbers."""
    return _SkipRandomFills()


class _SkipRandomFills(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function in _RANDOM_FILLS:
            tensor = args[0] if args else kwargs["tensor"]
            tensor.detach().zero_()
            return tensor
        return function(*args, **kwargs)
