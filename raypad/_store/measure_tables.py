"""What each image's pixels measure. Images are known by their content, so each is decoded once."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from raypad._datasets.tables import consecutive
from raypad._datasets.tables.columns import hashes
from raypad._images.measures import MEASURES_VERSION, SIGNATURE_SIZE, Measures
from raypad._images.measuring_process import MeasuringProcess
from raypad._images.samples import ImageSample
from raypad._metrics.hashing import Hashes
from raypad._runtime import files
from raypad._runtime.console import progress
from raypad._runtime.failures import FailureKind
from raypad._runtime.workers import InProcess, Workers, each_value, values_of_each
from raypad._store.image_index import (
    IMAGE,
    UNIT,
    ImageIndex,
    IndexTable,
    UnitRows,
    read_units,
    sources_of,
    unknown_units,
)
from raypad._store.image_rows import IndexedRows
from raypad._store.layout import Store
from raypad._store.plan import Unit
from raypad._store.table_folders import StoredTable, TableFolder, gone_error
from raypad.errors import RunError

UNREADABLE = "raypad.Unreadable"  # why the image has no measures
SHARPNESS = "raypad.Sharpness"
BRIGHTNESS = "raypad.Brightness"
SATURATION = "raypad.Saturation"
WARMTH = "raypad.Warmth"
TINT = "raypad.Tint"
SIGNATURE = "raypad.Signature"

# In the order of the fields of `Measures`.
MEASURE_TYPES = {
    UNREADABLE: pa.string(),
    SHARPNESS: pa.float32(),
    BRIGHTNESS: pa.float32(),
    SATURATION: pa.float32(),
    WARMTH: pa.float32(),
    TINT: pa.float32(),
    SIGNATURE: pa.binary(SIGNATURE_SIZE),
}
_SCHEMA = pa.schema({IMAGE: pa.string(), **MEASURE_TYPES})

FOLDER = "measures"
_KIND = "measures"
# The machine may have been at fault, so an image that failed in one of these ways is tried again each time.
_RETRIED = f"^({FailureKind.CRASHED}|{FailureKind.TIMED_OUT}|{FailureKind.OUT_OF_MEMORY}):"
# What one task measures.
_BATCH_BYTES = 128 << 20
_BATCH_UNITS = 8


@dataclass
class Measured:
    """Tables of the index and of measures, newest first, and how many images were `decoded` to complete them."""

    index: list[IndexTable] = field(default_factory=list)
    tables: list[StoredTable] = field(default_factory=list)
    decoded: int = 0

    def add(self, newer: "Measured") -> None:
        self.index[:0] = newer.index
        self.tables[:0] = newer.tables
        self.decoded += newer.decoded


@dataclass(frozen=True)
class MeasureStore:
    store: Store

    @property
    def folder(self) -> TableFolder:
        return TableFolder(f"{self.store.uri}/{FOLDER}/{MEASURES_VERSION}", self.store.writable)

    def stored(self) -> Measured:
        """What the store holds, once small tables have been merged. It may raise TableGoneError."""
        index = ImageIndex(self.store)
        index.compact(InProcess())
        self.folder.compact(self.folder.tables(), _merge, InProcess())
        return Measured(index.tables(), self.folder.tables())

    def complete(self, measured: Measured, units: Sequence[Unit], readers: Workers) -> None:
        """Add what `measured` lacks of these units. One read both hashes and measures. It may raise TableGoneError."""
        done = np.unique(np.concatenate([np.empty(0, np.uint64), *map(_settled_images, measured.tables)]))
        unindexed = {unit.id for unit in unknown_units(units, measured.index)}
        sources = sources_of({unit.id for unit in units} - unindexed, measured.index)
        lacking = unindexed.union(*values_of_each(InProcess(), _units_with_other_images, sources, done))

        jobs = [_Job(unit, is_indexed=unit.id not in unindexed) for unit in units if unit.id in lacking]
        if not jobs:
            return
        runs = consecutive([(job.unit.size, 1) for job in jobs], (_BATCH_BYTES, _BATCH_UNITS))
        batches = [jobs[run.start : run.stop] for run in runs]
        results = each_value(readers, self._measure_batch, batches, readers.put(done))
        rows_read = 0
        with progress("Measuring", sum(job.unit.rows for job in jobs)) as show:
            for batch, result in zip(batches, results, strict=True):
                measured.add(result)
                rows_read += sum(job.unit.rows for job in batch)
                show(rows_read)

    def _measure_batch(self, jobs: Sequence["_Job"], done: Hashes) -> Measured:
        self.store.require_visible()
        by_image: dict[str, Measures] = {}
        index_rows = []
        with closing(MeasuringProcess()) as process:
            for job in jobs:
                rows = UnitRows(job.unit)
                for sample in _samples(rows, job.unit):
                    is_known = sample.digest in by_image or _are_among(pa.array([sample.digest]), done)[0]
                    if not is_known:
                        by_image[sample.digest] = process.measure(sample.view)
                if not job.is_indexed:
                    index_rows.append(rows.table())

        measured = Measured(ImageIndex(self.store).add(index_rows), decoded=len(by_image))
        if by_image:
            columns = [list(by_image), *zip(*by_image.values(), strict=True)]
            table = pa.table(dict(zip(_SCHEMA.names, columns, strict=True)), schema=_SCHEMA)
            measured.tables.append(self.folder.add(_KIND, table))
        return measured


@dataclass(frozen=True)
class _Job:
    unit: Unit
    is_indexed: bool


def _samples(rows: UnitRows, unit: Unit) -> Iterator[ImageSample]:
    try:
        yield from rows.samples()
    except MemoryError:
        shard = files.redacted(unit.shard.file.uri)
        raise RunError(f"Memory ran out while {shard} was read. Free some, and run again.") from None


def with_measures(rows: IndexedRows, tables: Sequence[StoredTable], columns: Sequence[str]) -> IndexedRows:
    """The rows with these columns of their images' measures. It may raise TableGoneError."""
    measures = rows.alongside(_read, tables, columns)
    buckets = [
        rows.workers.submit(_join, columns, bucket, *bucket_measures)
        for bucket, bucket_measures in zip(rows.buckets, measures, strict=True)
    ]
    return replace(rows, columns=[*rows.columns, *columns], buckets=buckets)


