"""Completing the user's keys from a model's own files, and saying what to write where those are not enough."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from raypad._models.contents import Contents
from raypad._models.descriptions import hugging_face, mlmodel, weights_file
from raypad._models.descriptions.class_names import BONA_FIDE_KEY, classes_from, why_unclear
from raypad._models.descriptions.stated import Stated
from raypad._runtime.console import some
from raypad.errors import InputError

_EXAMPLES = {
    "kind": "kind: torchscript             # or torch_export; or timm for weights alone, with `architecture:`",
    "architecture": "architecture: resnet18        # timm's name for the network",
    "classes": "classes: [bona_fide, attack]  # its outputs in order; for a single one, `higher: attack` instead",
    "higher": "higher: attack                # or bona_fide: what a high output means",
    BONA_FIDE_KEY: "bona_fide: LABEL              # the label, or the output's number from 0",
    "size": "size: 224                     # or [height, width]",
    "mean": "mean: [0.485, 0.456, 0.406]   # as in training, for values from 0 to 1; [0, 0, 0] for none",
    "std": "std: [0.229, 0.224, 0.225]    # [1, 1, 1] for none",
}
# The kinds whose details are in another library's files.
_DESCRIBED_ELSEWHERE = (None, "transformers", "timm_hub", "mlflow")
# A library's centre crop is made for its own size.
_KEYS_OF_CROP = ("resize", "keep_proportions")


def completed(
    contents: Contents, given: Mapping[str, Any], location: str, place: str | None, *, trusted: bool
) -> tuple[Contents, dict[str, Any]]:
    """The files that the model at `location` needs, and all its keys. `place` is where the `given` ones stand."""
    stated = _stated(contents, given, location, trusted=trusted)
    if stated is None:
        if not given:
            raise InputError(_no_model(contents, location, trusted=trusted))
        return contents, dict(given)

    left_out = _KEYS_OF_CROP if "size" in given else ()
    values = {key: value for key, value in stated.values.items() if key not in left_out} | dict(given)
    if "kind" in stated.values:
        values["kind"] = stated.values["kind"]
    if classes := classes_from(stated.labels, values, place or location):
        values["classes"] = classes
    if stated.labels:
        values.pop(BONA_FIDE_KEY, None)

    if missing := _missing_keys(stated, values):
        raise InputError(_what_to_write(missing, stated.labels, location, place, trusted=trusted))
    if stated.files is not None:
        contents = contents.only([*stated.files, "model.yaml", values.get("weights"), values.get("finder")])
    return contents, values


def _stated(contents: Contents, given: Mapping[str, Any], location: str, *, trusted: bool) -> Stated | None:
    """None where the user's keys are all that there is."""
    kind = given.get("kind")
    if kind in _DESCRIBED_ELSEWHERE or (kind == "timm" and "architecture" not in given):
        if mlmodel.FILE in contents.members:
            return mlmodel.read(contents, location)
        if stated := hugging_face.read(contents, location):
            return stated
    stated = weights_file.read(contents, given, trusted=trusted)
    if stated and kind:
        return replace(stated, values={"weights": stated.values["weights"]}, unknown=())
    return stated


def _missing_keys(stated: Stated, values: Mapping[str, Any]) -> list[str]:
    missing = [key for key in stated.unknown if key not in values and key != "classes"]
    if "classes" in values:
        return missing
    if len(stated.labels) > 1:
        return [BONA_FIDE_KEY, *missing]
    if "higher" not in values and (stated.labels or "classes" in stated.unknown):
        return ["higher" if stated.labels else "classes", *missing]
    return missing


def _what_to_write(
    missing: Sequence[str], labels: Sequence[str], location: str, place: str | None, *, trusted: bool
) -> str:
    lines = [_EXAMPLES[key] for key in missing]
    if place:
        remedy = f"Add to {place}"
    elif trusted:
        remedy = "Write a file such as pad.yaml, and give that as the model"
        lines.insert(0, f"from: {location}")
    else:
        remedy = "Ask for a model.yaml, or write a file for --describe"
    if BONA_FIDE_KEY in missing:
        problem = why_unclear(labels, location)
    else:
        problem = f"{location} does not say all that raypad must know."
    return "\n    ".join([f"{problem} {remedy}, with the model's own values:", *lines])


def _no_model(contents: Contents, location: str, *, trusted: bool) -> str:
    if not trusted:
        return f"{location} has neither a model.yaml nor a Python script. Check the path."
    return (
        f"There is no model.yaml in {location}, nor a config.json of Hugging Face's or timm's, nor an MLmodel. It has "
        f"{some(contents.members, len(contents.members))}. Add a model.yaml, name one file of weights, or give a "
        "team's folder as --submission."
    )
