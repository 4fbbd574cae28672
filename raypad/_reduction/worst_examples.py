"""The images that look most like the other class, and one that looks least so, to show beside them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from raypad._datasets.labels import BONA_FIDE
from raypad._metrics.curve import Floats
from raypad._metrics.detail import Example
from raypad._metrics.keys import OVERALL, SliceKey
from raypad._reduction.rows import FAILED, Cell, Rows
from raypad._reduction.runs import SortedRun

_WORST_OF_ALL_IMAGES = 7
_WORST_OF_A_SLICE = 3


class _Image(NamedTuple):
    """These sort from the first to show. Filenames settle ties, so that sharding does not."""

    order: float
    filename: str
    label: str
    score: float  # on the user's scale


@dataclass(frozen=True)
class CellEnds:
    """Both ends of each cell's scores: its worst few images, and its best."""

    worst: Mapping[Cell, list[_Image]] = field(default_factory=dict)
    best: Mapping[Cell, list[_Image]] = field(default_factory=dict)

    def __add__(self, other: "CellEnds") -> "CellEnds":
        return CellEnds(_joined(self.worst, other.worst, _WORST_OF_ALL_IMAGES), _joined(self.best, other.best, 1))

    def examples(self, cells: Sequence[Cell], key: SliceKey, *, pooled: bool) -> Iterator[Example]:
        """Of one group of images, which is made of these cells: its worst, and then its best."""
        worst = _first(self.worst, cells, _WORST_OF_ALL_IMAGES if key == OVERALL else _WORST_OF_A_SLICE)
        named = {image.filename for image in worst}
        best = [image for image in _first(self.best, cells, 1) if image.filename not in named]
        breakdown, value = key
        for _, filename, label, score in [*worst, *best]:
            yield Example(filename=filename, label=label, score=score, breakdown=breakdown, value=value, pooled=pooled)


def _first(by_cell: Mapping[Cell, list[_Image]], cells: Iterable[Cell], count: int) -> list[_Image]:
    return sorted(image for cell in cells for image in by_cell.get(cell, ()))[:count]


def _joined(
    one: Mapping[Cell, list[_Image]], other: Mapping[Cell, list[_Image]], count: int
) -> dict[Cell, list[_Image]]:
    joined = dict(one)
    for cell, images in other.items():
        joined[cell] = sorted([*one.get(cell, ()), *images])[:count]
    return joined


def ends_of_part(rows: Rows, runs: Mapping[Cell, SortedRun]) -> CellEnds:
    """Images that failed have no score, and are left out."""
    is_bona_fide = np.array([cell.label == BONA_FIDE for cell in rows.cells], bool)
    return CellEnds(
        worst=_end_of_each_cell(rows, runs, is_high_end=is_bona_fide, count=_WORST_OF_ALL_IMAGES),
        best=_end_of_each_cell(rows, runs, is_high_end=~is_bona_fide, count=1),
    )


def _end_of_each_cell(
    rows: Rows, runs: Mapping[Cell, SortedRun], *, is_high_end: NDArray[np.bool_], count: int
) -> dict[Cell, list[_Image]]:
    lowest, highest = _bounds_of_ends(rows.cells, runs, is_high_end, count)
    is_within = (rows.scores >= lowest.take(rows.cell)) & (rows.scores <= highest.take(rows.cell))
    if rows.kept is not None:
        is_within &= rows.kept
    candidates = np.flatnonzero(is_within)

    cell_numbers = rows.cell[candidates]
    scores = rows.scores[candidates]
    chosen = rows.table.select(["filename", "score"]).take(candidates)
    table = pa.table(
        {
            "cell": cell_numbers,
            "order": np.where(is_high_end[cell_numbers], -scores, scores),
            "filename": chosen["filename"].fill_null(""),
            "score": chosen["score"],
        }
    )
    table = table.sort_by([("cell", "ascending"), ("order", "ascending"), ("filename", "ascending")])

    # Ties may have made the candidates many.
    sorted_numbers = table["cell"].to_numpy()
    places = np.arange(len(table)) - sorted_numbers.searchsorted(sorted_numbers)
    columns = table.filter(places < count).to_pydict()
    images = defaultdict(list)
    for number, order, filename, score in zip(*columns.values(), strict=True):
        cell = rows.cells[number]
        images[cell].append(_Image(order, filename, cell.label, score))
    return dict(images)


def _bounds_of_ends(
    cells: Sequence[Cell], runs: Mapping[Cell, SortedRun], is_high_end: NDArray[np.bool_], count: int
) -> tuple[Floats, Floats]:
    """For each cell, the lowest and the highest of the `count` distinct scores at one end. NaN if it has none."""
    lowest = np.full(len(cells), np.nan)
    highest = np.full(len(cells), np.nan)
    for number, cell in enumerate(cells):
        if cell not in runs:
            continue
        scores = runs[cell].scores
        if scores[-1] == FAILED:
            scores = scores[:-1]
        end = scores[-count:] if is_high_end[number] else scores[:count]
        if len(end):
            lowest[number] = end[0]
            highest[number] = end[-1]
    return lowest, highest
