"""One look at the datasets and the store: all that they hold of some names. It writes nothing."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa

from raypad._erasure import store_records
from raypad._erasure.datasets import ShardEdit, open_dataset
from raypad._erasure.finding import Finder, Found
from raypad._erasure.names import Name, Names, as_named, is_among
from raypad._erasure.run_folders import Record, RunEdit, run_folders
from raypad._erasure.runs import RunEraser
from raypad._erasure.scope import Given, Seen, seen_by
from raypad._erasure.store_records import GoneShards
from raypad._erasure.tables import ImageTable, image_tables
from raypad._erasure.traces import Traces
from raypad._runtime import files
from raypad._runtime.cluster import Cluster
from raypad._runtime.options import ExecutorChoice
from raypad._store import format1
from raypad._store.image_index import ImageIndex, IndexTable, unknown_units
from raypad._store.layout import Store
from raypad._store.plan import Unit
from raypad._store.usage import usage_of


@dataclass(frozen=True)
class Request:
    """`labels` has the rows of `--labels` that are the subjects'."""

    names: Names
    store: str
    datasets: Sequence[str]
    renames: Mapping[str, str]
    labels: pa.Table | None


@dataclass
class Hasher:
    """Hashes the shards that the index lacks. Their rows stay in memory, and serve every survey of one erasure."""

    cluster: Cluster
    executor: ExecutorChoice
    _hashed: list[IndexTable] = field(default_factory=list)

    def tables_for(self, units: Sequence[Unit], store: Store) -> list[ImageTable]:
        index = ImageIndex(store)
        if unknown := unknown_units(units, [*index.tables(), *self._hashed]):
            hashed = index.hash_units(unknown, self.cluster.readers(self.executor))
            if hashed.unreadable:
                raise next(iter(hashed.unreadable.values()))
            self._hashed += hashed.tables
        ids = {unit.id for unit in units}
        held = [table.stored for table in self._hashed if not ids.isdisjoint(table.unit_rows)]
        return [ImageTable(stored.file, stored, is_index=True) for stored in held]


