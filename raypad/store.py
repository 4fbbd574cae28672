"""`raypad store`: a store's size, and pruning the score tables that nothing uses."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from raypad._runtime import files
from raypad._runtime.options import Location, Many, Options, option
from raypad._store.layout import Store, read_record
from raypad._store.runs import complete_runs
from raypad._store.score_tables import ModelInventory, ScoreStore
from raypad._store.usage import planned_runs, usage_of
from raypad.errors import InputError

__all__ = ["Size", "StoreConfig", "store"]

# An unfinished run may be under way, or be resumed, so its tables are kept for this long.
_KEEP_UNFINISHED = timedelta(days=30)


class StoreConfig(Options):
    """Show a store's size, and how much of it no kept or running run uses. Run folders are never removed."""

    store: Location = option(..., "STORE", "A path or a URI.")
    keep: int | None = option(None, "N", "Keep the score tables of the latest N runs, else of all.", ge=1)
    keep_run: Many[str] = option((), "RUN", "Keep this run's too. Pinned runs' are kept anyway.")
    prune: bool = option(False, "", "Remove the unused score tables. Without this, nothing changes.")


@dataclass(frozen=True)
class Size:
    """The size of one part of a store. With `prune`, the `unused` files are gone."""

    part: str
    files: int
    bytes: int
    unused_files: int
    unused_bytes: int


def store(config: StoreConfig) -> list[Size]:
    """One size for each model's score tables, and one for each of the store's other folders and files."""
    uri = files.absolute(config.store)
    if read_record(Store(uri).marker) is None:
        raise InputError(f"{files.redacted(uri)} is not a store: it has no store.json. Check the path.")
    score_store = ScoreStore(Store(uri))

    # Files are listed before plans are read. A run plans before it writes, so no listed table has an unseen owner.
    models, other_files = score_store.inventory(files.list_files(uri))
    used_units = _used_units(uri, config)

    model_sizes = [
        _measure_and_prune(score_store, model, inventory, used_units[model], config)
        for model, inventory in models.items()
    ]
    other_sizes = _folder_sizes(other_files)
    # The sort is stable, so the models stay in the order of their fingerprints.
    return sorted([*other_sizes, *model_sizes], key=lambda size: size.part.partition(" ")[0])


def _folder_sizes(listing: Mapping[str, files.File]) -> list[Size]:
    file_sizes = defaultdict(list)
    for path, file in listing.items():
        top_folder = path.partition("/")[0]
        file_sizes[top_folder].append(file.size)
    return [
        Size(part=folder, files=len(sizes), bytes=sum(sizes), unused_files=0, unused_bytes=0)
        for folder, sizes in file_sizes.items()
    ]


def _measure_and_prune(
    score_store: ScoreStore, model: str, inventory: ModelInventory, used_units: set[str], config: StoreConfig
) -> Size:
    unused = {unit: table for unit, table in inventory.tables.items() if unit not in used_units}
    if config.prune and unused:
        # Runs may have begun while other models' tables were removed.
        used_now = _used_units(score_store.store.uri, config)[model]
        unused = {unit: table for unit, table in unused.items() if unit not in used_now}
        list(files.in_threads(score_store.drop, unused.values()))

    record = score_store.model_record(model) or {}
    return Size(
        part=f"scores of {record.get('name', '?')} ({model[:8]})",
        files=inventory.file_count,
        bytes=inventory.size,
        unused_files=len(unused),
        unused_bytes=sum(table.size for table in unused.values()),
    )


def _used_units(uri: str, config: StoreConfig) -> defaultdict[str, set[str]]:
    """For each model, the units that the kept runs use, along with the runs that those are pinned to."""
    to_visit = _kept_runs(uri, config)
    seen = set(to_visit)
    used: defaultdict[str, set[str]] = defaultdict(set)
    while to_visit:
        usage = usage_of(uri, to_visit.pop())
        if usage is None:
            continue
        for model in usage.models:
            used[model].update(usage.units)
        if usage.pinned and usage.pinned not in seen:
            seen.add(usage.pinned)
            to_visit.append(usage.pinned)
    return used


def _kept_runs(uri: str, config: StoreConfig) -> list[str]:
    planned = planned_runs(uri)
    complete = set(complete_runs(uri))
    for name in config.keep_run:
        if name not in planned:
            raise InputError(f"--keep-run names {name!r}, which is no run on images in this store.")

    finished = [name for name in planned if name in complete]
    if config.keep:
        finished = finished[-config.keep :]
    # A run's name starts with its date.
    oldest_date = f"{datetime.now(UTC) - _KEEP_UNFINISHED:%Y%m%d}"
    unfinished = [name for name in planned if name not in complete and name >= oldest_date]
    return [*finished, *config.keep_run, *unfinished]
