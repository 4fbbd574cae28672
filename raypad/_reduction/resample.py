"""A second pass over the parts, which gathers what the bootstrap resamples."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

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
_NO_HASH = np.uint64(2**64 - 1)


class Sampler(Protocol):
    subjects: Hashes  # of all samples

    def samples(self, cells_by_label: Mapping[str, Sequence[int]]) -> dict[str, Sample]:
        """The images of each label of one slice. Cells are known by number."""
        ...

    def count_subjects(self, cells: Sequence[int]) -> int: ...


@dataclass(frozen=True)
class ScoredImages:
    cell_numbers: Counts
    scores: Floats
    subjects: Hashes


def scored_images(part: Part, index: int, selection: RowSelection, cell_numbers: Mapping[Cell, int]) -> ScoredImages:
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
    return ScoredImages(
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
        handles = [workers.submit(scored_images, part, index, selection, numbers) for index, part in enumerate(parts)]
        gathered: list[ScoredImages] = [workers.get(handle) for handle in handles]
        self._scores = np.concatenate([images.scores for images in gathered])
        self.subjects = np.concatenate([images.subjects for images in gathered])

        cell_numbers = np.concatenate([images.cell_numbers for images in gathered])
        cell_ends = np.bincount(cell_numbers, minlength=len(cells)).cumsum()
        self._rows_by_cell = np.split(cell_numbers.argsort(), cell_ends[:-1])

    def samples(self, cells_by_label: Mapping[str, Sequence[int]]) -> dict[str, Sample]:
        samples = {}
        for label, cells in cells_by_label.items():
            rows = self._rows_of(cells)
            rows = rows[self._scores[rows].argsort()]
            samples[label] = Sample(self._scores[rows], self.subjects[rows])
        return samples

    def count_subjects(self, cells: Sequence[int]) -> int:
        return len(set(self.subjects[self._rows_of(cells)].tolist()))

    def _rows_of(self, cells: Sequence[int]) -> NDArray[np.intp]:
        return np.concatenate([self._rows_by_cell[cell] for cell in cells])


@dataclass(frozen=True)
class _Binning:
    """One way to count images: into a table for each cell or each label, and there by bin and group."""

    table_of_cell: Counts
    edges: Floats

    @classmethod
    def at(cls, thresholds: Floats, table_of_cell: Counts) -> Self:
        """The bins start at `thresholds`, or at an even choice of them if they are too many."""
        edges = np.unique(np.append(thresholds, -np.inf))
        affordable_bins = _MOST_COUNTERS // _GROUPS // (int(table_of_cell.max()) + 1)
        most_bins = min(_MOST_BINS, max(_FEWEST_BINS, affordable_bins))
        return cls(table_of_cell, edges[:: math.ceil(len(edges) / most_bins)])

    @property
    def shape(self) -> tuple[int, int, int]:
        return int(self.table_of_cell.max()) + 1, len(self.edges), _GROUPS


def _count_in_bins(
    part: Part, index: int, selection: RowSelection, cell_numbers: Mapping[Cell, int], binnings: Sequence[_Binning]
) -> tuple[list[NDArray[np.unsignedinteger]], Hashes]:
    """The part's counts for each binning, in the smallest type that holds them, and the lowest hashes."""
    images = scored_images(part, index, selection, cell_numbers)
    groups = (images.subjects % np.uint64(_GROUPS)).astype(np.int64)
    # One search among the edges of all binnings serves each of them.
    all_edges = np.unique(np.concatenate([binning.edges for binning in binnings]))
    finest_bins = all_edges.searchsorted(images.scores, "right") - 1

    all_counts = []
    for binning in binnings:
        bin_of_finest = binning.edges.searchsorted(all_edges, "right") - 1
        counters = binning.table_of_cell.take(images.cell_numbers)
        counters *= len(binning.edges)
        counters += bin_of_finest.take(finest_bins)
        counters *= _GROUPS
        counters += groups
        counts = np.bincount(counters, minlength=math.prod(binning.shape))
        all_counts.append(counts.astype(np.min_scalar_type(counts.max())).reshape(binning.shape))

    lowest_hashes = np.full(len(cell_numbers) * _GROUPS, _NO_HASH)
    np.minimum.at(lowest_hashes, images.cell_numbers * _GROUPS + groups, images.subjects)
    return all_counts, lowest_hashes.reshape(-1, _GROUPS)


class GroupSampler:
    """For large inputs. Subjects are hashed into a few groups, which are as independent of each other as they are.

    Scores are counted in bins. Many cells can afford only a few each, so the slice of all images has bins of its own,
    at `overall_thresholds`, and its intervals do not depend on how else the images are sliced.
    """

    def __init__(
        self,
        parts: Sequence[Handle],
        selection: RowSelection,
        cells: Sequence[Cell],
        workers: Workers,
        thresholds: Floats,
        overall_thresholds: Floats,
    ) -> None:
        self.subjects = np.arange(_GROUPS, dtype=np.uint64)
        _, label_of_cell = np.unique([cell.label for cell in cells], return_inverse=True)
        self._by_label = _Binning.at(overall_thresholds, label_of_cell)
        self._by_cell = _Binning.at(thresholds, np.arange(len(cells)))

        numbers = {cell: number for number, cell in enumerate(cells)}
        binnings = (self._by_label, self._by_cell)
        handles = [
            workers.submit(_count_in_bins, part, index, selection, numbers, binnings)
            for index, part in enumerate(parts)
        ]
        self._label_counts = np.zeros(self._by_label.shape, np.int64)
        self._cell_counts = np.zeros(self._by_cell.shape, np.int64)
        self._lowest_hashes = np.full((len(cells), _GROUPS), _NO_HASH)
        while handles:
            (label_counts, cell_counts), lowest_hashes = workers.get(handles.pop())
            self._label_counts += label_counts
            self._cell_counts += cell_counts
            np.minimum(self._lowest_hashes, lowest_hashes, out=self._lowest_hashes)
        self._cells_with_images = np.count_nonzero((self._lowest_hashes < _NO_HASH).any(axis=1))

    def samples(self, cells_by_label: Mapping[str, Sequence[int]]) -> dict[str, Sample]:
        is_overall = sum(map(len, cells_by_label.values())) == self._cells_with_images
        samples = {}
        for label, cells in cells_by_label.items():
            if is_overall:
                counts = self._label_counts[self._by_label.table_of_cell[cells[0]]]
                samples[label] = self._sample(counts, self._by_label.edges)
            else:
                samples[label] = self._sample(self._cell_counts[list(cells)].sum(axis=0), self._by_cell.edges)
        return samples

    def _sample(self, counts: Counts, edges: Floats) -> Sample:
        bins = np.flatnonzero(counts.any(axis=1))
        groups = np.flatnonzero(counts.any(axis=0))
        return Sample(edges[bins], self.subjects[groups], counts.take(bins, axis=0).take(groups, axis=1))

    def count_subjects(self, cells: Sequence[int]) -> int:
        """An estimate, with a standard error of up to 6%: the more subjects a group has, the lower its least hash."""
        lowest_hashes = self._lowest_hashes[list(cells)].min(axis=0)
        groups_in_use = np.count_nonzero(lowest_hashes < _NO_HASH)
        return round(float(_GROUPS * groups_in_use / (lowest_hashes / float(_NO_HASH)).sum()))
