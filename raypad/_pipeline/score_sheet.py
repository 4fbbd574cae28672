"""The table that `raypad score` writes: a row for each image, and the columns of each model."""

import io
from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from raypad._datasets.labels import BONA_FIDE
from raypad._datasets.loose_images import LooseImages
from raypad._pipeline.execution import ScoredPlan
from raypad._reporting.escaping import as_csv
from raypad._runtime.options import Higher
from raypad._runtime.text import column_name
from raypad._store.image_rows import POSITION
from raypad._store.plan import Dataset
from raypad.errors import InputError

ATTACK = "attack"

_FORMATS = ("csv", "parquet")
_MODEL_COLUMNS = ("score", "verdict", "failure")
_CSV_BATCH_ROWS = 10_000


def format_of(location: str) -> str:
    ending = location.rpartition(".")[2].lower()
    if ending not in _FORMATS:
        raise InputError(f"Cannot write scores to {location!r}. End its name with .csv or .parquet.")
    return ending


def column_names(models: Sequence[str]) -> dict[str, dict[str, str]]:
    """By model, what its score, verdict and failure are called. A table's reader ignores case, so names must differ."""
    if len(models) == 1:
        return {models[0]: {column: column for column in _MODEL_COLUMNS}}
    names = {model: {"score": model, "verdict": f"{model}_verdict", "failure": f"{model}_failure"} for model in models}
    taken = {"filename", "label"}
    for model, own_names in names.items():
        for name in map(column_name, own_names.values()):
            if name in taken:
                raise InputError(
                    f"The model {model!r} cannot have the column {name!r}, which means something else in the table. "
                    "Give it another name, as --model NAME=MODEL."
                )
            taken.add(name)
    return names


def outcomes_of(scored_plan: ScoredPlan, model: str, dataset: Dataset) -> pa.Table:
    """The columns `filename`, `score`, `failure` and `whole_frame`, in the dataset's order."""
    buckets = scored_plan.stored.complete(scored_plan.plan.models[model], dataset)
    columns = [POSITION, "filename", "score", "failure", "whole_frame"]
    table = pa.concat_tables(scored_plan.workers.get(bucket).select(columns) for bucket in buckets).sort_by(POSITION)
    shards = [unit.shard for unit in dataset.units]
    # The store tidies names for matching, after which they may no longer open the files.
    if filenames := [name for shard in shards if isinstance(shard, LooseImages) for name in shard.filenames]:
        return table.drop_columns("filename").append_column("filename", pa.array(filenames))
    return table


def with_verdicts(outcomes: pa.Table, threshold: float, higher: Higher) -> pa.Table:
    """An image with no score is rejected, as it is in every rate."""
    compare = pc.greater_equal if higher == ATTACK else pc.less
    is_rejected = compare(outcomes["score"], threshold).fill_null(True)
    return outcomes.append_column("verdict", pc.if_else(is_rejected, ATTACK, BONA_FIDE))


def as_file(outcomes: Mapping[str, pa.Table], file_format: str) -> bytes:
    """Of the outcomes by model, in order of filename. All the scores come first, and the failures last."""
    names = column_names(list(outcomes))
    columns = {"filename": next(iter(outcomes.values()))["filename"]}
    for column in _MODEL_COLUMNS:
        for model, table in outcomes.items():
            if column in table.column_names:
                columns[names[model][column]] = table[column]
    sheet = pa.table(columns).sort_by("filename")
    if file_format == "csv":
        return as_csv(_rows(sheet))
    buffer = io.BytesIO()
    pq.write_table(sheet, buffer)
    return buffer.getvalue()


def _rows(sheet: pa.Table) -> Iterator[Sequence[object]]:
    yield sheet.column_names
    for batch in sheet.to_batches(_CSV_BATCH_ROWS):
        yield from zip(*batch.to_pydict().values(), strict=True)
