"""Which models were trained on erased images. Their weights cannot be made to forget them."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pydantic import ValidationError

from raypad._datasets.tables.columns import as_text, hashes
from raypad._models import training_record
from raypad._models.folder import content_digest, open_model
from raypad._models.training_record import TrainingRecord
from raypad._runtime import files
from raypad._runtime.names import is_in_mlflow, is_yaml_file
from raypad.errors import InputError


@dataclass(frozen=True)
class TrainedModel:
    """`images` counts the erased ones among its training and validation images. None if it has no record of those."""

    model: str
    images: int | None


def training_of(uri: str, registry: str | None = None) -> TrainingRecord | None:
    """None for a model that `raypad train` did not make. `registry` is the MLflow that a `models:/` name is in."""
    if is_in_mlflow(uri) or is_yaml_file(uri):
        return open_model("", uri, content_digest, tracking_uri=registry).training
    file = files.stat(f"{uri}/{training_record.FILE}")
    if file is None:
        if not files.stat(uri) and not files.list_files(uri):
            raise InputError(f"There is no model at {files.redacted(uri)}. Check the path.")
        return None
    try:
        return TrainingRecord.model_validate_json(files.read(file.uri))
    except ValidationError:  # Other tools write files of this name too.
        return None


def trained_on(name: str, record: TrainingRecord | None, digests: Collection[str]) -> TrainedModel:
    if record is None:
        return TrainedModel(name, None)
    erased = hashes(as_text(pa.array(list(digests), pa.string())))
    return TrainedModel(name, int(np.isin(erased, record.seen_hashes()).sum()))


def left_by_training(
    records: Mapping[str, TrainingRecord | None], digests: Collection[str], store: str
) -> Iterator[str]:
    """Sentences on what the training of these models, by name, has left of the images outside the `store`."""
    for name, record in records.items():
        if record is None or not trained_on(name, record, digests).images:
            continue
        features_store = (record.features or "").rpartition("/features/")[0]
        if features_store and features_store != files.redacted(store):
            yield f"The training of {name} kept features of these images. Run this again with --out {features_store}."
        if record.mlflow_run:
            yield (
                f"MLflow may hold a copy of {name}, logged by its run {record.mlflow_run}. "
                "Delete that model and its registered versions."
            )
