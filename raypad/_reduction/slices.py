"""Which cells make each slice, and each of its views."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

from raypad._datasets.labels import BONA_FIDE, usual_spellings
from raypad._metrics.keys import GROUPS, OVERALL, SliceKey, is_identifying
from raypad._reduction.request import Request
from raypad._reduction.rows import Cell
from raypad._runtime.text import folded
from raypad.errors import InputError

_MOST_SLICES = 5000


class View(NamedTuple):
    """The cells, by number, that make the two classes of one curve."""

    bona_fide: tuple[int, ...]
    attacks: tuple[int, ...]


@dataclass(frozen=True)
class SliceCells:
    """The numbers of one slice's cells, by label. `present` leaves out those that exclusion has emptied."""

    cells: Mapping[str, tuple[int, ...]]
    present: Mapping[str, tuple[int, ...]]

    @cached_property
    def species(self) -> list[str]:
        return [label for label in self.present if label != BONA_FIDE]

    @cached_property
    def species_views(self) -> dict[str, View]:
        """One for each species, or none if the slice lacks either class."""
        if BONA_FIDE not in self.present:
            return {}
        return {name: View(self.present[BONA_FIDE], self.present[name]) for name in self.species}

    @cached_property
    def pooled_view(self) -> View | None:
        """All attacks as one class, or None if the slice lacks either class."""
        if not self.species_views:
            return None
        return View(self.present[BONA_FIDE], self.of_label(None))

    def of_label(self, label: str | None) -> tuple[int, ...]:
        """The cells that are present of one label, or with None of all attacks."""
        if label is not None:
            return self.present.get(label, ())
        attacks: list[int] = []
        for name in self.species:
            attacks += self.present[name]
        return tuple(attacks)


def cut_slices(
    cells: Sequence[Cell], request: Request, *, totals: Mapping[Cell, int], kept: Mapping[Cell, int]
) -> dict[SliceKey, SliceCells]:
    """All images, each breakdown's slices and each group. A cell's number is its position in `cells`."""
    values = _values_by_column(cells, request.by, totals)
    numbers_by_slice = {OVERALL: list(range(len(cells)))}
    for breakdown in request.breakdowns:
        of_breakdown = _breakdown_slices(breakdown, values)
        if len(of_breakdown) > _MOST_SLICES:
            name = ",".join(breakdown)
            raise InputError(f"--by {name} makes {len(of_breakdown):,} slices; the limit is {_MOST_SLICES:,}.")
        for key, numbers in of_breakdown:
            if numbers_by_slice.setdefault(key, numbers) != numbers:
                raise InputError(f"Two slices of --by {key[0]} would be named {key[1]!r}. Take the commas out of one.")
    for name, countries in request.groups.items():
        wanted = {folded(country) for country in countries}
        numbers = [number for number, country in enumerate(values["country"]) if folded(country) in wanted]
        if numbers:
            numbers_by_slice[GROUPS, name] = numbers
    return _with_labels(numbers_by_slice, cells, kept)


def cross_slices(
    cells: Sequence[Cell], request: Request, *, totals: Mapping[Cell, int], kept: Mapping[Cell, int]
) -> dict[SliceKey, SliceCells]:
    """The slices that were not asked for: of each column of `--by` alone, and of every two. None names a person."""
    values = _values_by_column(cells, request.by, totals)
    columns = [column for column in request.by if not is_identifying(column) and len(set(values[column])) > 1]
    asked = {frozenset(breakdown) for breakdown in request.breakdowns}
    numbers_by_slice: dict[SliceKey, list[int]] = {}
    for breakdown in [*combinations(columns, 1), *combinations(columns, 2)]:
        if frozenset(breakdown) not in asked:
            numbers_by_slice |= dict(_breakdown_slices(breakdown, values))
    return _with_labels(numbers_by_slice, cells, kept)


def _with_labels(
    numbers_by_slice: Mapping[SliceKey, Sequence[int]], cells: Sequence[Cell], kept: Mapping[Cell, int]
) -> dict[SliceKey, SliceCells]:
    slices = {}
    for key, numbers in numbers_by_slice.items():
        present = [number for number in numbers if kept[cells[number]]]
        slices[key] = SliceCells(cells=_by_label(cells, numbers), present=_by_label(cells, present))
    return slices


def _values_by_column(
    cells: Sequence[Cell], columns: Sequence[str], totals: Mapping[Cell, int]
) -> dict[str, list[str]]:
    """Each cell's value in each column, as that value is most often written."""
    values = {}
    for position, column in enumerate(columns):
        spellings = usual_spellings((cell.values[position], totals[cell]) for cell in cells)
        values[column] = [spellings[folded(cell.values[position])] for cell in cells]
    return values


def _breakdown_slices(breakdown: Sequence[str], values: Mapping[str, list[str]]) -> list[tuple[SliceKey, list[int]]]:
    """The key and the cells' numbers of each combination of the breakdown's values, in the order of those values."""
    name = ",".join(breakdown)
    numbers_by_combination = defaultdict(list)
    columns = [values[column] for column in breakdown]
    for number, combination in enumerate(zip(*columns, strict=True)):
        numbers_by_combination[combination].append(number)
    ordered = sorted(numbers_by_combination.items())
    return [((name, ",".join(combination)), numbers) for combination, numbers in ordered]


def _by_label(cells: Sequence[Cell], numbers: Iterable[int]) -> dict[str, tuple[int, ...]]:
    """Bona fide first, and then the species by name."""
    numbers_by_label = defaultdict(list)
    for number in numbers:
        numbers_by_label[cells[number].label].append(number)
    labels = sorted(numbers_by_label, key=lambda label: (label != BONA_FIDE, label))
    return {label: tuple(numbers_by_label[label]) for label in labels}
