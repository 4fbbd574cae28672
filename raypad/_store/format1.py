"""Taking over the score tables of format 1, which were named after a shard's name, size and time.

Such a table has each image's hash, but only as the shard stated it, and a shard may state it wrongly. So a table is
taken over when a run meets the shard that it was made from or a copy of it, whose images show what is true. Where the
hashes are known to be true, the shard that replaced it will do. The scores are written anew before the table is
removed, so this can be killed at any moment.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypad._datasets.packing import DIGEST
from raypad._datasets.shards import Shard
from raypad._datasets.tables import consecutive
from raypad._images.quads import parse_quad
from raypad._runtime import files
from raypad._runtime.text import column_name
from raypad._runtime.workers import Workers, values_of_each
from raypad._store import image_index
from raypad._store.image_index import IMAGE, REVISION, ROW, UNIT, ImageIndex, IndexTable, quad_key
from raypad._store.layout import Store, read_record
from raypad._store.plan import Dataset, Unit, UnitHead, units_of
from raypad._store.score_tables import OUTCOME_TYPES, SCHEMA, SCORES, ScoreStore, merge_scores
from raypad._store.table_folders import StoredTable, gone_error
from raypad._store.usage import Usage
from raypad.errors import InputError, RunError

_TABLE_NAME = re.compile(r"(?P<unit>[0-9a-f]{24})\.arrow")
_MEMO = "shards"
_ROWS_AT_ONCE = 500_000
_TABLES_AT_ONCE = 2000


def tables_among(listing: Mapping[str, files.File]) -> dict[str, files.File]:
    """Those of a model's files that are tables of format 1, by their unit's fingerprint."""
    return {match["unit"]: file for name, file in listing.items() if (match := _TABLE_NAME.fullmatch(name))}


def read_table(file: files.File) -> pa.Table | None:
    """None for a damaged one. It may raise TableGoneError."""
    try:
        with files.opened(file) as stream:
            return pa.ipc.open_file(stream, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
    except files.DamagedError:
        return None
    except RunError:
        if files.stat(file.uri) is None:
            raise gone_error(file.uri) from None
        raise


def stated_digests(table: pa.Table) -> pa.ChunkedArray | None:
    """The hashes that a shard, or a table made from it, states for its images."""
    for name in table.column_names:
        if column_name(name) == DIGEST:
            return table[name]
    return None


@dataclass(frozen=True)
class Donor:
    """A table, the unit that it was `made_from`, and the unit of today that may have the same rows, if there is one."""

    file: files.File
    made_from: Unit
    twin: Unit | None


def own_donors(units: Sequence[Unit], tables: Mapping[str, files.File]) -> list[Donor]:
    """The tables that format 1 would have served for these units."""
    return [Donor(tables[unit.fingerprint], unit, unit) for unit in units if unit.fingerprint in tables]


@dataclass(frozen=True)
class Remembered:
    """The shards that format 1 last saw under each prefix, which it kept as a cache of their footers."""

    store: Store
    renames: Mapping[str, str]

    @cached_property
    def _units_by_memo(self) -> dict[str, list[Unit]]:
        units_by_memo: dict[str, list[Unit]] = {}
        for file in files.list_files(self.store.memos(_MEMO)).values():
            units = units_by_memo[file.uri] = []
            for name, (size, version, groups, types) in (read_record(file.uri) or {}).get("shards", {}).items():
                with suppress(InputError):  # It lacks the columns of this run.
                    units += units_of(Shard(name, files.File(name, size, version), groups, types), self.renames)
        return units_by_memo

    @cached_property
    def units(self) -> list[Unit]:
        return [unit for units in self._units_by_memo.values() for unit in units]

    def donors(self, dataset: Dataset, lacking: Collection[str], tables: Mapping[str, files.File]) -> list[Donor]:
        """For the units with the ids `lacking`: the tables of their originals, and of the shards that they replaced."""
        replaced = self._replaced(dataset, lacking)
        twins: dict[str, Unit | None] = dict.fromkeys(unit.fingerprint for unit in replaced)
        units = [unit for unit in dataset.units if unit.id in lacking]
        by_shape = {_shape(unit): unit for unit in units}
        by_shape_and_name = {(_shape(unit), _file_name(unit)): unit for unit in units}
        for earlier in self.units if units else []:
            if twin := by_shape_and_name.get((_shape(earlier), _file_name(earlier))):
                twins[earlier.fingerprint] = twin
            elif twin := by_shape.get(_shape(earlier)):
                twins.setdefault(earlier.fingerprint, twin)

        made_from = {unit.fingerprint: unit for unit in self.units}
        return [Donor(tables[name], made_from[name], twin) for name, twin in twins.items() if name in tables]

    def _replaced(self, dataset: Dataset, lacking: Collection[str]) -> list[Unit]:
        """The units with true hashes that once lay where the `lacking` ones do."""
        replaced = []
        for uri, units in dataset.prefixes.items():
            if not any(unit.id in lacking for unit in units):
                continue
            confirmed = set((self.store.recall(_MEMO, files.redacted(uri)) or {}).get("confirmed", ()))
            for earlier in self._units_by_memo.get(self.store.memo(_MEMO, files.redacted(uri)), []):
                # Format 1 hashed the images itself if the shard stated no hashes.
                if DIGEST not in earlier.columns or earlier.fingerprint in confirmed:
                    replaced.append(earlier)
        return replaced

    def add(self, uri: str, donors: Sequence[Donor]) -> None:
        """Before the donors' twins are rewritten, so that the tables can be taken over afterwards."""
        memo = self.store.recall(_MEMO, files.redacted(uri)) or {}
        shards = [donor.made_from.shard for donor in donors]
        entries = {shard.name: [shard.file.size, shard.file.version, shard.groups, shard.types] for shard in shards}
        confirmed = {donor.made_from.fingerprint for donor in donors if donor.twin and _states_true_hashes(donor.twin)}
        record = {
            "shards": entries | memo.get("shards", {}),
            "confirmed": sorted(confirmed.union(memo.get("confirmed", ()))),
        }
        self.store.remember(_MEMO, files.redacted(uri), record=record)


def _states_true_hashes(unit: Unit) -> bool:
    rows = image_index.rows_of(unit)
    stated = stated_digests(rows)
    return stated is None or bool(stated.to_pylist() == rows[IMAGE].to_pylist())


def _file_name(unit: Unit) -> str:
    return unit.shard.name.rpartition("/")[2]


def _shape(unit: Unit) -> str:
    return files.fingerprint(unit.shard.file.size, unit.shard.groups, unit.groups)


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


def units_of_run(usage: Usage, dataset: str, remembered: Remembered) -> list[str]:
    """The ids under which the index has the images that a run of format 1 saw in one dataset.

    Such a run lists the units of all its datasets together. Those are left out that are known to be another's.
    """
    own_versions = set(usage.shards[dataset].values())
    foreign = {unit.fingerprint for unit in remembered.units if unit.shard_version not in own_versions}
    return [unit_id for unit_id in usage.units if unit_id not in foreign]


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
