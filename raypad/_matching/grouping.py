"""Grouping comparisons: bringing each person's into one part, and finding the groups within a part.

Within a part, rows are sorted by a hash of the columns to group by. NumPy's `reduceat` then gives one value for each
group, from the positions at which the groups start.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from raypad._datasets import tables
from raypad._datasets.buckets import bucket_count
from raypad._datasets.tables.columns import hashes
from raypad._metrics.hashing import Hashes, mix
from raypad._reduction.buckets import scatter_rows
from raypad._reduction.scores import Scores
from raypad._runtime.workers import Workers


def partition_by_person(scores: Scores, workers: Workers) -> Scores:
    """The same rows in new parts, so that no transaction or search is split between two. Rows keep their order."""
    buckets = bucket_count(scores.rows)
    key = "probe_subject" if "probe_subject" in scores.columns else "transaction"
    buckets_by_part = [workers.scatter(buckets, scatter_rows, part, buckets, key) for part in scores.parts]
    pieces_by_bucket = zip(*buckets_by_part, strict=True)
    columns = list(dict.fromkeys(scores.columns))
    parts = [workers.submit(_concatenate, columns, *pieces) for pieces in pieces_by_bucket]
    return replace(scores, parts=parts)


def _concatenate(columns: Sequence[str], *pieces: pa.Table) -> pa.Table:
    """Each piece is an argument of its own, because only those arrive as values in place of handles."""
    return tables.concatenate(pieces, columns)


def group_keys(table: pa.Table, *columns: str) -> Hashes:
    """For each row, one hash of its values in these columns."""
    keys = np.zeros(len(table), np.uint64)
    for name in columns:
        keys = mix(keys) ^ hashes(table[name].combine_chunks())
    return keys


def group_starts(sorted_keys: Hashes) -> np.ndarray:
    """The position at which each run of equal keys begins."""
    is_start = np.ones(len(sorted_keys), bool)
    is_start[1:] = sorted_keys[1:] != sorted_keys[:-1]
    return np.flatnonzero(is_start)


def group_sizes(starts: np.ndarray, rows: int) -> np.ndarray:
    return np.diff(starts, append=rows)
