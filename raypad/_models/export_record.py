"""`export.json`: what `raypad export` leaves beside a model, for its deployer and for `raypad score`."""

from typing import Literal

from pydantic import BaseModel, ValidationError

from raypad._models.contents import Contents
from raypad._runtime import files
from raypad.results import Proportion

FILE = "export.json"


class ModelThreshold(BaseModel, frozen=True, defer_build=True):
    """`score >= value` means the class that the model's `higher` names. `source` says how it was chosen."""

    value: float
    source: str


class MeasuredRates(BaseModel, frozen=True, defer_build=True):
    """The errors at the threshold on some `images`. Those that it `was_chosen_on` flatter it.

    `apcer` is of all attacks pooled, and `species` has that of each, where it is known.
    """

    images: str
    was_chosen_on: bool
    apcer: float | None
    bpcer: float | None
    attacks: Proportion
    bona_fide: Proportion
    species: dict[str, Proportion] = {}


class ExportCheck(BaseModel, frozen=True, defer_build=True):
    """The exported scores against raypad's own, on `count` of the `images`.

    A difference is a share of the score, or absolute where that is under 1. `problem` says why the check failed.
    """

    passed: bool
    images: str
    count: int
    largest_difference: float | None
    tolerance: float
    changed_verdicts: int | None
    problem: str | None = None


class Exported(BaseModel, frozen=True, defer_build=True):
    """`preprocessing` lists what must be done to a photo before the network."""

    format: Literal[1] = 1
    kind: Literal["export"] = "export"
    model: str
    model_digest: str
    input_shape: list[int | str]
    preprocessing: list[str]
    higher: Literal["attack", "bona_fide"]
    threshold: ModelThreshold | None
    rates: list[MeasuredRates]
    check: ExportCheck
    created: str
    versions: dict[str, str]


def read_export_record(contents: Contents) -> Exported | None:
    """None unless `raypad export` made the model."""
    if FILE not in contents.members:
        return None
    return _parsed(contents.read(FILE))


def is_export(folder: str) -> bool:
    file = files.stat(f"{folder}/{FILE}")
    return file is not None and _parsed(files.read(file.uri)) is not None


def _parsed(data: bytes) -> Exported | None:
    try:
        return Exported.model_validate_json(data.decode("utf-8-sig"))
    except (UnicodeDecodeError, ValidationError):  # Other tools write files of this name too.
        return None
