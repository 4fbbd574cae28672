"""A dataset's list of shards, frozen and cut into units."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

from raypad._datasets import shards
from raypad._datasets.shards import Shard
from raypad._datasets.tables import consecutive
from raypad._runtime import files
from raypad._runtime.console import say
from raypad._store.layout import Store
from raypad.errors import InputError, RunError

# These shape every unit's fingerprint: changing them scores everything again.
_UNIT_ROWS, _UNIT_BYTES = 256, 64 << 20
_MOST_UNIT_ROWS = 2_000_000
_SAMPLE_ROWS, _SAMPLE_UNITS = 512, 16

# Says whether the shard at a location has been read before.
WasWhole = Callable[[str], bool]


@dataclass(frozen=True)
class Unit:
    """Row groups of one shard: what is scored, committed and reused as a whole."""

    shard: Shard
    groups: tuple[int, ...]
    columns: Mapping[str, str]

    @cached_property
    def rows(self) -> int:
        return sum(self.shard.groups[group][0] for group in self.groups)

    @cached_property
    def fingerprint(self) -> str:
        # The groups' sizes tell apart shards of two datasets that share a name, a size and a time.
        shard, sizes = self.shard, [self.shard.groups[group] for group in self.groups]
        used = self.columns["image"], self.columns.get("quad")
        return files.fingerprint(shard.name, shard.file.size, shard.file.version, self.groups, sizes, used)


@dataclass(frozen=True)
class UnitHead(Unit):
    """The first rows of a unit."""

    most: int

    @cached_property
    def whole(self) -> Unit:
        return Unit(self.shard, self.groups, self.columns)

    @cached_property
    def rows(self) -> int:
        return min(self.most, self.whole.rows)

    @cached_property
    def fingerprint(self) -> str:
        return files.fingerprint(self.whole.fingerprint, self.rows)


@dataclass(frozen=True)
class Dataset:
    """One prefix or the union of several, with the units of each."""

    name: str
    prefixes: Mapping[str, Sequence[Unit]]

    @cached_property
    def units(self) -> list[Unit]:
        return [unit for units in self.prefixes.values() for unit in units]

    @cached_property
    def rows(self) -> int:
        return sum(unit.rows for unit in self.units)

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for unit in self.units for name in unit.columns if name != "image"))

    @cached_property
    def fingerprint(self) -> str:
        return files.fingerprint([unit.fingerprint for unit in self.units])

    @cached_property
    def drift_sample(self) -> list[UnitHead]:
        """Drawn by fingerprint, so that it stays much the same as the dataset grows."""
        drawn = sorted(self.units, key=lambda unit: unit.fingerprint)[:_SAMPLE_UNITS]
        return [UnitHead(unit.shard, unit.groups, unit.columns, _SAMPLE_ROWS // len(drawn)) for unit in drawn]

    @property
    def location(self) -> str:
        return ", ".join(map(files.redacted, self.prefixes))


def plan_dataset(
    name: str, uris: Sequence[str], renames: Mapping[str, str], store: Store | None, *, patient: WasWhole | None = None
) -> Dataset:
    """If `patient`, a new shard that cannot be read yet is left for a later run."""
    prefixes = {}
    for uri in uris:
        prefixes[uri] = [unit for shard in _shards(uri, store, patient) for unit in _units(shard, renames)]
        # In a union, a prefix for new attacks is empty until the first arrive.
        if not prefixes[uri] and patient and any(prefixes.values()):
            say(f"There are no shards yet at {files.redacted(uri)}.")
        elif not prefixes[uri]:
            raise InputError(
                f"There are no Parquet shards with rows at {files.redacted(uri)}. Check the path, or make a "
                "dataset with `raypad ingest`."
            )
    for inner, outer in permutations(uris, 2):
        if inner.startswith(f"{outer}/"):  # Its shards are among the outer one's already.
            prefixes[inner] = []
    return Dataset(name, prefixes)


def _shards(uri: str, store: Store | None, patient: WasWhole | None) -> list[Shard]:
    """Only the footers of shards that are new to the store are read."""
    listed_files = shards.list_shards(uri)
    known = ((store.recall("shards", files.redacted(uri)) if store else None) or {}).get("shards", {})

    def entry(shard: Shard) -> list[object]:
        return [shard.file.size, shard.file.version, shard.groups, shard.types]

    found = {
        name: Shard(name, file, *known[name][2:])
        for name, file in listed_files.items()
        if name in known and known[name][:2] == [file.size, file.version]
    }

    def inspected(name: str) -> Shard | None:
        try:
            return shards.inspect(name, listed_files[name])
        except (files.DamagedError, files.ChangedError):
            if not patient:
                raise
        place = files.redacted(listed_files[name].uri)
        if patient(place):  # Leaving it out would move the rates, and could trip a gate.
            raise RunError(f"{place} is being replaced, or is damaged. Run again when it is whole.")
        say(f"Waiting for {place}, which is not a whole Parquet file yet.")
        return None

    new = {
        shard.name: shard for shard in files.in_threads(inspected, [n for n in listed_files if n not in found]) if shard
    }
    if new and store:
        store.remember(
            "shards", files.redacted(uri), record={"shards": {n: entry(s) for n, s in (found | new).items()}}
        )
    return [shard for name in listed_files if (shard := found.get(name) or new.get(name))]


def _units(shard: Shard, renames: Mapping[str, str]) -> list[Unit]:
    columns = shard.columns(renames)
    units = [Unit(shard, tuple(run), columns) for run in consecutive(shard.groups, (_UNIT_ROWS, _UNIT_BYTES))]
    if any(unit.rows > _MOST_UNIT_ROWS for unit in units):
        raise InputError(
            f"{files.redacted(shard.file.uri)} has a row group of over {_MOST_UNIT_ROWS:,} rows. "
            "Write it again with smaller ones."
        )
    return [unit for unit in units if unit.rows]
