"""The index of images: for each row of each unit that the store has seen, what its image is and what is said of it.

An image is known by the SHA-256 of its bytes, which a worker computes once for each version of a shard. A row also has
the shard's other columns, so that a run on known shards opens none of them.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypad._datasets.reader import read_images
from raypad._datasets.tables import consecutive
from raypad._images.decode import decoding_revision
from raypad._images.file_facts import FileFacts, file_facts
from raypad._images.quads import Quad
from raypad._images.samples import ImageSample
from raypad._runtime import files
from raypad._runtime.console import counted, progress
from raypad._runtime.workers import Workers, each_value, values_of_each
from raypad._store.layout import Store
from raypad._store.plan import Unit
from raypad._store.table_folders import StoredTable, TableFolder, gone_error
from raypad.errors import RunError

# raypad's names for a dataset's columns are in lower case, so none can be one of these.
UNIT = "raypad.Unit"  # the unit's id
ROW = "raypad.Row"  # the position within it
IMAGE = "raypad.Image"  # the SHA-256 of the image's bytes
QUAD = "raypad.Quad"  # a hash of the card's corners, or empty
REVISION = "raypad.Revision"  # above 0 if raypad decodes the image otherwise than it did for format 1

FILE_SIZE = "raypad.FileSize"
FORMAT = "raypad.Format"
WIDTH = "raypad.Width"
HEIGHT = "raypad.Height"
JPEG_QUALITY = "raypad.JpegQuality"
EXIF_SIZE = "raypad.ExifSize"
# What the file's header says, in the order of the fields of `FileFacts`.
FACT_TYPES = {
    FILE_SIZE: pa.int64(),
    FORMAT: pa.string(),
    WIDTH: pa.int32(),
    HEIGHT: pa.int32(),
    JPEG_QUALITY: pa.int8(),
    EXIF_SIZE: pa.int32(),
}

FOLDER = "images"

_PLAIN_TYPES = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}
# On average over a unit.
_MOST_CELL_BYTES = 2000

_UNITS_KEY = b"raypad.units"
# What one task hashes.
_HASHED_BYTES = 256 << 20
_HASHED_UNITS = 64
_ANNOUNCED_FROM_TASKS = 4


def quad_key(quad: Quad | None) -> str:
    return files.fingerprint(quad) if quad else ""


class UnitRows:
    """Gathers a unit's rows of the index while its images stream past."""

    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self._columns: list[pa.Table] = []
        self._images: list[str] = []
        self._quads: list[str] = []
        self._revisions: list[int] = []
        self._facts: list[FileFacts] = []

    def samples(self) -> Iterable[ImageSample]:
        """Every row's image, in order."""
        unit = self._unit
        for rows in read_images(unit.shard, unit.groups, unit.columns, limit=unit.rows):
            self._columns.append(rows.described)
            for sample in rows.samples:
                self._images.append(sample.digest)
                self._quads.append(quad_key(sample.quad))
                self._revisions.append(decoding_revision(sample.view))
                self._facts.append(file_facts(sample.view))
                yield sample

    def table(self) -> pa.Table:
        """Once `samples` has run to its end."""
        described = pa.concat_tables(self._columns)
        row_count = len(described)
        described = indexable(described)
        own_columns = {
            UNIT: pa.repeat(self._unit.id, row_count),
            ROW: pa.array(np.arange(row_count, dtype=np.int32)),
            IMAGE: pa.array(self._images, pa.string()),
            QUAD: pa.array(self._quads, pa.string()),
            REVISION: pa.array(self._revisions, pa.int8()),
        }
        for (name, kind), values in zip(FACT_TYPES.items(), zip(*self._facts, strict=True), strict=True):
            own_columns[name] = pa.array(values, kind)
        return pa.table(dict(zip(described.column_names, described.columns, strict=True)) | own_columns)


def rows_of(unit: Unit) -> pa.Table:
    """Read and hash a unit's images."""
    rows = UnitRows(unit)
    for _ in rows.samples():
        pass
    return rows.table()


def indexable(described: pa.Table) -> pa.Table:
    """A shard's columns, without those that no rate could be broken down by, such as a second image or an embedding."""
    columns = {}
    for name, column in zip(described.column_names, described.columns, strict=True):
        # Arrow cannot pick rows from a view.
        plain_type = _PLAIN_TYPES.get(str(column.type))
        plain = column.cast(plain_type) if plain_type else column
        if "_view" not in str(plain.type) and plain.nbytes <= _MOST_CELL_BYTES * len(plain):
            columns[name] = plain
    return pa.table(columns)


@dataclass(frozen=True)
class IndexTable:
    """A table of the index, and how many rows it has of each unit, by id."""

    stored: StoredTable
    unit_rows: Mapping[str, int]


@dataclass(frozen=True)
class Hashed:
    """What hashing some units gave: new tables, and by unit id why a shard could not be read."""

    tables: list[IndexTable]
    unreadable: dict[str, files.DamagedError]


