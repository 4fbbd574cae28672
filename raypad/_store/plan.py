"""A dataset as a run sees it: its list of shards, frozen and cut into units."""

import os
import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import permutations

from raypad._datasets import loose_images, shards
from raypad._datasets.shards import Shard
from raypad._datasets.tables import consecutive
from raypad._runtime import files
from raypad._runtime.console import say
from raypad._store.layout import Store
from raypad.errors import InputError, RunError

# Row groups are gathered into a unit up to these sizes. Format 1 named its score tables by units of these very sizes.
_UNIT_ROWS = 256
_UNIT_BYTES = 64 << 20
# A larger row group is a unit by itself, up to this size.
_MOST_UNIT_ROWS = 2_000_000

_DRIFT_SAMPLE_ROWS = 512
_DRIFT_SAMPLE_UNITS = 16

# The kind of memo that holds what the footers of a prefix's shards say.
FOOTERS = "footers"

# Says whether an earlier run read a shard at this location.
WasReadBefore = Callable[[str], bool]


@dataclass(frozen=True)
class Unit:
    """Row groups of one shard: what a worker reads at a time, and commits the scores of.

    `columns` gives the shard's name for each column, by raypad's name for it. `stamp` is that of `_stamp`.
    """

    shard: Shard
    groups: tuple[int, ...]
    columns: Mapping[str, str]
    stamp: str = field(default="", kw_only=True)

    @cached_property
    def rows(self) -> int:
        return sum(rows for rows, _ in self._group_sizes)

    @property
    def size(self) -> int:
        """In bytes."""
        return sum(size for _, size in self._group_sizes)

    @property
    def shard_version(self) -> str:
        return f"{self.shard.file.size}:{self.shard.file.version}"

    @cached_property
    def id(self) -> str:
        """Names these rows of this version of this file. Units with one id have the same rows."""
        shard = self.shard
        version = (files.redacted(shard.file.uri), shard.file.size, shard.file.version, self.stamp)
        from_name = (shard.partitions, shard.name if shard.makes_filenames else None)
        return files.fingerprint(version, from_name, self.groups, self._scored_columns)

    @cached_property
    def fingerprint(self) -> str:
        """The same for a copy that keeps names and times. It is no proof that two units have the same rows."""
        return files.fingerprint(
            self.shard.name,
            self.shard.file.size,
            self.shard.file.version,
            self.groups,
            self._group_sizes,
            self._scored_columns,
        )

    @property
    def _scored_columns(self) -> tuple[str, str | None]:
        return self.columns["image"], self.columns.get("quad")

    @property
    def _group_sizes(self) -> list[Sequence[int]]:
        """The rows and the bytes of each row group."""
        return [self.shard.groups[group] for group in self.groups]


@dataclass(frozen=True)
class UnitHead(Unit):
    """The first rows of a unit."""

    row_limit: int

    @cached_property
    def whole(self) -> Unit:
        return Unit(self.shard, self.groups, self.columns, stamp=self.stamp)

    @cached_property
    def rows(self) -> int:
        return min(self.row_limit, self.whole.rows)

    @cached_property
    def id(self) -> str:
        return files.fingerprint(self.whole.id, self.rows)

    @cached_property
    def fingerprint(self) -> str:
        return files.fingerprint(self.whole.fingerprint, self.rows)