class Survey:
    """Making one may raise TableGoneError."""

    def __init__(self, request: Request, hasher: Hasher) -> None:
        self.request = request
        self.store = Store(request.store, writable=False)
        self.given = Given([open_dataset(uri, request.renames, self.store) for uri in request.datasets])
        held = hasher.tables_for(list(self.given.units.values()), self.store)
        self.listing = files.list_files(self.store.uri)
        self.tables = image_tables(self.store, self.listing)
        self.remembered = format1.Remembered(self.store, request.renames)
        self.seen = {run.name: seen_by(run, self.remembered) for run in run_folders(self.store, self.listing)}
        self._named_in_runs: list[tuple[Seen | None, pa.Table]] = list(self._search_runs())
        self.found = self._find([*self.tables, *held])

    def _search_runs(self) -> Iterator[tuple[Seen | None, pa.Table]]:
        """The rows that have the names, with what the run read. A run's subjects may have come from `--labels`."""
        for run in run_folders(self.store, self.listing):
            seen = self.seen[run.name]
            for audited, rows in run.findings_by_dataset().items():
                if named := rows.filter(self.request.names.rows_in(rows)):
                    yield seen[audited], named
            for dataset, paths in run.row_files().items():
                if seen and dataset not in seen and len(seen) > 1:
                    continue
                for path in paths:
                    rows = as_named(run.read_parquet(path), {}).select(["filename", "subject"])
                    if named := rows.filter(self.request.names.rows_in(rows)):
                        yield seen.get(dataset or "", next(iter(seen.values()), None)), named

    def _find(self, tables: Sequence[ImageTable]) -> Found:
        indexed = {unit for table in ImageIndex(self.store).tables() for unit in table.unit_rows}
        units_by_filename: defaultdict[str, list[Collection[str]]] = defaultdict(list)
        for seen, rows in self._named_in_runs:
            if seen:
                is_indexed = seen.units and seen.units <= indexed
                units = seen.units if is_indexed else seen.units | self.given.units_at(seen)
                for filename in rows["filename"].drop_null().to_pylist():
                    units_by_filename[filename].append(units)
        earlier = {unit for seen in self.all_seen if self.given.holds_all(seen) for unit in seen.units}
        if self.request.labels:
            everywhere = earlier.union(self.given.units)
            for filename in self.request.labels["filename"].drop_null().to_pylist():
                units_by_filename[filename].append(everywhere)

        superseded = {unit.fingerprint for unit in self.given.units.values()}
        return Finder(
            names=self.request.names,
            tables=tables,
            renames=self.request.renames,
            current=self.given.units.keys(),
            earlier=earlier,
            superseded=superseded,
            labelled=dict(units_by_filename),
            recorded=set().union(
                *(digests for dataset in self.given.datasets for digests in dataset.recorded.values())
            ),
        ).find()

    @property
    def all_seen(self) -> list[Seen]:
        return [seen for by_dataset in self.seen.values() for seen in by_dataset.values()]

    @cached_property
    def matched(self) -> set[Name]:
        """The names that mean something here."""
        names = self.request.names
        matched = set(self.found.matched)
        filenames = {row.filename for row in self.found.rows_of(self.found.own_units) if row.named}
        if labels := self.request.labels:
            matched |= names.found_in(labels.filter(is_among(labels["filename"], filenames)))
        for seen, rows in self._named_in_runs:
            if seen is None or self._run_eraser.is_own(seen):
                matched |= names.found_in(rows)
            elif not seen.units.isdisjoint(self.found.own_units):
                matched |= names.found_in(rows.filter(is_among(rows["filename"], filenames)))
        return matched

    @cached_property
    def shard_edits(self) -> list[ShardEdit]:
        edits: dict[str, ShardEdit] = {}
        for dataset in self.given.datasets:
            positions: defaultdict[str, set[int]] = defaultdict(set)
            for unit in dataset.units:
                if unit.id in self.found.rows:
                    start = sum(rows for rows, _ in unit.shard.groups[: unit.groups[0]])
                    uri = unit.shard.file.uri
                    positions[uri].update(start + row for row in self.found.rows[unit.id])
                    edits[uri] = ShardEdit(dataset, unit.shard, positions[uri])
        return list(edits.values())

    @cached_property
    def table_edits(self) -> dict[ImageTable, list[int]]:
        """The positions of the rows that each table loses, in the order in which that must happen."""
        return {table: self.found.positions[table] for table in self.tables if table in self.found.positions}

    @cached_property
    def _gone(self) -> GoneShards:
        eraser = RunEraser(self.request.names, self.given, self.found, is_gone=lambda _: False)
        locations = {location for seen in self.all_seen if eraser.is_own(seen) for location in seen.locations}
        return GoneShards(self.request.names, self.given, self.shard_edits, locations)

    @cached_property
    def _run_eraser(self) -> RunEraser:
        return RunEraser(self.request.names, self.given, self.found, self._gone.__contains__)

    def run_edits(self) -> Iterator[RunEdit]:
        """One at a time, since each holds its run's rows."""
        for run in run_folders(self.store, self.listing):
            edit = self._run_eraser.edit(run, self.seen[run.name])
            if edit.changes_anything:
                yield edit

    @cached_property
    def edited_runs(self) -> list[str]:
        return [edit.folder.name for edit in self.run_edits()]

    def record_edits(self) -> Iterator[tuple[str, Record]]:
        """The new contents of small records, by URI. Plans come last, since they say which memos to edit."""
        names = self.request.names
        traces = Traces.joined(
            [Traces(names.filenames, {"subject": names.subjects}), Traces(values=self.found.own_values)]
        )
        yield from store_records.edited_fold_records(self.listing, traces)

        versions = {files.redacted(unit.shard.file.uri): unit.shard_version for unit in self.given.units.values()}
        gone = {location: version for location, version in versions.items() if location in self._gone}
        for run in self.seen:
            usage = usage_of(self.store.uri, run)
            for of_dataset in usage.shards.values() if usage else ():
                gone |= {location: version for location, version in of_dataset.items() if location in self._gone}
        yield from store_records.edited_memos(self.listing, gone)

        for folder in run_folders(self.store, self.listing):
            if plan := store_records.edited_plan(folder, names, self._gone, self.found.emptied_units):
                yield f"{self.store.uri}/plans/{folder.name}.json", plan

    @property
    def is_clean(self) -> bool:
        return not (self.shard_edits or self.table_edits or self.edited_runs or any(self.record_edits()))

    def other_places(self, units: Collection[str]) -> list[str]:
        """The folders, outside the given datasets, from which runs have read any of these units."""
        places = set()
        for seen in self.all_seen:
            if not seen.units.isdisjoint(units):
                places |= {location.rpartition("/")[0] for location in seen.locations if not self.given.holds(location)}
        return sorted(places)
