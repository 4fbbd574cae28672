"""A model that is one file, whose kind can be told from it."""

from collections.abc import Mapping
from typing import Any

from raypad._models.contents import WEIGHTS_SUFFIXES, Contents
from raypad._models.descriptions.stated import KEYS_OF_INPUT, Stated
from raypad._models.node_cache import FetchedFile
from raypad._models.torch_files import kind_of_torch_file
from raypad._runtime import files

_KINDS_BY_SUFFIX = {"onnx": "onnx", "pt2": "torch_export", "safetensors": "timm", "ckpt": "timm"}


def read(contents: Contents, given: Mapping[str, Any], *, trusted: bool) -> Stated | None:
    """None where it is not plain which file is meant."""
    name = given.get("weights") or _only_weights(contents, given)
    if not isinstance(name, str) or name not in contents.members:
        return None
    kind = given.get("kind") or _kind_of(name, contents, given, trusted=trusted)
    if kind is None:
        return Stated({"weights": name}, unknown=("kind", "classes", *KEYS_OF_INPUT))
    unknown = ("architecture", "classes", "size") if kind == "timm" else ("classes", *KEYS_OF_INPUT)
    return Stated({"kind": kind, "weights": name}, unknown)


def _only_weights(contents: Contents, given: Mapping[str, Any]) -> str | None:
    """Beside a `model.yaml` that names its kind, the file has that kind's usual name."""
    if "kind" in given and len(contents.members.keys() - {f"{name}.data" for name in contents.members}) > 1:
        return None
    names = [name for name in contents.members if name.lower().endswith(WEIGHTS_SUFFIXES)]
    return names[0] if len(names) == 1 else None


def _kind_of(name: str, contents: Contents, given: Mapping[str, Any], *, trusted: bool) -> str | None:
    """A stranger's file is not looked into."""
    if "architecture" in given:
        return "timm"
    if kind := _KINDS_BY_SUFFIX.get(name.lower().rpartition(".")[2]):
        return kind
    file = contents.listed_files.get(name)
    if not trusted or file is None or isinstance(file, FetchedFile):
        return None
    with files.opened(file) as stream:
        return kind_of_torch_file(stream) or "timm"
