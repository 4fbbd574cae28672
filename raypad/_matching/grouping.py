"""Bringing each person's comparisons into one part, and working on runs of equal keys there."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from raypad._datasets import tables
from raypad._datasets.tables.columns import hashes
from raypad._metrics.hashing import Hashes, mix
from raypad._reduction.label_join import bucket_count, scatter_rows
from raypad._reduction.scores import Scores
from raypad._runtime.workers import Workers


def _gather(columns: Sequence[str], *pieces: pa.Table) -> pa.Table:
    return tables.concatenate(pieces, columns)


def by_person(scores: Scores, workers: Workers) -> Scores:
    """A transaction and a search each have one probe subject. Rows keep their order."""
    count = bucket_count(scores.rows)
    scattered = [workers.scatter(count, scatter_rows, part, count, "probe_subject") for part in scores.parts]
    columns = list(dict.fromkeys(scores.columns))
    return replace(scores, parts=[workers.submit(_gather, columns, *pieces) for pieces in zip(*scattered, strict=True)])


def key_of(table: pa.Table, *columns: str) -> Hashes:
    key = np.zeros(len(table), np.uint64)
    for name in columns:
        key = mix(key) ^ hashes(table[name].combine_chunks())
    return key


def starts_of(ordered: Hashes) -> np.ndarray:
    """Where each run of equal keys begins."""
    return np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)])
