"""Trainings that the first release began. They go on under its rules, since their checkpoints are named by those."""

from typing import TypeVar

from raypad._images.finders import EDGES
from raypad._runtime import files
from raypad._runtime.console import say
from raypad._training.options import Schedule

_Schedule = TypeVar("_Schedule", bound=Schedule)

# That release left checkpoints to Ray Train, which names its latest one in this file.
RAY_TRAIN_INDEX = "checkpoint_manager_snapshot.json"


def holds_format1(checkpoints: str) -> bool:
    return any(name.endswith(RAY_TRAIN_INDEX) for name in files.list_files(checkpoints))


def as_in_format1(schedule: _Schedule, checkpoints: str) -> _Schedule:
    """With that release's default finder."""
    if schedule.finder or not schedule.align:
        return schedule
    say(
        f"{files.redacted(checkpoints)} is from an earlier release, so cards are found by their edges, as they were "
        "then. Delete it to train with today's finder."
    )
    return schedule.model_copy(update={"finder": EDGES})
