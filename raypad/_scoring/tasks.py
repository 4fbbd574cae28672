"""What is left to score, and how it is handed to workers."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from raypad._store.plan import Unit

# Each task is a block of the Ray dataset, which the driver makes one by one.
_MOST_TASKS = 5000

# A shuffled task is to mix at least this many rows and units, in at most this many bytes of scratch space.
_SHUFFLED_ROWS = 2000
_SHUFFLED_UNITS = 8
_SHUFFLED_BYTES = 4 << 30
# A perturbed photo may wait as a PNG, which is about this many times as large.
_PNG_TO_JPEG = 8


# For each row of a unit, whether it is to be scored.
RowMask = NDArray[np.bool_]


@dataclass(frozen=True)
class Job:
    """A unit, and the models that need it by fingerprint. Those in `some_rows` need only a part of it.

    If the unit `is_unindexed`, its rows go to the store's index along with the scores.
    """

    unit: Unit
    models: tuple[str, ...]
    some_rows: Mapping[str, RowMask] = field(default_factory=dict)
    is_unindexed: bool = False

    @cached_property
    def images(self) -> int:
        """How many are needed by any of the models."""
        if len(self.some_rows) < len(self.models):
            return self.unit.rows
        return int(np.any(list(self.some_rows.values()), axis=0).sum())


# What a worker is given at a time.
Task = Sequence[Job]


@dataclass(frozen=True)
class Backlog:
    """For one model and by unit id: how many images need scoring, and which, unless all do.

    The index lacks the `unindexed` units. In the `retried` ones, all that is to do is to try failed images again.
    """

    images: Counter[str]
    unindexed: Collection[str] = ()
    some_rows: dict[str, RowMask] = field(default_factory=dict)
    retried: Collection[str] = ()

    def add(self, unit: Unit, wanted: RowMask) -> None:
        count = int(wanted.sum())
        if count:
            self.images[unit.id] = count
        if 0 < count < unit.rows:
            self.some_rows[unit.id] = wanted.copy()


def shared_tasks(units: Sequence[Unit], backlogs: Mapping[str, Backlog]) -> list[Task]:
    """Each unit once, for all the models that need it. The longest go first, so that the workers end together."""
    jobs = sorted(_jobs(units, backlogs), key=lambda job: job.images, reverse=True)
    size = len(jobs) // _MOST_TASKS + 1
    return [jobs[start : start + size] for start in range(0, len(jobs), size)]


def shuffled_tasks(units: Sequence[Unit], backlogs: Mapping[str, Backlog], *, perturbations: int) -> list[Task]:
    """Units dealt out like cards, so that each task draws on the whole dataset."""
    jobs = _jobs(units, backlogs)
    rows = sum(job.images for job in jobs)
    size = sum(job.unit.size for job in jobs) * (1 + _PNG_TO_JPEG * perturbations)
    most_that_mix_well = min(rows // _SHUFFLED_ROWS, len(jobs) // _SHUFFLED_UNITS)
    fewest_that_fit = size // _SHUFFLED_BYTES + 1
    count = min(len(jobs), max(most_that_mix_well, fewest_that_fit))
    return [jobs[first::count] for first in range(count)]


def _jobs(units: Sequence[Unit], backlogs: Mapping[str, Backlog]) -> list[Job]:
    models_by_unit = defaultdict(list)
    for model, backlog in backlogs.items():
        for unit_id in backlog.images:
            models_by_unit[unit_id].append(model)
    jobs = []
    for unit in units:
        models = models_by_unit.pop(unit.id, None)  # Two datasets may share a unit.
        if not models:
            continue
        some_rows = {
            model: backlogs[model].some_rows[unit.id] for model in models if unit.id in backlogs[model].some_rows
        }
        jobs.append(Job(unit, tuple(models), some_rows, is_unindexed=unit.id in backlogs[models[0]].unindexed))
    return jobs
