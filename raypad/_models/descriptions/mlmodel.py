"""Folders as MLflow's `log_model` and `save_model` write them. MLflow is not imported."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from raypad._models.contents import Contents
from raypad._models.descriptions import hugging_face
from raypad._models.descriptions.stated import KEYS_OF_INPUT, Stated
from raypad._runtime.console import some
from raypad._runtime.options import read_yaml
from raypad.errors import InputError

FILE = "MLmodel"
_UNKNOWN = ("classes", *KEYS_OF_INPUT)


class _Metadata(BaseModel, defer_build=True):
    """`raypad` holds keys of `model.yaml`, which so follow the model through the registry."""

    raypad: dict[str, Any] = {}


class _File(BaseModel, defer_build=True):
    flavors: dict[str, dict[str, Any]]
    signature: dict[str, Any] = {}
    metadata: _Metadata = Field(default_factory=_Metadata)


class _Tensor(BaseModel, defer_build=True):
    shape: tuple[int, int, int, int]


class _Input(BaseModel, defer_build=True):
    tensor: _Tensor = Field(alias="tensor-spec")


def read(contents: Contents, location: str) -> Stated:
    place = f"{location}/{FILE}"
    try:
        model = _File.model_validate(read_yaml(contents.text(FILE, location), place))
    except ValidationError:
        raise InputError(f"{place} is not as MLflow writes it. Log the model again.") from None
    if "transformers" in model.flavors:
        stated = _of_transformers(contents, location)
    else:
        stated = Stated(_of_network(model, contents, place) | _input_of(model.signature), unknown=_UNKNOWN)
    return replace(stated, values={**stated.values, **model.metadata.raypad})


def _of_network(model: _File, contents: Contents, place: str) -> dict[str, Any]:
    if "pytorch" in model.flavors:
        folder = model.flavors["pytorch"].get("model_data", "data")
        if f"{folder}/model.pt2" in contents.members:
            return {"kind": "torch_export", "weights": f"{folder}/model.pt2"}
        return {"kind": "mlflow", "flavor": "pytorch"}
    if "onnx" in model.flavors:
        return {"kind": "onnx", "weights": model.flavors["onnx"].get("data", "model.onnx")}
    if "python_function" in model.flavors:
        return {"kind": "mlflow", "flavor": "python_function"}
    raise InputError(
        f"{place} has the flavors {some(model.flavors, len(model.flavors))}, which raypad cannot run. "
        "Log it with mlflow.pytorch, mlflow.transformers, mlflow.onnx or mlflow.pyfunc."
    )


def _of_transformers(contents: Contents, location: str) -> Stated:
    stated = hugging_face.read(contents, location, folder="model/", processor_folder="components/image_processor/")
    if stated is None:
        raise InputError(
            f"{location} holds no weights, but refers to the Hugging Face hub. Log it with save_pretrained=True, or "
            "name it as hf://ORG/NAME."
        )
    return replace(stated, files=[FILE, *(stated.files or ())])


def _input_of(signature: dict[str, Any]) -> dict[str, Any]:
    """The size and the layout, if the signature is that of one batch of images."""
    with suppress(ValidationError):
        (only,) = TypeAdapter(tuple[_Input]).validate_json(str(signature.get("inputs")))
        _, *sides = only.tensor.shape
        if min(sides) > 0 and sides[0] == 3:
            return {"size": sides[1:]}
        if min(sides) > 0 and sides[2] == 3:
            return {"size": sides[:2], "layout": "nhwc"}
    return {}
