"""Bringing rows with one key together, at any size: each part is split by the key's hash into the same buckets."""

import numpy as np
import pyarrow as pa

from raypad._datasets import tables
from raypad._datasets.tables.columns import hashes
from raypad._metrics.hashing import Hashes
from raypad._reduction.scores import Part, table_of

_MOST_BUCKETS = 128


def bucket_count(rows: int) -> int:
    """Enough that a task can hold one bucket."""
    return min(_MOST_BUCKETS, rows // tables.PART_ROWS + 1)


def scatter_hashes(key_hashes: Hashes, count: int) -> list[Hashes]:
    """The hashes in each of `count` buckets. Their order does not matter, so a sort, which is fastest, divides them."""
    if count == 1:
        return [key_hashes]
    ordered = np.sort(key_hashes)
    splitters = np.arange(1, count, dtype=np.uint64) * np.uint64(2**64 // count)
    return np.split(ordered, ordered.searchsorted(splitters))


def scatter_rows(part: Part, count: int, key: str = "filename") -> list[pa.Table]:
    """The part's rows in each of `count` buckets, in their order."""
    table = table_of(part)
    if count == 1:
        return [table]
    buckets = (hashes(table[key]) % np.uint64(count)).astype(np.uint8)
    bucket_ends = np.bincount(buckets, minlength=count).cumsum()
    rows_by_bucket = np.split(buckets.argsort(kind="stable"), bucket_ends[:-1])
    return [table.take(rows) for rows in rows_by_bucket]
