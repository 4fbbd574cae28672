"""Which cells make each slice."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from raypad._datasets.labels import BONA_FIDE, usual_spellings
from raypad._metrics.keys import GROUPS, OVERALL, SliceKey
from raypad._reduction.merge import View
from raypad._reduction.rows import Cell
from raypad._runtime.text import folded
from raypad.errors import InputError

_MOST_SLICES = 5000


@dataclass(frozen=True)
class Members:
    """The cells of one slice, by label. `present` leaves out those that exclusion has emptied."""

    cells: Mapping[str, tuple[int, ...]]
    present: Mapping[str, tuple[int, ...]]

    @property
    def species(self) -> list[str]:
        return [label for label in self.present if label != BONA_FIDE]

    @property
    def views(self) -> dict[str, View]:
        """One for each species, or none if the slice lacks either class."""
        if BONA_FIDE not in self.present:
            return {}
        return {name: View(self.present[BONA_FIDE], self.present[name]) for name in self.species}

    @property
    def pooled(self) -> View | None:
        attacks = tuple(cell for view in self.views.values() for cell in view.attacks)
        return View(self.present[BONA_FIDE], attacks) if attacks else None


def cut_slices(
    totals: Mapping[Cell, int],
    kept: Mapping[Cell, int],
    columns: Sequence[str],
    breakdowns: Sequence[Sequence[str]],
    groups: Mapping[str, Sequence[str]],
) -> dict[SliceKey, Members]:
    """Cells are numbered in the order of `totals`."""
    cells = list(totals)
    spellings = [usual_spellings((cell.values[at], n) for cell, n in totals.items()) for at in range(len(columns))]
    values = [
        {column: usual[folded(value)] for column, usual, value in zip(columns, spellings, cell.values, strict=True)}
        for cell in cells
    ]
    numbers: dict[SliceKey, list[int]] = {OVERALL: list(range(len(cells)))}
    for breakdown in breakdowns:
        crossed = defaultdict(list)
        for number, of_cell in enumerate(values):
            crossed[tuple(of_cell[column] for column in breakdown)].append(number)
        if len(crossed) > _MOST_SLICES:
            raise InputError(
                f"--by {','.join(breakdown)} makes {len(crossed):,} slices; the limit is {_MOST_SLICES:,}."
            )
        for crossing in sorted(crossed):
            if (
                numbers.setdefault(key := (",".join(breakdown), ",".join(crossing)), crossed[crossing])
                != crossed[crossing]
            ):
                raise InputError(f"Two slices of --by {key[0]} would be named {key[1]!r}. Take the commas out of one.")
    for name, countries in groups.items():
        wanted = set(map(folded, countries))
        if inside := [number for number, of_cell in enumerate(values) if folded(of_cell["country"]) in wanted]:
            numbers[GROUPS, name] = inside

    def by_label(chosen: Iterable[int]) -> dict[str, tuple[int, ...]]:
        labelled = defaultdict(list)
        for number in chosen:
            labelled[cells[number].label].append(number)
        return {label: tuple(labelled[label]) for label in sorted(labelled, key=lambda name: (name != BONA_FIDE, name))}

    return {
        key: Members(by_label(chosen), by_label(number for number in chosen if kept[cells[number]]))
        for key, chosen in numbers.items()
    }
