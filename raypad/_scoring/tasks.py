"""What is left to score, and how it is handed to actors."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from raypad._runtime import files
from raypad._store import score_tables
from raypad._store.fingerprints import ResolvedModel
from raypad._store.layout import Store
from raypad._store.plan import Unit

# Each task is a block of the Ray dataset, which the driver makes one by one.
_MOST_TASKS = 5000
_BUNDLE_ROWS, _BUNDLE_UNITS, _BUNDLE_BYTES = 2000, 8, 4 << 30


@dataclass(frozen=True)
class Job:
    """A unit, and the models that need it by fingerprint. A model's `earlier` table has failures to try again."""

    unit: Unit
    models: tuple[str, ...]
    earlier: Mapping[str, files.File] = field(default_factory=dict)


@dataclass(frozen=True)
class Backlog:
    """For one model: how many images of each unit need scoring, and the tables that the store has."""

    images: Counter[str]
    tables: Mapping[str, files.File]


def backlog(store: Store, resolved: ResolvedModel, units: Sequence[Unit], *, audit: bool, retry: bool) -> Backlog:
    """With `audit` or `retry` the tables are read: damaged ones are dropped, and `retry` counts failed images in."""
    stored = score_tables.stored(store, resolved.fingerprint)
    tables = {unit.fingerprint: stored[unit.fingerprint] for unit in units if unit.fingerprint in stored}
    images: Counter[str] = Counter()
    if audit or retry:
        for (name, file), outcomes in zip(
            list(tables.items()), files.in_threads(score_tables.outcomes_in, list(tables.values())), strict=True
        ):
            if outcomes is None:
                del tables[name]
                if store.writable:
                    files.remove(file.uri)
            elif retry:
                images[name] = sum(outcome.score is None for outcome in outcomes)
    images.update({unit.fingerprint: unit.rows for unit in units if unit.fingerprint not in tables})
    return Backlog(+images, tables)


def _jobs(units: Sequence[Unit], backlogs: Mapping[str, Backlog]) -> list[Job]:
    needing = defaultdict(list)
    for model, left in backlogs.items():
        for name in left.images:
            needing[name].append(model)
    jobs = []
    for name, unit in {unit.fingerprint: unit for unit in units if unit.fingerprint in needing}.items():
        earlier = {model: backlogs[model].tables[name] for model in needing[name] if name in backlogs[model].tables}
        jobs.append(Job(unit, tuple(needing[name]), earlier))
    return jobs


def shared_tasks(units: Sequence[Unit], backlogs: Mapping[str, Backlog]) -> list[list[Job]]:
    """Each unit once, for all the models that need it."""
    jobs = _jobs(units, backlogs)
    size = len(jobs) // _MOST_TASKS + 1
    return [jobs[start : start + size] for start in range(0, len(jobs), size)]


def shuffled_tasks(units: Sequence[Unit], backlogs: Mapping[str, Backlog]) -> list[list[Job]]:
    """Units dealt out like cards, so that each bundle draws on the whole dataset."""
    jobs = _jobs(units, backlogs)
    rows = sum(job.unit.rows for job in jobs)
    size = sum(job.unit.shard.groups[group][1] for job in jobs for group in job.unit.groups)
    count = min(len(jobs), max(min(rows // _BUNDLE_ROWS, len(jobs) // _BUNDLE_UNITS), size // _BUNDLE_BYTES + 1))
    return [jobs[first::count] for first in range(count)]
