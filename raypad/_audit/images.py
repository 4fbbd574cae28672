"""From datasets to one table with a row for each image: what is said of it, and what it measures."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from raypad._datasets import tables
from raypad._datasets.labels import doubtful_labels_warning, ingested_label_of, map_entry_for
from raypad._datasets.tables.columns import as_text, encode
from raypad._datasets.tables.where import filter_rows, listed
from raypad._reduction.label_join import LabelJoin
from raypad._reduction.request import Request
from raypad._reduction.scores import Scores, table_of
from raypad._runtime import files
from raypad._runtime.console import say
from raypad._runtime.options import TableOptions
from raypad._runtime.text import folded
from raypad._runtime.workers import InProcess, Workers
from raypad._store.image_columns import IMAGE_COLUMNS, image_columns_among, with_image_columns
from raypad._store.image_index import FACT_TYPES, IMAGE
from raypad._store.image_rows import load_rows
from raypad._store.layout import Store, open_store
from raypad._store.measure_tables import MEASURE_TYPES, Measured, MeasureStore, with_measures
from raypad._store.plan import Dataset, plan_dataset
from raypad._store.score_tables import stored_column_name
from raypad._store.table_folders import retrying
from raypad.errors import InputError

DATASET = "raypad.Dataset"
# What a label means: `bona_fide`, a species, or null.
LABEL = "raypad.Label"

Rows = NDArray[np.int64]

_DESCRIBING_COLUMNS = ("filename", "label", "subject", "split")


def plan_datasets(
    locations: Mapping[str, Sequence[str]],
    options: TableOptions,
    request: Request,
    labels: tables.Source | None,
    out: str | None,
) -> list[Dataset]:
    """Refuse bad input before an image is read or the store is made."""
    store = open_store(out, writable=False) if out else None
    datasets = []
    for name, uris in locations.items():
        for uri in uris:
            if store and f"{store.uri}/".startswith(f"{uri}/"):
                raise InputError(f"The store would lie inside {files.redacted(uri)}. Give another --out.")
        dataset = plan_dataset(name, uris, options._renames(), store)
        columns = [*map(stored_column_name, dataset.columns), *(labels.columns if labels else ()), *IMAGE_COLUMNS]
        request.require(dict.fromkeys(columns), dataset.location)
        datasets.append(dataset)
    shards = [unit.shard for dataset in datasets for unit in dataset.units]
    written = {name for shard in shards for name in (*shard.types, *shard.partitions)}
    tables.name_unused_options(options, [labels], roles=[*_columns_read(request), "image"], other_columns=written)
    return datasets


def measured_images(
    datasets: Sequence[Dataset], store: Store | None, request: Request, labels: tables.Source | None, readers: Workers
) -> tuple[pa.Table, int]:
    """The table, and how many images had to be decoded for it."""
    units = list({unit.id: unit for dataset in datasets for unit in dataset.units}.values())
    label_columns = labels.columns if labels else []

    def measure_and_read() -> tuple[list[pa.Table], int]:
        # A store that is not writable holds its new tables in memory.
        measure_store = MeasureStore(store or Store("", writable=False))
        measured = measure_store.stored() if store else Measured()
        measure_store.complete(measured, units, readers)
        return [_rows_of(dataset, measured, request, label_columns) for dataset in datasets], measured.decoded

    all_rows, decoded = retrying(measure_and_read)
    if labels:
        all_rows = _with_labels(all_rows, datasets, labels, request)
    kept = [_rows_asked_for(rows, dataset, request) for rows, dataset in zip(all_rows, datasets, strict=True)]
    columns = [DATASET, IMAGE, *FACT_TYPES, *MEASURE_TYPES, *_columns_read(request)]
    images = tables.concatenate(kept, columns)
    for name in _DESCRIBING_COLUMNS:
        images = images.set_column(columns.index(name), name, _as_names(images[name], name))
    return images.append_column(LABEL, _meanings(images["label"], request.label_map)), decoded


def _columns_read(request: Request) -> list[str]:
    return list(dict.fromkeys([*_DESCRIBING_COLUMNS, *request.by, *request.where]))


def _rows_of(dataset: Dataset, measured: Measured, request: Request, label_columns: Sequence[str]) -> pa.Table:
    wanted = _columns_read(request)
    rows = load_rows(dataset.units, [*wanted, *FACT_TYPES], measured.index, InProcess())
    rows = with_measures(rows, measured.tables, list(MEASURE_TYPES))
    rows = with_image_columns(rows, image_columns_among(wanted, [*rows.columns, *label_columns]))
    return pa.concat_tables(rows.buckets)


def _with_labels(
    all_rows: Sequence[pa.Table], datasets: Sequence[Dataset], labels: tables.Source, request: Request
) -> list[pa.Table]:
    """The join is that of `evaluate`, so the rows go as the scores of no model."""
    join = LabelJoin(
        labels=labels,
        wanted=_columns_read(request),
        complete=False,
        shared=len(datasets) > 1,
        join=request.join,
        label_map=request.label_map,
    )
    labelled = []
    for rows, dataset in zip(all_rows, datasets, strict=True):
        unscored = rows.append_column("score", pa.nulls(len(rows), pa.float64()))
        scores = Scores(
            model="the audit",
            dataset=dataset.name,
            higher="attack",
            parts=[unscored],
            columns=unscored.column_names,
            rows=len(rows),
            ingested=True,
        )
        joined = join.apply(scores, InProcess())
        if joined.repeated:
            raise InputError(f"{dataset.location} repeats filenames, so --labels cannot name them. Rename those.")
        for note in joined.notes:
            say(f"{dataset.name}: {note}")
        labelled.append(tables.concatenate([table_of(part) for part in joined.parts], joined.columns))
    return labelled


def _rows_asked_for(rows: pa.Table, dataset: Dataset, request: Request) -> pa.Table:
    rows = filter_rows(rows, request.where, request.label_map)
    if not len(rows):
        conditions = " and ".join(map(str, listed(request.where)))
        raise InputError(f"No image of {dataset.location} has {conditions}. Check --where.")
    return rows.append_column(DATASET, pa.repeat(dataset.name, len(rows)))


def _as_names(column: pa.ChunkedArray, name: str) -> pa.Array:
    if pa.types.is_nested(column.type):
        raise InputError(f"The column {name!r} holds {column.type}. It must hold text or a number in each row.")
    return as_text(column)


def _meanings(written: pa.ChunkedArray, label_map: Mapping[str, str]) -> pa.Array:
    codes, texts = encode(written, str)
    if warning := doubtful_labels_warning(texts, label_map):
        say(warning)
    meanings = [
        ingested_label_of(text, label_map) if text or map_entry_for(text, label_map) is not None else None
        for text in texts
    ]
    return pa.array(meanings, pa.string()).take(codes)


def rows_of_dataset(images: pa.Table, name: str) -> Rows:
    return np.flatnonzero(pc.equal(images[DATASET], name).to_numpy())


def each_dataset(images: pa.Table) -> Iterator[tuple[str, pa.Table]]:
    """A dataset's rows lie together."""
    for name in images[DATASET].unique().to_pylist():
        rows = rows_of_dataset(images, name)
        yield name, images.slice(rows[0], len(rows))


def folded_codes(column: pa.ChunkedArray) -> tuple[Rows, list[str]]:
    """A code for each row, and the text of each code. Values that differ only by case or spaces have one code."""
    codes, texts = encode(column, folded)
    distinct, merged_codes = np.unique(texts, return_inverse=True)
    return merged_codes[codes], distinct.tolist()
