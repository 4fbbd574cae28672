"""Which tables of format 1 may hold the scores of today's units."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from raypad._datasets.packing import DIGEST
from raypad._datasets.shards import Shard
from raypad._runtime import files
from raypad._store import image_index
from raypad._store.format1.tables import stated_digests
from raypad._store.image_index import IMAGE
from raypad._store.layout import Store, read_record
from raypad._store.plan import Dataset, Unit, units_of
from raypad._store.usage import Usage
from raypad.errors import InputError

_MEMO = "shards"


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


def units_of_run(usage: Usage, dataset: str, remembered: Remembered) -> list[str]:
    """The ids under which the index has the images that a run of format 1 saw in one dataset.

    Such a run lists the units of all its datasets together. Those are left out that are known to be another's.
    """
    own_versions = set(usage.shards[dataset].values())
    foreign = {unit.fingerprint for unit in remembered.units if unit.shard_version not in own_versions}
    return [unit_id for unit_id in usage.units if unit_id not in foreign]
