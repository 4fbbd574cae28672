"""How much evidence some images' errors are, given that one subject's images may be right or wrong together.

A pass over the parts counts images and errors by cell and by group of subjects. Subjects fall into the groups by their
hash, so the larger the subjects, the more uneven the groups. That needs no list of subjects, however many they are.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from raypad._datasets.labels import BONA_FIDE
from raypad._metrics.curve import Counts
from raypad._reduction.resample import scored_images
from raypad._reduction.rows import Cell, RowSelection
from raypad._reduction.scores import Part
from raypad._runtime.workers import Handle, Workers

# An estimate from this many has a standard error of up to 9%.
_GROUPS = 256


class SubjectErrors:
    """At the threshold that accepts the scores under `cut`, on raypad's scale."""

    def __init__(
        self, parts: Sequence[Handle], selection: RowSelection, cells: Sequence[Cell], workers: Workers, cut: float
    ) -> None:
        self._is_bona_fide = [cell.label == BONA_FIDE for cell in cells]
        numbers = {cell: number for number, cell in enumerate(cells)}
        handles = [workers.submit(_count, part, index, selection, numbers, cut) for index, part in enumerate(parts)]
        self._counts = np.zeros((len(cells), _GROUPS, 2), np.int64)
        while handles:
            self._counts += workers.get(handles.pop())

    def independent_images(self, cells: Sequence[int]) -> float:
        """Of cells of one class. They count for no more than their subjects, nor their errors for more than theirs."""
        rejected, accepted = self._counts[cells].sum(axis=0).T
        images = rejected + accepted
        errors = rejected if self._is_bona_fide[cells[0]] else accepted
        size = _effective_subjects(images)
        if errors.any():
            size = min(size, _effective_subjects(errors) * float(images.sum() / errors.sum()))
        return size


def _effective_subjects(by_group: Counts) -> float:
    """Kish's effective size: the square of the sum of the subjects' counts, over the sum of their squares."""
    total = float(by_group.sum())
    sum_of_squares = _GROUPS * float(by_group.var(ddof=1))
    return total**2 / max(sum_of_squares, total)


def _count(
    part: Part, index: int, selection: RowSelection, cell_numbers: Mapping[Cell, int], cut: float
) -> NDArray[np.unsignedinteger]:
    """The axes are cell, group, and rejected or accepted."""
    images = scored_images(part, index, selection, cell_numbers)
    groups = (images.subjects % np.uint64(_GROUPS)).astype(np.int64)
    counters = 2 * (images.cell_numbers * _GROUPS + groups) + (images.scores < cut)
    counts = np.bincount(counters, minlength=len(cell_numbers) * _GROUPS * 2)
    return counts.astype(np.min_scalar_type(counts.max())).reshape(-1, _GROUPS, 2)
