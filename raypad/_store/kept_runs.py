"""The runs whose scores pruning spares."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from raypad._runtime import files
from raypad._store.layout import read_record, write_record
from raypad._store.runs import complete_runs
from raypad._store.usage import Usage, planned_runs, usage_of
from raypad.errors import InputError

# An unfinished run may be under way, or be resumed, so its scores are kept for this long.
_KEEP_UNFINISHED = timedelta(days=30)


class NoPlanError(Exception):
    """A run that is to be spared has lost the record of what it uses."""


@dataclass(frozen=True)
class KeptRuns:
    """The `latest` finished runs or else all, recent unfinished ones, and those that any of them is pinned to.

    No run is kept that is older than `days`, unless it is pinned or named in `also`.
    """

    store: str
    latest: int | None
    also: Sequence[str]
    days: int | None = None

    def usages(self) -> dict[str, Usage]:
        """By run, as they are now."""
        to_visit = self._runs()
        usages = {}
        while to_visit:
            run = to_visit.pop()
            usage = usage_of(self.store, run)
            if usage is None:
                raise NoPlanError(f"{files.redacted(self.store)}/plans/{run}.json is missing or damaged")
            usages[run] = usage
            if usage.pinned and usage.pinned not in usages and _exists(self.store, usage.pinned):
                to_visit.append(usage.pinned)
        return usages

    def has_expired(self, run: str) -> bool:
        return self.days is not None and _is_older(run, timedelta(days=self.days)) and run not in self.also

    def mark_others(self) -> None:
        """Call it before their rows of the index go."""
        planned = planned_runs(self.store)  # A run that begins after this is not among them.
        for run in set(planned).difference(self.usages()):
            uri = f"{self.store}/plans/{run}.json"
            plan = read_record(uri)
            if plan and not plan.get("pruned"):
                write_record(uri, plan | {"pruned": True})

    def _runs(self) -> list[str]:
        planned = set(planned_runs(self.store))
        complete = complete_runs(self.store)
        finished = [run for run in complete if run in planned or _is_on_images(self.store, run)]
        for run in self.also:
            if run not in planned and run not in finished:
                raise InputError(f"--keep-run names {run!r}, which is no run on images in this store.")

        unfinished = [run for run in planned.difference(complete) if not _is_older(run, _KEEP_UNFINISHED)]
        latest = finished[-self.latest :] if self.latest else finished
        recent = [run for run in (*latest, *unfinished) if not self.has_expired(run)]
        return [*recent, *self.also, *self._pinned_by(list(filter(self.has_expired, latest)), finished)]

    def _pinned_by(self, expired: Sequence[str], finished: Sequence[str]) -> list[str]:
        """While no new image arrives there is no new run, so the last run on some datasets may expire with its pin."""
        if not expired:
            return []
        last_pins = {}
        for run in finished:
            usage = usage_of(self.store, run)
            if usage and usage.pinned and _exists(self.store, usage.pinned):
                last_pins[frozenset(usage.shards)] = usage.pinned
        return list(last_pins.values())


def _is_older(run: str, age: timedelta) -> bool:
    """A run's name starts with its time."""
    return run < f"{datetime.now(UTC) - age:%Y%m%d-%H%M%S}"


def _exists(store: str, run: str) -> bool:
    return usage_of(store, run) is not None or _is_on_images(store, run)


def _is_on_images(store: str, run: str) -> bool:
    """As opposed to a run on files of scores, or one that is gone."""
    record = read_record(f"{store}/runs/{run}/results.json") or {}
    return any("dataset_fingerprint" in result.get("provenance", {}) for result in record.get("results", []))
