"""`raypad store`: a store's size, pruning the scores that nothing uses, and dropping old runs' per-image data."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial

from raypad._erasure.datasets import remove_empty_folders
from raypad._erasure.mlflow_copies import correct_copies, mlflow_address
from raypad._erasure.retention import expiring_edits
from raypad._runtime import files
from raypad._runtime.console import counted, say
from raypad._runtime.options import Location, Many, Options, option
from raypad._store import image_index, score_tables
from raypad._store.kept_runs import KeptRuns, NoPlanError
from raypad._store.layout import Store, read_record
from raypad._store.pruning import Pruner, Unused
from raypad._store.score_tables import ScoreStore
from raypad._store.table_folders import retrying
from raypad._store.usage import planned_runs
from raypad.errors import InputError

__all__ = ["Size", "StoreConfig", "store"]


class StoreConfig(Options):
    """Show a store's size, and how much of it no kept or running run uses. Run folders are never removed."""

    store: Location = option(..., "STORE", "A path or a URI.")
    keep: int | None = option(None, "N", "Keep the scores of the latest N runs, else of all.", ge=1)
    keep_run: Many[str] = option((), "RUN", "Keep this run's too. Pinned runs' are kept anyway.")
    retain_days: int | None = option(
        None, "N", "Older runs lose their per-image data, and their scores count as unused. Rates stay.", ge=1, le=36500
    )
    tracking_uri: str | None = option(None, "URI", "With --retain-days: the MLflow that has copies of the runs.")
    prune: bool = option(False, "", "Remove what is unused. Without this, nothing changes.")


@dataclass(frozen=True)
class Size:
    """The size of one part of a store. `unused_files` hold something unused, which is gone with `prune`."""

    part: str
    files: int
    bytes: int
    unused_files: int
    unused_bytes: int


def store(config: StoreConfig) -> list[Size]:
    """One size for each model's scores, and one for each of the store's other folders and files."""
    uri = files.absolute(config.store)
    if read_record(Store(uri).marker) is None:
        raise InputError(f"{files.redacted(uri)} is not a store: it has no store.json. Check the path.")
    sizes = retrying(partial(_measure_and_prune, Store(uri, writable=config.prune), config))
    # The sort is stable, so the models stay in the order of their fingerprints.
    return sorted(sizes, key=lambda size: size.part.partition(" ")[0])


def _measure_and_prune(store: Store, config: StoreConfig) -> list[Size]:
    files_by_model: defaultdict[str, dict[str, files.File]] = defaultdict(dict)
    files_by_folder = defaultdict(list)
    all_files = files.list_files(store.uri)
    for path, file in all_files.items():
        match path.split("/", 2):
            case [score_tables.FOLDER, model, name]:
                files_by_model[model][name] = file
            case [folder, *_]:
                files_by_folder[folder].append(file)

    pruner = _pruner(store, config, has_scores=bool(files_by_model))
    unused_by_folder: defaultdict[str, Unused] = defaultdict(Unused)
    if pruner and config.retain_days:
        unused_by_folder["runs"] = _expire_runs(store, all_files, pruner.kept, config)
        for folder in files_by_folder.keys() - {"runs", image_index.FOLDER}:
            unused_by_folder[folder] = pruner.prune_others(files_by_folder[folder])
    sizes = []
    for model, listing in files_by_model.items():
        record = ScoreStore(store).model_record(model) or {}
        unused = pruner.prune_scores(model, listing) if pruner else Unused()
        sizes.append(_size(f"scores of {record.get('name', '?')} ({model[:8]})", listing.values(), unused))
    if pruner:
        unused_by_folder[image_index.FOLDER] = pruner.prune_index()
    return sizes + [_size(folder, listed, unused_by_folder[folder]) for folder, listed in files_by_folder.items()]


def _expire_runs(store: Store, all_files: Mapping[str, files.File], kept: KeptRuns, config: StoreConfig) -> Unused:
    mlflow = mlflow_address(config.tracking_uri)
    unused = Unused()
    run_count = 0
    for edit in expiring_edits(store, all_files, kept.has_expired):
        run_count += 1
        for path in edit.contents:
            unused.add(edit.folder.listing[path], share=1)
        if store.writable:
            edit.apply()
    if not store.writable:
        say(f"{counted(run_count, 'run')} older than {counted(kept.days or 0, 'day')} would lose per-image data.")
        return unused

    remove_empty_folders(f"{store.uri}/runs", lambda path: "/" in path)
    corrected = correct_copies(store, mlflow)
    say(f"Dropped the per-image data of {counted(run_count, 'run')}, and of {corrected.runs:,} in MLflow.")
    for sentence in corrected.out_of_reach:
        say(sentence)
    return unused


def _pruner(store: Store, config: StoreConfig, *, has_scores: bool) -> Pruner | None:
    """None if it cannot be told what is unused."""
    kept = KeptRuns(store.uri, latest=config.keep, also=config.keep_run, days=config.retain_days)
    try:
        if not kept.usages() and has_scores and not planned_runs(store.uri):
            raise NoPlanError(f"{files.redacted(store.uri)}/plans is missing")
    except NoPlanError as error:
        doubt = f"{error}, so it is not known which scores are in use."
        if config.prune:
            raise InputError(
                f"{doubt} Nothing was removed. Restore it, or run your evaluations again, which scores nothing, and "
                "--keep just those runs."
            ) from None
        say(doubt)
        return None
    return Pruner(store, kept)


def _size(part: str, part_files: Collection[files.File], unused: Unused) -> Size:
    return Size(
        part=part,
        files=len(part_files),
        bytes=sum(file.size for file in part_files),
        unused_files=unused.file_count,
        unused_bytes=unused.size,
    )
