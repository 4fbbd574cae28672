"""Looking up the scores of a dataset's rows by their images' content, at any size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from raypad._datasets.tables import PART_ROWS
from raypad._runtime.workers import Handle
from raypad._store.image_index import IMAGE
from raypad._store.image_rows import POSITION, IndexedRows
from raypad._store.score_tables import OUTCOME_TYPES, SCHEMA, all_rows, best_rows, keys_of
from raypad._store.table_folders import StoredTable

# Whether the store has an outcome for the row, be it a score or a failure.
FOUND = "raypad.Found"


def with_outcomes(rows: IndexedRows, tables: Sequence[StoredTable], *, with_quads: bool) -> list[Handle]:
    """Each bucket with FOUND and the columns of one model's outcomes. It may raise TableGoneError.

    `with_quads` is for a model that aligns a card by the corners that come with it.
    """
    # One bucket cannot hold all the scores of a model that has seen far larger datasets.
    is_too_much = len(rows.buckets) == 1 and sum(table.rows for table in tables) > PART_ROWS
    scores = rows.alongside(_read_scores, tables, rows.buckets[0] if is_too_much else None)
    return [
        rows.workers.submit(_join, with_quads, bucket, *bucket_scores)
        for bucket, bucket_scores in zip(rows.buckets, scores, strict=True)
    ]


def _read_scores(stored: StoredTable, only_of: pa.Table | None) -> pa.Table:
    table = stored.read()
    if table is None:
        return SCHEMA.empty_table()
    table = all_rows([table])
    if only_of is None:
        return table
    return table.filter(pc.is_in(table[IMAGE], only_of[IMAGE]))


def _join(with_quads: bool, bucket: pa.Table, *score_tables: pa.Table) -> pa.Table:
    scores = all_rows(score_tables)
    if len(scores) > 2 * PART_ROWS:  # The model has seen far larger datasets.
        scores = scores.filter(pc.is_in(scores[IMAGE], bucket[IMAGE]))
    matches = best_rows(scores, keys_of(bucket, with_quads=with_quads), with_quads=with_quads)
    joined = bucket.append_column(FOUND, pc.is_valid(matches))
    for name in OUTCOME_TYPES:
        joined = joined.append_column(name, scores[name].take(matches))
    return joined


@dataclass(frozen=True)
class Wanted:
    """Which rows need scoring, by position, and which of those are failures to try again."""

    rows: NDArray[np.bool_]
    retried: NDArray[np.bool_]


def wanted_rows(
    rows: IndexedRows, joined: Sequence[Handle], dataset_numbers: Sequence[int], *, with_quads: bool, retry: bool
) -> Wanted:
    """`joined` is what `with_outcomes` gave, and `dataset_numbers` says which dataset each unit belongs to.

    An image that several datasets have is wanted in the first of them only.
    """
    starts = rows.first_positions
    wanted = Wanted(rows=np.zeros(starts[-1], np.bool_), retried=np.zeros(starts[-1], np.bool_))
    numbers = np.array(dataset_numbers)
    handles = [rows.workers.submit(_wanted_in, bucket, starts, numbers, with_quads, retry) for bucket in joined]
    while handles:
        positions, is_retried = rows.workers.get(handles.pop())
        wanted.rows[positions] = True
        wanted.retried[positions[is_retried]] = True
    return wanted


def _wanted_in(
    joined: pa.Table, starts: NDArray[np.int64], dataset_numbers: NDArray[np.int64], with_quads: bool, retry: bool
) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    lacking = joined.filter(pc.is_null(joined["score"]) if retry else pc.invert(joined[FOUND]))
    positions = lacking[POSITION].to_numpy()
    datasets = dataset_numbers[starts.searchsorted(positions, "right") - 1]
    keys = keys_of(lacking, with_quads=with_quads)
    first_rows = pc.index_in(keys, keys).to_numpy()
    is_wanted = datasets == datasets[first_rows]
    return positions[is_wanted], lacking[FOUND].to_numpy()[is_wanted]


def count_found(rows: IndexedRows, joined: Sequence[Handle]) -> int:
    handles = [rows.workers.submit(_count_found, bucket) for bucket in joined]
    return sum(rows.workers.get(handle) for handle in handles)


def _count_found(joined: pa.Table) -> int:
    return int(pc.sum(joined[FOUND]).as_py() or 0)
