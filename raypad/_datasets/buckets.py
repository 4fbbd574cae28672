"""Splitting a table by the hash of a key, so that the rows of many tables with one key fall into one bucket."""

from itertools import pairwise

import numpy as np
import pyarrow as pa

from raypad._datasets import tables
from raypad._datasets.tables.columns import hashes

MOST_BUCKETS = 128
# Rows are looked up and reordered several times as fast while they fit the processor's cache.
CACHED_ROWS = 65_536


def bucket_count(rows: int) -> int:
    """Enough that a task can hold one bucket."""
    return min(MOST_BUCKETS, rows // tables.PART_ROWS + 1)


def split_into_buckets(table: pa.Table, count: int, key: str) -> list[pa.Table]:
    """The table's rows in each of `count` buckets, in their order. The `key` is a column of text."""
    if count == 1 or not len(table):
        return [table] * count
    buckets = (hashes(table[key].cast(pa.large_string())) % np.uint64(count)).astype(np.uint8)
    pieces: list[list[pa.RecordBatch]] = [[] for _ in range(count)]
    start = 0
    for block in table.combine_chunks().to_batches(CACHED_ROWS):
        block_buckets = buckets[start : start + len(block)]
        start += len(block)
        ordered = block.take(block_buckets.argsort(kind="stable"))
        bounds = [0, *np.bincount(block_buckets, minlength=count).cumsum().tolist()]
        for of_bucket, (first, end) in zip(pieces, pairwise(bounds), strict=True):
            of_bucket.append(ordered.slice(first, end - first))
    return [pa.table(pa.concat_batches(of_bucket)) for of_bucket in pieces]
