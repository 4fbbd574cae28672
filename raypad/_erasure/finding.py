"""Finding the images that some names mean, and then every row of them in the store's tables and in the shards.

Names count only in the given datasets, in earlier versions of their shards and in copies. Digests count everywhere.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypad._datasets.packing import digest
from raypad._datasets.tables.columns import as_text, hashes
from raypad._erasure.names import Mask, Name, Names, is_among
from raypad._erasure.tables import ImageTable
from raypad._metrics.hashing import Hashes, mix
from raypad._runtime import files
from raypad._runtime.text import folded
from raypad._store.image_index import IMAGE, ROW, UNIT

_T = TypeVar("_T")

# Empty files have the same bytes, and are no picture of anyone.
_EMPTY = digest(b"")
# Slices by these are the aggregate rates, even where one person had all of a value's images.
SHARED_COLUMNS = ("label", "country")
_TABLES_AT_ONCE = 4


@dataclass(frozen=True)
class ErasedRow:
    """`cells` are those of `as_named`. A row that is not `named` goes for its image's digest alone."""

    unit: str
    row: int
    image: str
    named: bool
    cells: Mapping[str, str | None]

    @property
    def filename(self) -> str:
        return self.cells["filename"] or ""


@dataclass
class Found:
    """`rows` are by unit, and `positions` are those of the rows that each table loses.

    `own_values` has, by column, the `folded` values that no other row of the given datasets has.
    `namesakes` are the units of other datasets in which one of the names occurs.
    """

    digests: set[str] = field(default_factory=set)
    matched: set[Name] = field(default_factory=set)
    own_units: set[str] = field(default_factory=set)
    known_units: set[str] = field(default_factory=set)
    emptied_units: set[str] = field(default_factory=set)
    namesakes: set[str] = field(default_factory=set)
    rows: defaultdict[str, dict[int, ErasedRow]] = field(default_factory=lambda: defaultdict(dict))
    positions: dict[ImageTable, list[int]] = field(default_factory=dict)
    own_values: dict[str, set[str]] = field(default_factory=dict)

    def rows_of(self, units: Collection[str]) -> list[ErasedRow]:
        return [row for unit, rows in self.rows.items() if unit in units for row in rows.values()]