@dataclass(frozen=True)
class Dataset:
    """One prefix (a folder of shards) or the union of several, with the units of each."""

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
        """Those that any shard has, but for the image."""
        names = dict.fromkeys(name for unit in self.units for name in unit.columns)
        return [name for name in names if name != "image"]

    @cached_property
    def fingerprint(self) -> str:
        """Of these versions of these files."""
        return files.fingerprint([unit.id for unit in self.units])

    @cached_property
    def shard_versions(self) -> dict[str, str]:
        """By location."""
        return {files.redacted(unit.shard.file.uri): unit.shard_version for unit in self.units}

    @cached_property
    def drift_sample(self) -> list[UnitHead]:
        """The images that reference mode scores too. Drawn by fingerprint, they change little as the dataset grows."""
        drawn = sorted(self.units, key=lambda unit: unit.fingerprint)[:_DRIFT_SAMPLE_UNITS]
        return [
            UnitHead(unit.shard, unit.groups, unit.columns, _DRIFT_SAMPLE_ROWS // len(drawn), stamp=unit.stamp)
            for unit in drawn
        ]

    @property
    def location(self) -> str:
        return ", ".join(files.redacted(uri) for uri in self.prefixes)


def plan_dataset(
    name: str,
    uris: Sequence[str],
    renames: Mapping[str, str],
    store: Store | None,
    *,
    was_read_before: WasReadBefore | None = None,
) -> Dataset:
    """Give `was_read_before` for a dataset that grows: a new shard that is not yet whole then waits for a later run."""
    is_growing = was_read_before is not None
    prefixes: dict[str, list[Unit]] = {}
    for uri in uris:
        units = []
        for shard, stamp in _shards_at(uri, store, was_read_before):
            units += units_of(shard, renames, stamp)
        prefixes[uri] = units
        if units:
            continue
        # In a union, a prefix for new attacks is empty until the first arrive.
        if is_growing and any(prefixes.values()):
            say(f"There are no shards yet at {files.redacted(uri)}.")
        else:
            raise InputError(
                f"There are no Parquet shards with rows at {files.redacted(uri)}. Check the path, or make a "
                "dataset with `raypad ingest`."
            )
    for inner, outer in permutations(uris, 2):
        if inner.startswith(f"{outer}/"):  # Its shards are among the outer one's already.
            prefixes[inner] = []
    return Dataset(name, prefixes)


def plan_folder(name: str, folder: str, images: Mapping[str, files.File]) -> Dataset:
    """Image files as a dataset with no labels. `images` are by their names within the `folder`."""
    units = []
    for shard in loose_images.as_shards(folder, images):
        units += units_of(shard, {}, stamp=files.fingerprint([_stamp(file) for file in shard.images.values()]))
    return Dataset(name, {folder: units})


def _shards_at(uri: str, store: Store | None, was_read_before: WasReadBefore | None) -> list[tuple[Shard, str]]:
    """With their stamps, in order of name. Only the footers of shards that are new to the store are read."""
    listing = shards.list_shards(uri)
    stamps = {name: _stamp(file) for name, file in listing.items()}
    known = _recall_shards(store, uri, listing, stamps) if store else {}

    new_names = [name for name in listing if name not in known]
    inspected = files.in_threads(partial(_inspect, listing=listing, was_read_before=was_read_before), new_names)
    new = {shard.name: shard for shard in inspected if shard}

    by_name = known | new
    if store and new:
        _remember_shards(store, uri, by_name, stamps)
    return [(by_name[name], stamps[name]) for name in listing if name in by_name]


def _stamp(file: files.File) -> str:
    """What tells two versions of a file apart where its size and its `version` do not.

    Archives and `cp -p` set a local file's time as they please, but nobody can set the time of its last change.
    Where storage gives no version, every look at a file counts as a new one.
    """
    if files.is_local(file.uri):
        with suppress(FileNotFoundError):  # Reading it will say so.
            return str(os.stat(file.uri).st_ctime_ns)
    return "" if file.version else secrets.token_hex(8)


def _recall_shards(
    store: Store, uri: str, listing: Mapping[str, files.File], stamps: Mapping[str, str]
) -> dict[str, Shard]:
    """Those of the listed shards that have not changed since the store saw them."""
    memo = store.recall(FOOTERS, files.redacted(uri)) or {}
    recalled = {}
    for name, (size, version, stamp, groups, types) in memo.get("shards", {}).items():
        file = listing.get(name)
        if file and (file.size, file.version, stamps[name]) == (size, version, stamp):
            recalled[name] = Shard(name, file, groups, types)
    return recalled


def _remember_shards(store: Store, uri: str, by_name: Mapping[str, Shard], stamps: Mapping[str, str]) -> None:
    entries = {
        name: [shard.file.size, shard.file.version, stamps[name], shard.groups, shard.types]
        for name, shard in by_name.items()
    }
    store.remember(FOOTERS, files.redacted(uri), record={"shards": entries})


def _inspect(name: str, *, listing: Mapping[str, files.File], was_read_before: WasReadBefore | None) -> Shard | None:
    """None for a new shard that is still being written."""
    file = listing[name]
    try:
        return shards.inspect(name, file)
    except (files.DamagedError, files.ChangedError):
        if was_read_before is None:
            raise
    location = files.redacted(file.uri)
    if was_read_before(location):  # Leaving it out would move the rates, and could trip a gate.
        raise RunError(f"{location} is being replaced, or is damaged. Run again when it is whole.")
    say(f"Waiting for {location}, which is not a whole Parquet file yet.")
    return None


def units_of(shard: Shard, renames: Mapping[str, str], stamp: str = "") -> list[Unit]:
    columns = shard.columns(renames)
    group_ranges = consecutive(shard.groups, (_UNIT_ROWS, _UNIT_BYTES))
    units = [Unit(shard, tuple(groups), columns, stamp=stamp) for groups in group_ranges]
    if any(unit.rows > _MOST_UNIT_ROWS for unit in units):
        raise InputError(
            f"{files.redacted(shard.file.uri)} has a row group of over {_MOST_UNIT_ROWS:,} rows. "
            "Write it again with smaller ones."
        )
    return [unit for unit in units if unit.rows]
