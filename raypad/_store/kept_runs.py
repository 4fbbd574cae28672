"""The runs whose scores pruning spares."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from raypad._runtime import files
from raypad._store.layout import read_record
from raypad._store.runs import complete_runs
from raypad._store.usage import Usage, planned_runs, usage_of
from raypad.errors import InputError

# An unfinished run may be under way, or be resumed, so its scores are kept for this long.
_KEEP_UNFINISHED = timedelta(days=30)


class NoPlanError(Exception):
    """A run that is to be spared has lost the record of what it uses."""


def kept_usages(store: str, *, latest: int | None, also: Sequence[str]) -> list[Usage]:
    """Of the `latest` finished runs or else all, of recent unfinished ones, and of those that any is pinned to."""
    to_visit = _kept_runs(store, latest, also)
    seen = set(to_visit)
    usages = []
    while to_visit:
        run = to_visit.pop()
        usage = usage_of(store, run)
        if usage is None:
            raise NoPlanError(f"{files.redacted(store)}/plans/{run}.json is missing or damaged")
        usages.append(usage)
        if usage.pinned and usage.pinned not in seen and _exists(store, usage.pinned):
            seen.add(usage.pinned)
            to_visit.append(usage.pinned)
    return usages


def _kept_runs(store: str, latest: int | None, also: Sequence[str]) -> list[str]:
    planned = set(planned_runs(store))
    complete = complete_runs(store)
    finished = [run for run in complete if run in planned or _is_on_images(store, run)]
    for run in also:
        if run not in planned and run not in finished:
            raise InputError(f"--keep-run names {run!r}, which is no run on images in this store.")

    # A run's name starts with its date.
    oldest_date = f"{datetime.now(UTC) - _KEEP_UNFINISHED:%Y%m%d}"
    unfinished = [run for run in planned.difference(complete) if run >= oldest_date]
    return [*(finished[-latest:] if latest else finished), *also, *unfinished]


def _exists(store: str, run: str) -> bool:
    return usage_of(store, run) is not None or _is_on_images(store, run)


def _is_on_images(store: str, run: str) -> bool:
    """As opposed to a run on files of scores, or one that is gone."""
    record = read_record(f"{store}/runs/{run}/results.json") or {}
    return any("dataset_fingerprint" in result.get("provenance", {}) for result in record.get("results", []))