@dataclass(frozen=True)
class Finder:
    """`current` are the ids of the given datasets' units, and `earlier` those that runs read at their locations.

    `superseded` are the tables of format 1, by unit, whose shards are among the current ones. Their digests are only
    what a shard stated. `labelled` has filenames that are known to be the subjects', each with the units in which so.
    `recorded` are the digests that lie beside the datasets.
    """

    names: Names
    tables: Sequence[ImageTable]
    renames: Mapping[str, str]
    current: Collection[str]
    earlier: Collection[str]
    superseded: Collection[str]
    labelled: Mapping[str, Sequence[Collection[str]]]
    recorded: Collection[str]

    def find(self) -> Found:
        """It may raise TableGoneError."""
        found = Found()
        self._find_own_units(found)
        self._find_digests(found)
        self._find_rows(found)
        self._find_computed_rows(found)
        self._find_own_values(found)
        return found

    def _of_described(self, function: Callable[[pa.Table], _T]) -> Iterator[tuple[ImageTable, _T]]:
        """The tables are read anew each time, since all of them together may not fit into memory."""

        def read_and_call(table: ImageTable) -> list[tuple[ImageTable, _T]]:
            rows = table.described(self.renames)
            return [] if rows is None else [(table, function(rows))]

        described = [table for table in self.tables if table.describes_images]
        for results in files.in_threads(read_and_call, described, _TABLES_AT_ONCE):
            yield from results

    @cached_property
    def _current_files(self) -> Hashes:
        parts = self._of_described(lambda rows: _file_hashes(rows)[is_among(rows[UNIT], self.current)])
        return np.unique(np.concatenate([np.zeros(1, np.uint64), *(part for _, part in parts)]))

    def _find_own_units(self, found: Found) -> None:
        """A copy is known by its files: one of those that are named is in the datasets, or most of the others are."""
        current_files = self._current_files

        def shares_by_unit(rows: pa.Table) -> pa.Table:
            wanted = _file_hashes(rows)
            is_shared = current_files.take(current_files.searchsorted(wanted), mode="clip") == wanted
            is_shared &= ~is_among(rows[IMAGE], [_EMPTY])
            is_named = self.names.rows_in(rows)
            is_proof = is_named & (is_shared | is_among(rows[IMAGE], self.recorded))
            shares = pa.table({UNIT: rows[UNIT], "proof": is_proof, "shared": pa.array(1.0 * is_shared, mask=is_named)})
            return shares.group_by(UNIT, use_threads=False).aggregate([("proof", "any"), ("shared", "mean")])

        found.own_units.update(self.current, self.earlier)
        for _, shares in self._of_described(shares_by_unit):
            for unit in shares.to_pylist():
                found.known_units.add(unit[UNIT])
                if unit["proof_any"] or (unit["shared_mean"] or 0) > 1 / 2:
                    found.own_units.add(unit[UNIT])

    def _are_named(self, rows: pa.Table) -> Mask:
        is_named = self.names.rows_in(rows)
        for position in np.flatnonzero(is_among(rows["filename"], self.labelled)).tolist():
            unit = rows[UNIT][position].as_py()
            is_named[position] |= any(unit in units for units in self.labelled[rows["filename"][position].as_py()])
        return is_named

    def _find_digests(self, found: Found) -> None:
        for _, named in self._of_described(lambda rows: rows.filter(self._are_named(rows))):
            is_own = is_among(named[UNIT], found.own_units)
            found.namesakes.update(named[UNIT].filter(~is_own).to_pylist())
            found.matched |= self.names.found_in(named.filter(is_own))
            is_sure = is_own & ~is_among(named[UNIT], self.superseded)
            found.digests.update(named[IMAGE].filter(is_sure).drop_null().to_pylist())
        found.digests.discard(_EMPTY)

    def _find_rows(self, found: Found) -> None:
        digests = found.digests.union(self.recorded)

        def erased_rows(rows: pa.Table) -> tuple[dict[int, ErasedRow], set[str]]:
            is_named = self._are_named(rows) & is_among(rows[UNIT], found.own_units)
            is_erased = is_named | is_among(rows[IMAGE], digests)
            by_position = {}
            positions = np.flatnonzero(is_erased)
            for position, cells in zip(positions.tolist(), rows.take(positions).to_pylist(), strict=True):
                unit, row, image = cells.pop(UNIT), cells.pop(ROW), cells.pop(IMAGE)
                by_position[position] = ErasedRow(unit, row, image, bool(is_named[position]), cells)
            return by_position, set(rows[UNIT].filter(~is_erased).unique().to_pylist())

        surviving_units: set[str] = set()
        intact = set()
        for table, (by_position, survivors) in self._of_described(erased_rows):
            intact.add(table)
            surviving_units |= survivors
            if by_position:
                found.positions[table] = list(by_position)
            for row in by_position.values():
                found.rows[row.unit][row.row] = row
        found.emptied_units = found.rows.keys() - surviving_units
        found.positions |= {table: [] for table in self.tables if table.describes_images and table not in intact}

    def _find_computed_rows(self, found: Found) -> None:
        """In scores, and in whatever else is kept by an image's digest."""
        digests = found.digests.union(self.recorded)

        def positions_in(table: ImageTable) -> list[int] | None:
            rows = table.read()
            if rows is None:
                return []
            if IMAGE not in rows.column_names:
                return None
            return np.flatnonzero(is_among(rows[IMAGE], digests)).tolist() or None

        computed = [table for table in self.tables if digests and not table.describes_images]
        for table, positions in zip(computed, files.in_threads(positions_in, computed, _TABLES_AT_ONCE), strict=True):
            if positions is not None:
                found.positions[table] = positions

    def _find_own_values(self, found: Found) -> None:
        erased = found.rows_of(found.own_units)
        values = defaultdict(set)
        for row in erased:
            for column, value in row.cells.items():
                if value and column not in SHARED_COLUMNS:
                    values[column].add(value)
        if not values:
            return
        digests = found.digests.union(self.recorded)

        def shared_values(rows: pa.Table) -> dict[str, list[str]]:
            is_erased = self._are_named(rows) | is_among(rows[IMAGE], digests)
            kept = rows.filter(is_among(rows[UNIT], found.own_units) & ~is_erased)
            columns = values.keys() & kept.column_names
            return {
                name: pc.unique(kept[name].filter(is_among(kept[name], values[name]))).to_pylist() for name in columns
            }

        found.own_values = {column: set(map(folded, texts)) for column, texts in values.items()}
        for _, shared in self._of_described(shared_values):
            for column, texts in shared.items():
                found.own_values[column] -= set(map(folded, texts))


def _file_hashes(rows: pa.Table) -> Hashes:
    """Of each row's image together with its name."""
    return mix(hashes(as_text(rows[IMAGE])) ^ hashes(as_text(rows["filename"])))
