"""Which models were trained on erased images. Their weights cannot be made to forget them."""

from collections.abc import Collection, Iterator, Mapping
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
    record = _record_of(uri)
    if record is None:
        return TrainedModel(name, None)
    erased = hashes(as_text(pa.array(list(digests), pa.string())))
    return TrainedModel(name, int(np.isin(erased, record.seen_hashes()).sum()))


def features_elsewhere(models: Mapping[str, str], digests: Collection[str], store: str) -> Iterator[str]:
    """A sentence for each of these models, by name, whose training left features of the images in another store."""
    for name, uri in models.items():
        record = _record_of(uri)
        if record is None or record.features is None or not trained_on(name, uri, digests).images:
            continue
        other_store = record.features.rpartition("/features/")[0]
        if other_store != files.redacted(store):
            yield f"The training of {name} kept features of these images. Run this again with --out {other_store}."


def _record_of(uri: str) -> TrainingRecord | None:
    file = files.stat(f"{uri}/{training_record.FILE}")
    if file is None:
        return None
    try:
        return TrainingRecord.model_validate_json(files.read(file.uri))
    except ValidationError:  # Other tools write files of this name too.
        return None
