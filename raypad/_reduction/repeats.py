"""Finding filenames that occur more than once. Only their hashes move between tasks, and names then confirm them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypad._datasets.buckets import bucket_count
from raypad._datasets.tables.columns import hashes
from raypad._metrics.hashing import Hashes
from raypad._reduction.buckets import scatter_hashes
from raypad._reduction.scores import Part, Scores, table_of, unmatched_listing
from raypad._reduction.tasks import map_parts
from raypad._runtime.console import counted, some
from raypad._runtime.workers import Handle, Workers, scatter_each

_MOST_CONFIRMED = 1000
FRAMES_ADVICE = "If such rows are frames of one video, give --per filename."


class Repeats(NamedTuple):
    """How many filenames occur more than once, and some of them."""

    total: int
    filenames: list[str]


def repeated_filenames(parts: Sequence[Handle], rows: int, workers: Workers) -> Repeats:
    """In a pass of its own over the parts."""
    count = bucket_count(rows)
    hash_buckets = [workers.scatter(count, _scatter_filename_hashes, part, count) for part in parts]
    return _find_repeats(parts, hash_buckets, workers)


def note_repeats(scores: Scores, hash_buckets: Sequence[Sequence[Handle]], workers: Workers) -> Scores:
    """For rows that carry their own labels. Two folders may well hold one name, so each row still counts.

    `hash_buckets` has the filenames' hashes of each part, by bucket.
    """
    total, filenames = _find_repeats(scores.parts, hash_buckets, workers)
    if not total:
        return scores
    note = f"{counted(total, 'filename')} repeated, each row counted as an image: {some(filenames, total)}."
    return replace(
        scores,
        repeated=total,
        notes=(*scores.notes, f"{note} {FRAMES_ADVICE}"),
        unmatched=unmatched_listing(pa.array(filenames), "repeated"),
    )


def _find_repeats(parts: Sequence[Handle], hash_buckets: Sequence[Sequence[Handle]], workers: Workers) -> Repeats:
    buckets = list(zip(*hash_buckets, strict=True))
    searches = list(scatter_each(workers, 2, _repeated_hashes, buckets))
    totals = [workers.get(total) for total, _ in searches]
    if not sum(totals):
        return Repeats(0, [])

    # Two different names can share a hash.
    suspects = np.concatenate([workers.get(examples) for _, examples in searches])[:_MOST_CONFIRMED]
    occurrences = sum(map_parts(workers, _count_filenames, parts, suspects), Counter[str]())
    confirmed = sorted(filename for filename, times in occurrences.items() if times > 1)
    unchecked = sum(totals) - len(suspects)
    return Repeats(unchecked + len(confirmed), confirmed)


def _filenames(part: Part) -> pa.ChunkedArray:
    return table_of(part, ["filename"])["filename"].drop_null()


def _scatter_filename_hashes(part: Part, count: int) -> list[Hashes]:
    return scatter_hashes(hashes(_filenames(part)), count)


def _repeated_hashes(*bucket: Hashes) -> tuple[int, Hashes]:
    """How many hashes are repeated in one bucket, and some of them."""
    ordered = np.concatenate(bucket)
    ordered.sort()
    is_repeat = ordered[1:] == ordered[:-1]
    repeated = np.unique(ordered[1:][is_repeat])
    return len(repeated), repeated[:_MOST_CONFIRMED]


def _count_filenames(part: Part, suspects: Hashes) -> Counter[str]:
    """How often each filename with one of these hashes occurs."""
    filenames = _filenames(part)
    is_suspect = pc.is_in(pa.array(hashes(filenames)), pa.array(suspects))
    counts = pc.value_counts(filenames.filter(is_suspect))
    return Counter({row["values"]: row["counts"] for row in counts.to_pylist()})