@dataclass(frozen=True)
class ImageIndex:
    store: Store

    @property
    def folder(self) -> TableFolder:
        return TableFolder(f"{self.store.uri}/{FOLDER}", self.store.writable)

    def tables(self) -> list[IndexTable]:
        """It may raise TableGoneError."""
        outlines = files.in_threads(_outline, self.folder.tables())
        return [table for table in outlines if table]

    def add(self, tables: Sequence[pa.Table]) -> list[IndexTable]:
        """Store rows that `UnitRows` made, in one table for each set of columns."""
        by_kind = defaultdict(list)
        for table in tables:
            by_kind[_kind_of(table)].append(table)
        added = []
        for kind, alike in by_kind.items():
            merged = _merge(alike)
            added.append(IndexTable(self.folder.add(kind, merged, durable=True), _unit_rows(merged)))
        return added

    def hash_units(self, units: Sequence[Unit], workers: Workers) -> Hashed:
        """Read the images of these units, and add their rows."""
        runs = consecutive([(unit.size, 1) for unit in units], (_HASHED_BYTES, _HASHED_UNITS))
        batches = [units[run.start : run.stop] for run in runs]
        if len(batches) < _ANNOUNCED_FROM_TASKS:
            results = values_of_each(workers, self._hash_batch, batches)
        else:
            results = self._hash_aloud(batches, workers)

        hashed = Hashed([], {})
        for result in results:
            hashed.tables.extend(result.tables)
            hashed.unreadable.update(result.unreadable)
        return hashed

    def _hash_aloud(self, batches: Sequence[Sequence[Unit]], workers: Workers) -> list[Hashed]:
        shard_count = len({unit.shard.file.uri for batch in batches for unit in batch})
        sizes = [sum(unit.rows for unit in batch) for batch in batches]
        results = []
        done = 0
        with progress(f"Hashing {counted(shard_count, 'shard')} that the store has not seen", sum(sizes)) as show:
            for size, result in zip(sizes, each_value(workers, self._hash_batch, batches), strict=True):
                results.append(result)
                done += size
                show(done)
        return results

    def _hash_batch(self, units: Sequence[Unit]) -> Hashed:
        self.store.require_visible()
        tables = []
        unreadable = {}
        for unit in units:
            try:
                tables.append(rows_of(unit))
            except files.DamagedError as error:
                unreadable[unit.id] = error
        return Hashed(self.add(tables), unreadable)

    def compact(self, workers: Workers) -> bool:
        return self.folder.compact(self.folder.tables(), _merge, workers)

    def keep_only(self, stored: StoredTable, rows: pa.Table) -> None:
        """Replace a table by some of its rows. A unit that has lost a row is hashed again if it is needed."""
        self.folder.replace([stored], stored.kind, _merge([rows]))


def unknown_units(units: Sequence[Unit], tables: Sequence[IndexTable]) -> list[Unit]:
    """Those that no table has whole."""
    most_rows: Counter[str] = Counter()
    for table in tables:
        most_rows |= Counter(table.unit_rows)
    return [unit for unit in units if most_rows[unit.id] != unit.rows]


def sources_of(unit_ids: Collection[str], tables: Sequence[IndexTable]) -> list[tuple[StoredTable, list[str]]]:
    """Which of these units to take from which table: each from the one that has the most of its rows."""
    source_by_unit: dict[str, IndexTable] = {}
    for table in tables:
        for unit_id in table.unit_rows.keys() & unit_ids:
            best = source_by_unit.setdefault(unit_id, table)
            if table.unit_rows[unit_id] > best.unit_rows[unit_id]:
                source_by_unit[unit_id] = table
    units_by_source = defaultdict(list)
    for unit_id, table in source_by_unit.items():
        units_by_source[table.stored].append(unit_id)
    return list(units_by_source.items())


def read_units(stored: StoredTable, unit_ids: Sequence[str]) -> pa.Table:
    """One table's rows of these units. It may raise TableGoneError."""
    table = stored.read()
    if table is None:
        raise gone_error(stored.file.uri)
    return table.filter(pc.is_in(table[UNIT], pa.array(unit_ids, pa.string())))


def _kind_of(table: pa.Table) -> str:
    return files.fingerprint([(field.name, str(field.type)) for field in table.schema])[:12]


def _merge(tables: Sequence[pa.Table]) -> pa.Table:
    """The table's footer says which units it has, so that nobody need read its rows to know."""
    merged = pa.concat_tables([table.replace_schema_metadata() for table in tables], promote_options="permissive")
    positions = pc.binary_join_element_wise(merged[UNIT], merged[ROW].cast(pa.string()), "/")
    is_first = pc.index_in(positions, positions).to_numpy() == np.arange(len(merged))
    merged = merged.filter(is_first)
    return merged.replace_schema_metadata({_UNITS_KEY: json.dumps(_unit_rows(merged))})


def _unit_rows(table: pa.Table) -> dict[str, int]:
    return {entry["values"]: entry["counts"] for entry in pc.value_counts(table[UNIT]).to_pylist()}


def _outline(stored: StoredTable) -> IndexTable | None:
    """None for a damaged table."""
    try:
        with files.opened(stored.file) as stream:
            return IndexTable(stored, json.loads(pa.ipc.open_file(stream).schema.metadata[_UNITS_KEY]))
    except (files.DamagedError, RunError, ValueError):
        table = stored.read()  # It tells what is wrong, and deals with it.
    return None if table is None else IndexTable(stored, _unit_rows(table))
