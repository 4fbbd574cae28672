"""Dropping what an old run says of single images and users. Its rates stay, those of its slices too."""

from collections.abc import Callable, Iterator, Mapping

from raypad._erasure.run_folders import Record, RunEdit, RunFolder, run_folders
from raypad._erasure.runs import LISTS_OF_IMAGES
from raypad._erasure.traces import without_filenames
from raypad._runtime import files
from raypad._store.layout import Store

_FOLDERS_OF_IMAGES = ("rows", "users", "logs")


def expiring_edits(
    store: Store, listing: Mapping[str, files.File], has_expired: Callable[[str], bool]
) -> Iterator[RunEdit]:
    """For the expired runs that still have such data."""
    for run in run_folders(store, listing):
        if has_expired(run.name) and (edit := _without_images(run)).changes_anything:
            yield edit


def _without_images(run: RunFolder) -> RunEdit:
    paths = [path for path in run.listing if path in LISTS_OF_IMAGES or path.partition("/")[0] in _FOLDERS_OF_IMAGES]
    record = run.record and dict(run.record)
    if record:
        parts = {"results": _result, "changes": _change, "findings": _finding}
        record |= {key: list(map(strip, record[key])) for key, strip in parts.items() if key in record}
    details = run.read_json("details.json")
    if details:
        details["results"] = [detail | {"by": _slices(detail["by"]), "worst": []} for detail in details["results"]]
    return RunEdit(run, record, details, dict.fromkeys(paths))


def _result(result: Record) -> Record:
    stripped = result | {"by": _slices(result["by"])}
    if "notes" in result:
        stripped["notes"] = list(map(without_filenames, result["notes"]))
    if zoo := result.get("zoo"):
        stripped["zoo"] = zoo | {"members": {kind: [] for kind in zoo["members"]}, "worst": []}
    return stripped


def _change(change: Record) -> Record:
    movements = [movement for movement in change["movements"] if not _is_by_image(movement["slice"].partition("=")[0])]
    return change | {"movements": movements}


def _finding(finding: Record) -> Record:
    return finding | {"images": [], "details": []}


def _slices(by: Mapping[str, Record]) -> dict[str, Record]:
    return {breakdown: slices for breakdown, slices in by.items() if not _is_by_image(breakdown)}


def _is_by_image(breakdown: str) -> bool:
    return "filename" in breakdown.split(",")
