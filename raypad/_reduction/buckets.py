"""Bringing rows with one key together, at any size: each part is split by the key's hash into the same buckets."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from raypad._datasets import tables
from raypad._datasets.buckets import CACHED_ROWS, MOST_BUCKETS, bucket_count, split_into_buckets
from raypad._metrics.hashing import Hashes
from raypad._reduction.scores import Part, table_of
from raypad._runtime.workers import Handle, InProcess, Workers


def keyed_bucket_count(rows: int, workers: Workers) -> int:
    """For tasks that look up each row's key. On Ray every bucket costs a task and a transfer, so there they are few."""
    if not isinstance(workers, InProcess):
        return bucket_count(rows)
    return max(bucket_count(rows), min(MOST_BUCKETS, rows // CACHED_ROWS))


def scatter_hashes(key_hashes: Hashes, count: int) -> list[Hashes]:
    """The hashes in each of `count` buckets. Their order does not matter, so a sort, which is fastest, divides them."""
    if count == 1:
        return [key_hashes]
    ordered = np.sort(key_hashes)
    splitters = np.arange(1, count, dtype=np.uint64) * np.uint64(2**64 // count)
    return np.split(ordered, ordered.searchsorted(splitters))


def scatter_rows(part: Part, count: int, key: str = "filename") -> list[pa.Table]:
    """The part's rows in each of `count` buckets, in their order."""
    return split_into_buckets(table_of(part), count, key)


def gathered(buckets: Sequence[Handle], lengths: Sequence[int], workers: Workers) -> list[Handle]:
    """Parts for the reduce, which is slowed by many small ones. The `buckets` are tables with the same columns."""
    parts = []
    for run in tables.consecutive([(length,) for length in lengths], (tables.PART_ROWS // 2,)):
        neighbours = buckets[run.start : run.stop]
        parts.append(workers.submit(_concatenate, *neighbours) if len(neighbours) > 1 else neighbours[0])
    return parts


def _concatenate(*buckets: pa.Table) -> pa.Table:
    return tables.concatenate(buckets, buckets[0].column_names)