def _read(stored: StoredTable, columns: Sequence[str]) -> pa.Table:
    table = stored.read()
    if table is None:
        raise gone_error(stored.file.uri)
    return table.select([IMAGE, *columns])


def _join(columns: Sequence[str], bucket: pa.Table, *tables: pa.Table) -> pa.Table:
    measures = pa.concat_tables(tables)
    matches = pc.index_in(bucket[IMAGE], measures[IMAGE])
    for name in columns:
        bucket = bucket.append_column(name, measures[name].take(matches))
    return bucket


def _merge(tables: Sequence[pa.Table]) -> pa.Table:
    merged = pa.concat_tables(tables)
    return merged.take(pc.index_in(merged[IMAGE], merged[IMAGE]).unique())


def _settled_images(stored: StoredTable) -> Hashes:
    """Those that need not be measured again. Eight bytes an image will do to tell them."""
    table = _read(stored, [UNREADABLE])
    is_retried = pc.match_substring_regex(table[UNREADABLE], _RETRIED).fill_null(False)
    return hashes(table[IMAGE].filter(pc.invert(is_retried)).cast(pa.large_string()))


def _units_with_other_images(source: tuple[StoredTable, Sequence[str]], done: Hashes) -> list[str]:
    rows = read_units(*source)
    return list(rows[UNIT].filter(~_are_among(rows[IMAGE], done)).unique().to_pylist())


def _are_among(images: pa.Array | pa.ChunkedArray, ordered: Hashes) -> NDArray[np.bool_]:
    wanted = hashes(images.cast(pa.large_string()))
    return np.asarray(ordered.searchsorted(wanted, "right") > ordered.searchsorted(wanted, "left"))
