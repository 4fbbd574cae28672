"""A second pass over the parts, which gathers what the bootstrap resamples."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from raypad._datasets.tables.columns import as_text, hashes
from raypad._metrics.bootstrap import Sample
from raypad._metrics.curve import Counts, Floats
from raypad._metrics.hashing import Hashes, mix
from raypad._reduction.rows import Cell, RowSelection, select
from raypad._reduction.scores import Part, table_of
from raypad._runtime.workers import Handle, Workers

# Above this, subjects are resampled in groups, and scores in bins.
GROUPED_FROM_ROWS = 100_000
_GROUPS = 256
_FEWEST_BINS = 8
_MOST_BINS = 1024
_MOST_COUNTERS = 32_000_000


class Sampler(Protocol):
    subjects: Hashes  # of all samples

    def sample(self, cells: Sequence[int]) -> Sample:
        """The images of these cells, by number."""
        ...


@dataclass(frozen=True)
class _ScoredImages:
    cell_numbers: Counts
    scores: Floats
    subjects: Hashes


def _scored_images(part: Part, index: int, selection: RowSelection, cell_numbers: Mapping[Cell, int]) -> _ScoredImages:
    """An image with no subject is its own, known by its filename or else by its position in part number `index`."""
    rows = select(table_of(part), selection)
    positions = np.arange(len(rows.scores), dtype=np.uint64) + np.uint64(index << 40)
    subjects = mix(positions)
    for name in ("filename", "subject"):
        if name in rows.table.column_names:
            text = as_text(rows.table[name])
            is_named = text.is_valid().to_numpy(zero_copy_only=False)
            subjects = np.where(is_named, hashes(text), subjects)

    # A part numbers its cells in its own way.
    shared_numbers = np.array([cell_numbers[cell] for cell in rows.cells], np.int64)
    return _ScoredImages(
        cell_numbers=shared_numbers[rows.cell[rows.kept_rows]],
        scores=rows.scores[rows.kept_rows],
        subjects=subjects[rows.kept_rows],
    )


class ImageSampler:
    """Holds every image's score and subject in the driver."""

    def __init__(
        self, parts: Sequence[Handle], selection: RowSelection, cells: Sequence[Cell], workers: Workers
    ) -> None:
        numbers = {cell: number for number, cell in enumerate(cells)}
        handles = [workers.submit(_scored_images, part, index, selection, numbers) for index, part in enumerate(parts)]
        gathered: list[_ScoredImages] = [workers.get(handle) for handle in handles]
        self._scores = np.concatenate([images.scores for images in gathered])
        self.subjects = np.concatenate([images.subjects for images in gathered])

        cell_numbers = np.concatenate([images.cell_numbers for images in gathered])
        cell_ends = np.bincount(cell_numbers, minlength=len(cells)).cumsum()
        self._rows_by_cell = np.split(cell_numbers.argsort(), cell_ends[:-1])

    def sample(self, cells: Sequence[int]) -> Sample:
        rows = np.concatenate([self._rows_by_cell[cell] for cell in cells])
        rows = rows[self._scores[rows].argsort()]
        return Sample(self._scores[rows], self.subjects[rows])


def _count_in_bins(
    part: Part, index: int, selection: RowSelection, cell_numbers: Mapping[Cell, int], edges: Floats
) -> NDArray[np.unsignedinteger]:
    """The part's images by cell, bin and group, in the smallest type that holds the counts."""
    images = _scored_images(part, index, selection, cell_numbers)
    bins = edges.searchsorted(images.scores, "right") - 1
    groups = (images.subjects % np.uint64(_GROUPS)).astype(np.int64)
    shape = (len(cell_numbers), len(edges), _GROUPS)
    counters = np.ravel_multi_index((images.cell_numbers, bins, groups), shape)
    counts = np.bincount(counters, minlength=math.prod(shape))
    return counts.astype(np.min_scalar_type(counts.max())).reshape(shape)


class GroupSampler:
    """For large inputs. Subjects are hashed into a few groups, which are as independent of each other as they are.

    Scores are counted in bins that start at `thresholds`, or at an even choice of them if they are too many.
    """

    def __init__(
        self,
        parts: Sequence[Handle],
        selection: RowSelection,
        cells: Sequence[Cell],
        workers: Workers,
        thresholds: Floats,
    ) -> None:
        self.subjects = np.arange(_GROUPS, dtype=np.uint64)
        edges = np.unique(np.append(thresholds, -np.inf))
        affordable_bins = _MOST_COUNTERS // _GROUPS // len(cells)
        most_bins = min(_MOST_BINS, max(_FEWEST_BINS, affordable_bins))
        self._edges = edges[:: math.ceil(len(edges) / most_bins)]

        numbers = {cell: number for number, cell in enumerate(cells)}
        handles = [
            workers.submit(_count_in_bins, part, index, selection, numbers, self._edges)
            for index, part in enumerate(parts)
        ]
        self._counts = np.zeros((len(cells), len(self._edges), _GROUPS), np.int64)
        while handles:
            self._counts += workers.get(handles.pop())

    def sample(self, cells: Sequence[int]) -> Sample:
        counts = self._counts[list(cells)].sum(axis=0)
        bins = np.flatnonzero(counts.any(axis=1))
        groups = np.flatnonzero(counts.any(axis=0))
        return Sample(self._edges[bins], self.subjects[groups], counts[bins][:, groups])
