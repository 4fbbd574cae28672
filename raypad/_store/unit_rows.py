"""The index's rows of some units, unit by unit, in this process."""

from collections.abc import Collection, Sequence
from functools import partial

import pyarrow as pa

from raypad._runtime.workers import InProcess, Workers
from raypad._store.image_index import ImageIndex, unknown_units
from raypad._store.image_rows import POSITION, first_positions, load_rows
from raypad._store.layout import Store
from raypad._store.plan import Unit
from raypad._store.table_folders import retrying


def rows_by_unit(units: Sequence[Unit], columns: Collection[str], store: Store, readers: Workers) -> list[pa.Table]:
    """With IMAGE, QUAD and these columns. Only the units that the store has not seen are read, to hash their images."""
    distinct_units = list({unit.id: unit for unit in units}.values())
    table = retrying(partial(_all_rows, distinct_units, columns, ImageIndex(store), readers))
    starts = dict(zip((unit.id for unit in distinct_units), first_positions(distinct_units), strict=False))
    return [table.slice(starts[unit.id], unit.rows) for unit in units]


def _all_rows(units: Sequence[Unit], columns: Collection[str], index: ImageIndex, readers: Workers) -> pa.Table:
    index_tables = index.tables()
    hashed = index.hash_units(unknown_units(units, index_tables), readers)
    if hashed.unreadable:
        raise next(iter(hashed.unreadable.values()))
    rows = load_rows(units, columns, [*index_tables, *hashed.tables], InProcess())
    return pa.concat_tables(rows.buckets).sort_by(POSITION)
