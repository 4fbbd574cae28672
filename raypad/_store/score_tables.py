"""Score tables: what one model made of some images, which are known by their content.

Every worker uses this module, so it imports nothing heavy.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypad._datasets.tables.columns import hashes
from raypad._models.protocol import Outcome
from raypad._runtime.text import column_name
from raypad._runtime.workers import Workers, values_of_each
from raypad._store.image_index import IMAGE, QUAD, ImageIndex
from raypad._store.layout import Store, read_record, write_record
from raypad._store.table_folders import StoredTable, TableFolder, mergeable_batches, read_intact

# raypad's names for a dataset's columns are in lower case, so none can be one of these.
DECODER_COLUMN = "raypad.Decoder"
CONFIDENCE_COLUMN = "raypad.Confidence"  # The finder's, in the crop. Older tables lack it.

# In the order of Outcome's fields.
OUTCOME_TYPES = {
    "score": pa.float64(),
    "failure": pa.string(),
    "seconds": pa.float64(),
    "class": pa.int8(),
    "whole_frame": pa.bool_(),
    DECODER_COLUMN: pa.string(),
    CONFIDENCE_COLUMN: pa.float32(),
}
SCHEMA = pa.schema({IMAGE: pa.string(), QUAD: pa.string(), **OUTCOME_TYPES})

SCORES = "scores"
# This kind has a whole unit's rows of the index too, in one more column. That spares a worker a second write.
SCORES_WITH_ROWS = "unit"
INDEX_COLUMN = "raypad.Index"

FOLDER = "scores"
_MODEL_RECORD = "model.json"


def stored_column_name(name: str) -> str:
    """What a dataset's column is called beside scores: the same, unless an outcome has such a column."""
    if column_name(name) in OUTCOME_TYPES:
        return f"dataset_{name}"
    return name


@dataclass(frozen=True)
class ScoreStore:
    """The score tables of a store. A `model` is a model's fingerprint."""

    store: Store

    def folder(self, model: str) -> TableFolder:
        return TableFolder(f"{self.store.uri}/{FOLDER}/{model}", self.store.writable)

    def commit(self, model: str, rows: pa.Table, outcomes: Mapping[int, Outcome], *, with_rows: bool = False) -> None:
        """Store the outcomes of some of a unit's `rows` of the index, by position, whole or not at all.

        `with_rows` is for a unit that the index lacks, all of whose rows have an outcome.
        """
        positions = sorted(outcomes)
        values_by_field = zip(*(outcomes[position] for position in positions), strict=True)
        arrays = [pa.array(values, kind) for values, kind in zip(values_by_field, OUTCOME_TYPES.values(), strict=True)]
        table = pa.table([rows[IMAGE].take(positions), rows[QUAD].take(positions), *arrays], schema=SCHEMA)
        if with_rows:
            self.folder(model).add(SCORES_WITH_ROWS, table.append_column(INDEX_COLUMN, rows.to_struct_array()))
        else:
            self.folder(model).add(SCORES, table)

    def compact(self, model: str, tables: Sequence[StoredTable], workers: Workers) -> bool:
        """Merge these tables where that is due, and give the index the rows that any carries. Says whether it was."""
        if not self.store.writable:
            return False
        with_rows = [table for table in tables if table.kind == SCORES_WITH_ROWS]
        values_of_each(workers, partial(self._take_apart, model), mergeable_batches(with_rows))
        plain = [table for table in tables if table.kind == SCORES]
        return self.folder(model).compact(plain, merge_scores, workers) or bool(with_rows)

    def _take_apart(self, model: str, batch: Sequence[StoredTable]) -> None:
        if tables := read_intact(batch):
            ImageIndex(self.store).add([pa.Table.from_struct_array(table[INDEX_COLUMN]) for table in tables])
            self.folder(model).replace(batch, SCORES, merge_scores(tables))

    def model_record(self, model: str) -> dict[str, Any] | None:
        """What `record_model` stored, or None if this model has never been run."""
        return read_record(f"{self.folder(model).uri}/{_MODEL_RECORD}")

    def record_model(self, model: str, record: dict[str, Any]) -> None:
        """Say which model a fingerprint stands for. The first writer's record stays."""
        write_record(f"{self.folder(model).uri}/{_MODEL_RECORD}", record, replace=False)


def all_rows(tables: Sequence[pa.Table]) -> pa.Table:
    return pa.concat_tables([SCHEMA.empty_table(), *map(_in_schema, tables)])


def _in_schema(table: pa.Table) -> pa.Table:
    if CONFIDENCE_COLUMN not in table.column_names:
        table = table.append_column(CONFIDENCE_COLUMN, pa.nulls(len(table), OUTCOME_TYPES[CONFIDENCE_COLUMN]))
    return table.select(SCHEMA.names)


def best_rows(scores: pa.Table, keys: pa.ChunkedArray, *, with_quads: bool) -> pa.Array:
    """For each key, the row of `scores` that counts, or null. Its tables go from the newest to the oldest.

    A score comes before a failure, and a later failure before an earlier. Of two scores, which differ at most by
    rounding, the lower counts, so that it does not matter which tables hold them.
    """
    keys = keys.cast(pa.large_string())
    score_keys = keys_of(scores, with_quads=with_quads).cast(pa.large_string())
    score_hashes = hashes(score_keys)
    order = pa.array(np.arange(len(scores)))
    if (np.diff(np.sort(score_hashes)) == 0).any():
        order = pc.sort_indices(scores["score"])  # The sort is stable, and puts nulls last.

    # Numbers are looked up many times as fast as texts, but two keys may share one.
    key_hashes = pa.array(hashes(keys))
    rows = order.take(pc.index_in(key_hashes, pa.array(score_hashes).take(order)))
    if pc.any(pc.not_equal(score_keys.take(rows), keys)).as_py():
        return order.take(pc.index_in(keys, score_keys.take(order)).combine_chunks())
    return rows


def keys_of(table: pa.Table, *, with_quads: bool) -> pa.ChunkedArray:
    """What a score is found by."""
    if with_quads:
        return pc.binary_join_element_wise(table[IMAGE], table[QUAD], "")
    return table[IMAGE]


def merge_scores(tables: Sequence[pa.Table]) -> pa.Table:
    scores = all_rows(tables)
    best = best_rows(scores, keys_of(scores, with_quads=True), with_quads=True)
    return scores.filter(best.to_numpy() == np.arange(len(scores)))
