"""A second pass over the parts that gathers what the bootstrap resamples."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from raypad._datasets.tables.columns import as_text, hashes
from raypad._metrics.bootstrap import Sample
from raypad._metrics.curve import Counts, Floats
from raypad._metrics.hashing import Hashes, mix
from raypad._reduction.rows import Cell, RowSelection, select
from raypad._reduction.scores import Stored, table_of
from raypad._runtime.workers import Handle, Workers

GROUPED_FROM_ROWS = 100_000
_GROUPS = 256
_MOST_BINS = 1024
_MOST_COUNTERS = 32_000_000

# From a set of cells to their sample.
Sampler = Callable[[Sequence[int]], Sample]


@dataclass(frozen=True)
class _Images:
    cell: Counts
    scores: Floats
    subjects: Hashes


def _images(part: Stored | pa.Table, index: int, selection: RowSelection, numbers: Mapping[Cell, int]) -> _Images:
    """An image with no subject is its own, known by its filename or else by its position."""
    rows = select(table_of(part), selection)
    subjects = mix(np.arange(len(rows.scores), dtype=np.uint64) + np.uint64(index << 40))
    for name in ("filename", "subject"):
        if name in rows.table.column_names:
            text = as_text(rows.table[name])
            subjects = np.where(text.is_valid().to_numpy(zero_copy_only=False), hashes(text), subjects)
    kept = slice(None) if rows.kept is None else rows.kept
    cell = np.array([numbers[each] for each in rows.cells], np.int64)[rows.cell]
    return _Images(cell[kept], rows.scores[kept], subjects[kept])


def each_image(parts: Sequence[Handle], selection: RowSelection, cells: Sequence[Cell], workers: Workers) -> Sampler:
    numbers = {cell: number for number, cell in enumerate(cells)}
    handles = [workers.submit(_images, part, index, selection, numbers) for index, part in enumerate(parts)]
    gathered: list[_Images] = [workers.get(handle) for handle in handles]
    cell, scores, subjects = (np.concatenate([vars(each)[name] for each in gathered]) for name in vars(gathered[0]))
    order = scores.argsort()
    cell, scores, subjects = cell[order], scores[order], subjects[order]

    def sample(chosen: Sequence[int]) -> Sample:
        inside = np.isin(cell, chosen)
        return Sample(scores[inside], subjects[inside])

    return sample


def _count(
    part: Stored | pa.Table, index: int, selection: RowSelection, numbers: Mapping[Cell, int], edges: Floats
) -> np.ndarray:
    images = _images(part, index, selection, numbers)
    group = (images.subjects % np.uint64(_GROUPS)).astype(np.int64)
    counter = (images.cell * len(edges) + edges.searchsorted(images.scores, "right") - 1) * _GROUPS + group
    counts = np.bincount(counter, minlength=len(numbers) * len(edges) * _GROUPS)
    return counts.astype(np.min_scalar_type(counts.max()))


def grouped(
    parts: Sequence[Handle], selection: RowSelection, cells: Sequence[Cell], thresholds: Floats, workers: Workers
) -> Sampler:
    """Subjects hashed into a few groups, which are as independent as they are, and scores binned at `thresholds`."""
    edges = np.unique(np.append(thresholds, -np.inf))
    most = min(_MOST_BINS, max(8, _MOST_COUNTERS // _GROUPS // len(cells)))
    edges = edges[:: -(-len(edges) // most)]
    numbers = {cell: number for number, cell in enumerate(cells)}
    handles = [workers.submit(_count, part, index, selection, numbers, edges) for index, part in enumerate(parts)]
    counts = np.zeros((len(cells), len(edges), _GROUPS), np.int64)
    while handles:
        counts += workers.get(handles.pop()).reshape(counts.shape)

    def sample(chosen: Sequence[int]) -> Sample:
        binned = counts[list(chosen)].sum(0)
        bins, groups = np.flatnonzero(binned.any(1)), np.flatnonzero(binned.any(0))
        return Sample(edges[bins], groups.astype(np.uint64), binned[np.ix_(bins, groups)])

    return sample
