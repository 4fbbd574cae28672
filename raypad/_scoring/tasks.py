"""What is left to score, and how it is handed to workers."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from raypad._runtime import files
from raypad._store.fingerprints import ResolvedModel
from raypad._store.layout import Store
from raypad._store.plan import Unit
from raypad._store.score_tables import ScoreStore, ScoreTable

# Each task is a block of the Ray dataset, which the driver makes one by one.
_MOST_TASKS = 5000

# A shuffled task is to mix at least this many rows and units, in at most this many bytes of scratch space.
_SHUFFLED_ROWS = 2000
_SHUFFLED_UNITS = 8
_SHUFFLED_BYTES = 4 << 30


@dataclass(frozen=True)
class Job:
    """A unit, and the models that need it by fingerprint. A model's `earlier` table has failures to try again."""

    unit: Unit
    models: tuple[str, ...]
    earlier: Mapping[str, ScoreTable] = field(default_factory=dict)


# What a worker is given at a time.
Task = Sequence[Job]


@dataclass(frozen=True)
class Backlog:
    """For one model: how many images of each unit need scoring, and the tables that the store has."""

    images: Counter[str]
    tables: Mapping[str, ScoreTable]


def backlog(store: Store, resolved: ResolvedModel, units: Sequence[Unit], *, audit: bool, retry: bool) -> Backlog:
    """With `audit` or `retry` the tables are read: damaged ones are dropped, and `retry` counts failed images in."""
    scores = ScoreStore(store)
    stored = scores.tables(resolved.fingerprint)
    tables = {unit.fingerprint: stored[unit.fingerprint] for unit in units if unit.fingerprint in stored}
    images: Counter[str] = Counter()
    if audit or retry:
        contents = files.in_threads(scores.read_if_intact, list(tables.values()))
        for fingerprint, outcomes in zip(list(tables), contents, strict=True):
            if outcomes is None:
                scores.drop(tables.pop(fingerprint))
            elif retry and (failures := sum(outcome.score is None for outcome in outcomes)):
                images[fingerprint] = failures
    for unit in units:
        if unit.fingerprint not in tables:
            images[unit.fingerprint] = unit.rows
    return Backlog(images, tables)


def shared_tasks(units: Sequence[Unit], backlogs: Mapping[str, Backlog]) -> list[Task]:
    """Each unit once, for all the models that need it. The longest go first, so that the workers end together."""
    jobs = sorted(_jobs(units, backlogs), key=lambda job: job.unit.rows, reverse=True)
    size = len(jobs) // _MOST_TASKS + 1
    return [jobs[start : start + size] for start in range(0, len(jobs), size)]


def shuffled_tasks(units: Sequence[Unit], backlogs: Mapping[str, Backlog]) -> list[Task]:
    """Units dealt out like cards, so that each task draws on the whole dataset."""
    jobs = _jobs(units, backlogs)
    rows = sum(job.unit.rows for job in jobs)
    size = sum(job.unit.shard.groups[group][1] for job in jobs for group in job.unit.groups)
    most_that_mix_well = min(rows // _SHUFFLED_ROWS, len(jobs) // _SHUFFLED_UNITS)
    fewest_that_fit = size // _SHUFFLED_BYTES + 1
    count = min(len(jobs), max(most_that_mix_well, fewest_that_fit))
    return [jobs[first::count] for first in range(count)]


def _jobs(units: Sequence[Unit], backlogs: Mapping[str, Backlog]) -> list[Job]:
    models_by_unit = defaultdict(list)
    for model, model_backlog in backlogs.items():
        for fingerprint in model_backlog.images:
            models_by_unit[fingerprint].append(model)
    jobs = []
    for unit in units:
        models = models_by_unit.pop(unit.fingerprint, None)  # Two datasets may share a unit.
        if models:
            tables = {model: backlogs[model].tables.get(unit.fingerprint) for model in models}
            earlier = {model: table for model, table in tables.items() if table}
            jobs.append(Job(unit, tuple(models), earlier))
    return jobs
