"""Some units' rows of the index, in buckets by their images' hashes, which is where they meet their scores."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from raypad._datasets import tables
from raypad._datasets.buckets import bucket_count, split_into_buckets
from raypad._datasets.tables.columns import as_text, hashes
from raypad._metrics.hashing import mix
from raypad._runtime import files
from raypad._runtime.workers import Handle, Workers, scatter_each
from raypad._store.image_index import FACT_TYPES, IMAGE, QUAD, ROW, UNIT, IndexTable, read_units, sources_of
from raypad._store.plan import Unit
from raypad._store.score_tables import stored_column_name
from raypad._store.table_folders import StoredTable

# A row's place among those of all the units, in their order.
POSITION = "raypad.Position"


@dataclass(frozen=True)
class IndexedRows:
    """Each bucket is a table with POSITION, IMAGE, QUAD and the `columns`, in order of POSITION."""

    units: Sequence[Unit]
    columns: Sequence[str]
    buckets: Sequence[Handle]
    workers: Workers

    @cached_property
    def first_positions(self) -> NDArray[np.int64]:
        return first_positions(self.units)

    def alongside(self, function: Callable[..., pa.Table], sources: Sequence[Any], *arguments: object) -> list[Any]:
        """For each bucket, the handles of the rows that fall into it from each `function(source, *arguments)`.

        The function gives a table with the column IMAGE. All calls have ended when this returns.
        """
        return _in_buckets(self.workers, len(self.buckets), function, sources, *arguments)

    @cached_property
    def fingerprint(self) -> str:
        """Of the images, their corners, names and labels. It is the same wherever and however the shards lie."""
        sums = [self.workers.submit(_sum_of_hashes, bucket) for bucket in self.buckets]
        return files.fingerprint(sum(self.workers.get(handle) for handle in sums) % 2**64)

    def among(self, unit_ids: Collection[str], index: Sequence[IndexTable]) -> list[Handle]:
        """For each bucket, whether each row's image is also in one of these other units."""
        others = self.alongside(_images_of, sources_of(unit_ids, index))
        return [
            self.workers.submit(_is_among, bucket, *images) for bucket, images in zip(self.buckets, others, strict=True)
        ]


def first_positions(units: Sequence[Unit]) -> NDArray[np.int64]:
    """The POSITION of each unit's first row, and then the number of all rows."""
    return np.array([0, *accumulate(unit.rows for unit in units)])


def load_rows(
    units: Sequence[Unit], wanted: Collection[str], index: Sequence[IndexTable], workers: Workers
) -> IndexedRows:
    """The index must have these units. Of the `wanted` columns, those come that it or any of them has."""
    names = dict.fromkeys(name for unit in units for name in unit.columns)
    present = [stored_column_name(name) for name in names if name != "image"]
    columns = [name for name in (*present, *FACT_TYPES) if name in wanted]
    unit_by_id = {unit.id: unit for unit in units}
    starts = first_positions(units)
    start_by_id = dict(zip(unit_by_id, starts.tolist(), strict=False))

    sources = []
    for stored, unit_ids in sources_of(unit_by_id.keys(), index):
        # The units of one table have the same columns.
        unit = unit_by_id[unit_ids[0]]
        written = {stored_column_name(name): written for name, written in unit.columns.items() if name != "image"}
        written |= {name: name for name in FACT_TYPES}
        sources.append(
            _Source(
                stored=stored,
                starts={unit_id: start_by_id[unit_id] for unit_id in unit_ids},
                columns={name: written[name] for name in columns if name in written},
                place=unit.shard.file.uri,
            )
        )
    count = bucket_count(int(starts[-1]))
    pieces = _in_buckets(workers, count, _read_source, sources)
    buckets = [workers.submit(_gather, [POSITION, IMAGE, QUAD, *columns], *bucket) for bucket in pieces]
    return IndexedRows(units, columns, buckets, workers)


@dataclass(frozen=True)
class _Source:
    """`starts` has the first POSITION of each unit to take. `columns` has the shard's names, by raypad's."""

    stored: StoredTable
    starts: Mapping[str, int]
    columns: Mapping[str, str]
    place: str


def _read_source(source: _Source) -> pa.Table:
    unit_ids = list(source.starts)
    table = read_units(source.stored, unit_ids)
    unit_numbers = pc.index_in(table[UNIT], pa.array(unit_ids)).to_numpy()
    positions = np.array(list(source.starts.values()))[unit_numbers] + table[ROW].to_numpy()
    columns = {POSITION: positions, IMAGE: table[IMAGE], QUAD: table[QUAD]}
    columns |= {name: table[written] for name, written in source.columns.items() if written in table.column_names}
    return tables.typed(pa.table(columns), source.place)


def _gather(columns: Sequence[str], *pieces: pa.Table) -> pa.Table:
    return tables.concatenate(pieces, columns).sort_by(POSITION).combine_chunks()


def _in_buckets(
    workers: Workers, count: int, function: Callable[..., pa.Table], sources: Sequence[Any], *arguments: object
) -> list[list[Handle]]:
    calls = [[source, count, function, *arguments] for source in sources]
    scattered = list(scatter_each(workers, count + 1, _scatter, calls))
    for *_, done in scattered:
        workers.get(done)  # Whoever listed the tables must hear now of one that has gone since.
    return [[pieces[bucket] for pieces in scattered] for bucket in range(count)]


def _scatter(source: object, count: int, function: Callable[..., pa.Table], *arguments: object) -> list[Any]:
    """The rows of each bucket, and then a value that is cheap to wait for."""
    return [*split_into_buckets(function(source, *arguments), count, IMAGE), None]


def _sum_of_hashes(bucket: pa.Table) -> int:
    row_hashes = np.zeros(len(bucket), np.uint64)
    for name in (IMAGE, QUAD, "filename", "label"):
        if name in bucket.column_names and not pa.types.is_nested(bucket[name].type):
            row_hashes = mix(row_hashes ^ hashes(as_text(bucket[name])))
    return int(row_hashes.sum())


def _images_of(source: tuple[StoredTable, Sequence[str]]) -> pa.Table:
    return read_units(*source).select([IMAGE])


def _is_among(bucket: pa.Table, *others: pa.Table) -> pa.ChunkedArray:
    images = pa.chunked_array([chunk for table in others for chunk in table[IMAGE].chunks], pa.string())
    return pc.is_in(bucket[IMAGE], images)
