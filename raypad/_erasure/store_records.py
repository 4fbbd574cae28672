"""The store's small records that name shards, units or folds: plans, memos, and those of the folds' models."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import unquote

from raypad._erasure.datasets import ShardEdit
from raypad._erasure.names import Names
from raypad._erasure.records import redacted_config
from raypad._erasure.run_folders import Record, RunFolder
from raypad._erasure.scope import Given
from raypad._erasure.traces import ERASED, Traces
from raypad._models import training_record
from raypad._runtime import files
from raypad._runtime.text import folded
from raypad._store.layout import read_record


def is_named_for(path: str, names: Names) -> bool:
    """Whether a folder or the file is called as a subject is, as in `subject=ann/0.parquet` or `ann.parquet`."""
    *folders, file = unquote(path).split("/")
    parts = [*folders, file, file.rpartition(".")[0]]
    return any(folded(part.rpartition("=")[2]) in names.subjects for part in parts)


@dataclass(frozen=True)
class GoneShards:
    """The shards that the erasure empties, and those named for a subject that had gone before it.

    `own_locations` are those at which runs have read the given datasets, which may have moved since.
    """

    names: Names
    given: Given
    edits: Sequence[ShardEdit]
    own_locations: Collection[str]

    @cached_property
    def _emptied(self) -> set[str]:
        return {files.redacted(edit.shard.file.uri) for edit in self.edits if edit.empties}

    @cached_property
    def _stays_by_name(self) -> dict[str, bool]:
        stays: dict[str, bool] = {}
        for unit in self.given.units.values():
            is_emptied = files.redacted(unit.shard.file.uri) in self._emptied
            stays[unit.shard.name] = stays.get(unit.shard.name, False) or not is_emptied
        return stays

    def __contains__(self, location: str) -> bool:
        if location in self._emptied:
            return True
        if location not in self.own_locations and not self.given.holds(location):
            return False
        parts = location.split("/")
        for start in range(len(parts)):
            if (name := "/".join(parts[start:])) in self._stays_by_name:
                return not self._stays_by_name[name]
        return is_named_for(location, self.names)


def edited_plan(run: RunFolder, names: Names, gone: GoneShards, emptied_units: Collection[str]) -> Record | None:
    """None if it stays as it is. A unit with no rows left must go, or the index would be taken for incomplete."""
    plan = read_record(f"{run.store.uri}/plans/{run.name}.json")
    if plan is None:
        return None
    aliases = _fold_aliases(run, list(plan["shards"]), names)

    def remaining(units: Sequence[str]) -> list[str]:
        return [unit for unit in units if unit not in emptied_units]

    edited: Record = plan | {"units": remaining(plan["units"]), "shards": {}}
    for dataset, versions in plan["shards"].items():
        kept = {location: version for location, version in versions.items() if location not in gone}
        edited["shards"][aliases.get(dataset, dataset)] = kept
    if by_dataset := plan.get("units_by_dataset"):
        edited["units_by_dataset"] = {aliases.get(name, name): remaining(units) for name, units in by_dataset.items()}
    return None if edited == plan else edited


def _fold_aliases(run: RunFolder, datasets: Sequence[str], names: Names) -> dict[str, str]:
    """A cross-validation plans each fold as a dataset. They are numbered as in its record."""
    if run.record is None:
        erased = [dataset for dataset in datasets if folded(dataset) in names.subjects]
    elif crossval := run.record.get("crossval"):
        still_named = {fold["held_out"] for fold in crossval["folds"]}
        erased = [dataset for dataset in datasets if dataset not in still_named]
    else:
        erased = []
    return {dataset: f"{ERASED} {datasets.index(dataset) + 1}" for dataset in erased}


def edited_memos(listing: Mapping[str, files.File], gone: Mapping[str, str]) -> Iterator[tuple[str, Record]]:
    """By URI. `gone` has shards' versions by their locations, as a plan does."""
    for path, file in listing.items():
        memo = read_record(file.uri) if gone and path.startswith("memo/") and path.endswith(".json") else None
        if memo and "shards" in memo:
            kept = {name: entry for name, entry in memo["shards"].items() if not _is_among(name, entry[0], gone)}
            if kept != memo["shards"]:
                yield file.uri, memo | {"shards": kept}


def _is_among(name: str, size: int, versions: Mapping[str, str]) -> bool:
    return any(place.endswith(f"/{name}") and version.startswith(f"{size}:") for place, version in versions.items())


def fold_records(listing: Mapping[str, files.File]) -> list[files.File]:
    """The `training.json` of each model that `raypad crossval` has left in the store."""
    ending = f"/{training_record.FILE}"
    return [file for path, file in listing.items() if path.startswith("crossval/") and path.endswith(ending)]


def edited_fold_records(listing: Mapping[str, files.File], traces: Traces) -> Iterator[tuple[str, Record]]:
    """By URI."""
    for file in fold_records(listing):
        record = json.loads(files.read(file.uri))
        config = redacted_config(record["config"], traces)
        if config != record["config"]:
            yield file.uri, record | {"config": config}
