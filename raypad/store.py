"""`raypad store`: a store's size, and pruning the score tables that nothing uses."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import PurePosixPath

from raypad._runtime import files
from raypad._runtime.options import Location, Many, Options, option
from raypad._store.layout import Store, read_record
from raypad._store.runs import complete_runs
from raypad._store.usage import planned_runs, usage_of
from raypad.errors import InputError

__all__ = ["Size", "StoreConfig", "store"]

_UNFINISHED_KEPT = timedelta(days=30)


class StoreConfig(Options):
    """Show a store's size, and how much of it no kept or running run uses. Run folders are never removed."""

    store: Location = option(..., "STORE", "A path or a URI.")
    keep: int | None = option(None, "N", "Keep the score tables of the latest N runs, else of all.", ge=1)
    keep_run: Many[str] = option((), "RUN", "Keep this run's too. Pinned runs' are kept anyway.")
    prune: bool = option(False, "", "Remove the unused score tables. Without this, nothing changes.")


@dataclass(frozen=True)
class Size:
    """Of one part of a store. With `prune`, the `unused` files are gone."""

    part: str
    files: int
    bytes: int
    unused_files: int
    unused_bytes: int


def store(config: StoreConfig) -> list[Size]:
    uri = files.absolute(config.store)
    if read_record(Store(uri).marker) is None:
        raise InputError(f"{files.redacted(uri)} is not a store: it has no store.json. Check the path.")
    # Files are listed before plans are read. A run plans before it writes, so no listed table has an unseen owner.
    parts: defaultdict[str, list[files.File]] = defaultdict(list)
    for name, file in files.list_files(uri).items():
        parts["/".join(name.split("/")[: 1 + (name.startswith("scores/") and name.count("/") > 1)])].append(file)
    used = _used(uri, config)
    sizes = []
    for part, listed_files in parts.items():
        model, title, unused = part.removeprefix("scores/"), part, []
        if model != part:
            title = f"scores of {(read_record(f'{uri}/{part}/model.json') or {}).get('name', '?')} ({model[:8]})"
            unused = [
                file
                for file in listed_files
                if file.uri.endswith(".arrow") and PurePosixPath(file.uri).stem not in used[model]
            ]
        if config.prune and unused:
            late = _used(uri, config)[model]  # Runs may have begun while other tables were removed.
            unused = [file for file in unused if PurePosixPath(file.uri).stem not in late]
            list(files.in_threads(files.remove, [file.uri for file in unused]))
        sizes.append(
            Size(title, len(listed_files), sum(f.size for f in listed_files), len(unused), sum(f.size for f in unused))
        )
    return sizes


def _used(uri: str, config: StoreConfig) -> defaultdict[str, set[str]]:
    """Units by model."""
    planned, finished = planned_runs(uri), set(complete_runs(uri))
    if unknown := [name for name in config.keep_run if name not in planned]:
        raise InputError(f"--keep-run names {unknown[0]!r}, which is no run on images in this store.")
    recent = f"{datetime.now(UTC) - _UNFINISHED_KEPT:%Y%m%d}"
    waiting = [name for name in planned if name in finished][-(config.keep or len(planned)) :]
    waiting += [*config.keep_run, *(name for name in planned if name not in finished and name >= recent)]
    used: defaultdict[str, set[str]] = defaultdict(set)
    seen = set(waiting)
    while waiting:
        if usage := usage_of(uri, waiting.pop()):
            for model in usage.models:
                used[model].update(usage.units)
            if usage.pinned and usage.pinned not in seen:
                seen.add(usage.pinned)
                waiting.append(usage.pinned)
    return used
