"""Writing the rows of tables of format 1 anew, as scores and as rows of the index."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypad._datasets.tables import consecutive
from raypad._images.quads import parse_quad
from raypad._runtime import files
from raypad._runtime.workers import Workers, values_of_each
from raypad._store import image_index
from raypad._store.format1.donors import Donor
from raypad._store.format1.tables import read_table, stated_digests, tables_among
from raypad._store.image_index import IMAGE, REVISION, ROW, UNIT, ImageIndex, IndexTable, quad_key
from raypad._store.layout import Store
from raypad._store.plan import Unit, UnitHead
from raypad._store.score_tables import OUTCOME_TYPES, SCHEMA, SCORES, ScoreStore, merge_scores
from raypad._store.table_folders import StoredTable

_ROWS_AT_ONCE = 500_000
_TABLES_AT_ONCE = 2000


@dataclass(frozen=True)
class _Batch:
    """One task's donors, where the index has their twins, and which of their own units it lacks."""

    donors: Sequence[Donor]
    twin_sources: Sequence[tuple[StoredTable, Sequence[str]]]
    unindexed: Collection[str]


@dataclass(frozen=True)
class Takeover:
    """For one model. If raypad `decodes` for it, the scores of images that it once decoded wrongly are dropped."""

    store: Store
    model: str
    decodes: bool

    def run(
        self, donors: Sequence[Donor], units: Sequence[Unit], index: Sequence[IndexTable], workers: Workers
    ) -> list[StoredTable]:
        """`units` are those of today, which the `index` has. Gives the new score tables."""
        redecoded: set[str] = set()
        if donors and self.decodes:
            sources = image_index.sources_of({unit.id for unit in units}, index)
            redecoded = redecoded.union(*values_of_each(workers, _redecoded_images, sources))

        runs = consecutive([(donor.made_from.rows, 1) for donor in donors], (_ROWS_AT_ONCE, _TABLES_AT_ONCE))
        indexed = {unit_id for table in index for unit_id in table.unit_rows}
        batches = []
        for run in runs:
            batch = donors[run.start : run.stop]
            twin_sources = image_index.sources_of({_whole(donor.twin).id for donor in batch if donor.twin}, index)
            unindexed = {donor.made_from.fingerprint for donor in batch} - indexed
            batches.append(_Batch(batch, twin_sources, unindexed))
        return [table for table in values_of_each(workers, self._take, batches, redecoded) if table]

    def _take(self, batch: _Batch, redecoded: set[str]) -> StoredTable | None:
        donors = batch.donors
        twins = _rows_by_unit(batch.twin_sources)
        scores = []
        index_rows = []
        taken = []
        for donor, table in zip(donors, files.in_threads(read_table, [donor.file for donor in donors]), strict=True):
            if table is not None:
                images = _true_digests(table, twins.get(_whole(donor.twin).id)) if donor.twin else stated_digests(table)
                if images is None:
                    continue
                scores.append(_as_scores(table, images, donor.made_from.columns.get("quad")))
                if donor.made_from.fingerprint in batch.unindexed:  # A pinned run is known by these rows.
                    index_rows.append(_as_index_rows(table, images, donor.made_from.fingerprint))
            taken.append(donor.file)

        folder = ScoreStore(self.store).folder(self.model)
        ImageIndex(self.store).add(index_rows)
        merged = merge_scores(scores)
        merged = merged.filter(pc.invert(pc.is_in(merged[IMAGE], pa.array(redecoded, pa.string()))))
        added = folder.add(SCORES, merged, durable=True) if len(merged) else None
        folder.remove(taken)
        return added


def _whole(unit: Unit) -> Unit:
    return unit.whole if isinstance(unit, UnitHead) else unit


def _redecoded_images(source: tuple[StoredTable, Sequence[str]]) -> set[str]:
    rows = image_index.read_units(*source)
    return set(rows[IMAGE].filter(pc.greater(rows[REVISION], 0)).to_pylist())


def _rows_by_unit(sources: Sequence[tuple[StoredTable, Sequence[str]]]) -> dict[str, pa.Table]:
    rows_by_unit = {}
    for source in sources:
        rows = image_index.read_units(*source).sort_by([(UNIT, "ascending"), (ROW, "ascending")])
        start = 0
        for entry in pc.value_counts(rows[UNIT]).to_pylist():
            rows_by_unit[entry["values"]] = rows.slice(start, entry["counts"])
            start += entry["counts"]
    return rows_by_unit


def _true_digests(table: pa.Table, twin_rows: pa.Table | None) -> pa.ChunkedArray | None:
    """Those that a worker computed. None if the table was made from another shard of the same name, size and time."""
    if twin_rows is None:
        return None
    twin_rows = twin_rows.slice(0, len(table))
    stated_by_shard = stated_digests(twin_rows)
    if stated_by_shard is None:
        stated_by_shard = twin_rows[IMAGE]
    stated_by_table = stated_digests(table)
    is_the_same = stated_by_table is not None and stated_by_shard.to_pylist() == stated_by_table.to_pylist()
    return twin_rows[IMAGE] if is_the_same else None


def _as_scores(table: pa.Table, images: pa.ChunkedArray, quad_column: str | None) -> pa.Table:
    quads = [""] * len(table)
    if quad_column in table.column_names:
        for row, cell in enumerate(table[quad_column].to_pylist()):
            with suppress(ValueError):
                quads[row] = quad_key(parse_quad(cell))
    outcomes = [
        table[name] if name in table.column_names else pa.nulls(len(table), kind)
        for name, kind in OUTCOME_TYPES.items()
    ]
    return pa.table([images, pa.array(quads, pa.string()), *outcomes], schema=SCHEMA)


def _as_index_rows(table: pa.Table, images: pa.ChunkedArray, unit_id: str) -> pa.Table:
    rows = image_index.indexable(table.select([name for name in table.column_names if name not in OUTCOME_TYPES]))
    rows = rows.append_column(UNIT, pa.repeat(unit_id, len(table)))
    rows = rows.append_column(ROW, pa.array(np.arange(len(table), dtype=np.int32)))
    return rows.append_column(IMAGE, images)


def index_units(store: Store, unit_ids: Collection[str], models: Sequence[str]) -> list[IndexTable]:
    """Give the index the rows of these units, from tables of the `models` that no run has taken over."""
    file_by_unit: dict[str, files.File] = {}
    for model in models:
        tables = tables_among(ScoreStore(store).folder(model).listing())
        file_by_unit |= {unit_id: tables[unit_id] for unit_id in tables.keys() & unit_ids}
    index_rows = []
    for unit_id, table in zip(file_by_unit, files.in_threads(read_table, file_by_unit.values()), strict=True):
        images = None if table is None else stated_digests(table)
        if images is not None and images.type in (pa.string(), pa.large_string()):
            index_rows.append(_as_index_rows(table, images.cast(pa.string()), unit_id))
    return ImageIndex(store).add(index_rows)
