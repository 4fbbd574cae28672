"""Folders as `save_pretrained` of transformers and timm's `save_for_hf` write them. Neither library is imported."""

import json
import math
import re
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from raypad._models.contents import Contents
from raypad._models.descriptions.stated import KEYS_OF_INPUT, Stated
from raypad.errors import InputError

_CONFIG_FILE = "config.json"
_PROCESSOR_FILE = "preprocessor_config.json"
# In the libraries' order of precedence.
_WEIGHTS_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_MOST_CLASSES = 100_000
_MOST_CONFIG_BYTES = 16 * 2**20

_Side = Annotated[int, Field(ge=1, le=100_000)]


class _TransformersFile(BaseModel, defer_build=True):
    """transformers leaves out the labels where there are two, with its default names."""

    architectures: list[str] | None = None
    id2label: dict[int, str] = {0: "LABEL_0", 1: "LABEL_1"}
    auto_map: dict[str, Any] = {}


class _TimmInput(BaseModel, defer_build=True):
    input_size: tuple[int, _Side, _Side]
    interpolation: str = "bicubic"
    crop_pct: float = Field(0.875, ge=0.01)
    crop_mode: str = "center"
    mean: list[float]
    std: list[float]


class _TimmFile(BaseModel, defer_build=True):
    architecture: str
    num_classes: int = Field(ge=0, le=_MOST_CLASSES)
    label_names: list[str] | dict[int, str] | None = None
    pretrained_cfg: _TimmInput


def read(contents: Contents, location: str, *, folder: str = "", processor_folder: str = "") -> Stated | None:
    """None for a folder of neither library. The two folders lie within the model's, and end with a slash."""
    name = folder + _CONFIG_FILE
    if name not in contents.members:
        return None
    try:
        config = json.loads(contents.text(name, location, _MOST_CONFIG_BYTES))
        if isinstance(config, dict) and "pretrained_cfg" in config and not folder:
            return _of_timm(_TimmFile.model_validate(config), contents, location)
        if isinstance(config, dict) and "model_type" in config:
            processor = processor_folder + _PROCESSOR_FILE
            return _of_transformers(_TransformersFile.model_validate(config), contents, location, folder, processor)
    except ValidationError as error:
        key = ".".join(map(str, error.errors()[0]["loc"]))
        raise InputError(f"In {location}/{name}, {key!r} is missing or wrong. Save the model again.") from None
    except (ValueError, RecursionError):
        raise InputError(f"{location}/{name} is not valid JSON. Save the model again.") from None
    return None


def _of_transformers(
    config: _TransformersFile, contents: Contents, location: str, folder: str, processor: str
) -> Stated:
    if config.architectures and not any("ForImageClassification" in name for name in config.architectures):
        raise InputError(
            f"{location} is a {config.architectures[0]!r}, and not an image classifier. Give a model that was "
            "trained to tell attacks, or make one with `raypad train`."
        )
    if "AutoModelForImageClassification" in config.auto_map:
        raise InputError(f"{location} needs code of its own, which raypad does not run. Wrap it as `kind: python`.")

    weights = _weights_file(contents, location, folder)
    stem, suffix = weights.removesuffix(".index.json").rsplit(".", 1)
    shard = re.compile(rf"{re.escape(stem)}-\d+-of-\d+\.{suffix}")
    values = {"kind": "transformers", "weights": weights}
    has_processor = processor in contents.members
    if has_processor:
        values["processor"] = processor
    return Stated(
        values,
        unknown=() if has_processor else KEYS_OF_INPUT,
        labels=[label for _, label in sorted(config.id2label.items())],
        files=[folder + _CONFIG_FILE, processor, *filter(shard.fullmatch, contents.members)],
    )


def _of_timm(config: _TimmFile, contents: Contents, location: str) -> Stated:
    if not config.num_classes:
        raise InputError(
            f"{location} is a backbone, with no classifier. Make a detector of it with `raypad train --method probe`."
        )
    names = config.label_names or []
    by_position = names if isinstance(names, dict) else dict(enumerate(names))
    timm_input = config.pretrained_cfg
    values = {
        "kind": "timm_hub",
        "architecture": config.architecture,
        "weights": _weights_file(contents, location, ""),
        "interpolation": timm_input.interpolation,
        "mean": timm_input.mean,
        "std": timm_input.std,
    }
    crop = _timm_crop(timm_input)
    return Stated(
        values | crop,
        unknown=() if crop else ["size"],
        labels=[by_position.get(position, f"LABEL_{position}") for position in range(config.num_classes)],
        files=[_CONFIG_FILE],
    )


def _timm_crop(timm_input: _TimmInput) -> dict[str, Any]:
    """As timm's transform for evaluation. Empty for its rare mode that pads the picture."""
    _, height, width = timm_input.input_size
    resize = [math.floor(side / timm_input.crop_pct) for side in (height, width)]
    if timm_input.crop_mode == "squash":
        return {"size": [height, width], "resize": resize}
    if timm_input.crop_mode != "center":
        return {}
    if height == width:
        return {"size": height, "resize": resize[0]}
    return {"size": [height, width], "resize": resize, "keep_proportions": True}


def _weights_file(contents: Contents, location: str, folder: str) -> str:
    for name in _WEIGHTS_FILES:
        if folder + name in contents.members:
            return folder + name
    raise InputError(
        f"{location} has a config.json, but neither model.safetensors nor pytorch_model.bin. Save the whole model "
        "there, with any adapters merged in."
    )
