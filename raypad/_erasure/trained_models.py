"""Which models were trained on erased images. Their weights cannot be made to forget them."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pydantic import ValidationError

from raypad._datasets.tables.columns import as_text, hashes
from raypad._models import training_record
from raypad._models.training_record import TrainingRecord
from raypad._runtime import files
from raypad.errors import InputError


@dataclass(frozen=True)
class TrainedModel:
    """`images` counts the erased ones among its training and validation images. None if it has no record of those."""

    model: str
    images: int | None


def require_model(uri: str) -> None:
    if not files.stat(uri) and not files.list_files(uri):
        raise InputError(f"There is no model at {files.redacted(uri)}. Check the path.")


def trained_on(name: str, uri: str, digests: Collection[str]) -> TrainedModel:
    file = files.stat(f"{uri}/{training_record.FILE}")
    if file is None:
        return TrainedModel(name, None)
    try:
        seen = TrainingRecord.model_validate_json(files.read(file.uri)).seen_hashes()
    except ValidationError:  # Other tools write files of this name too.
        return TrainedModel(name, None)
    erased = hashes(as_text(pa.array(list(digests), pa.string())))
    return TrainedModel(name, int(np.isin(erased, seen).sum()))
