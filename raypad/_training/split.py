"""Which subjects validate. All images of a subject are on one side, or the validation rates would flatter."""

import math
from collections import defaultdict
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from raypad._runtime import files
from raypad._runtime.console import counted, some
from raypad.errors import InputError


class Split(Enum):
    """What a row's `split` cell says."""

    TRAINING = auto()
    VALIDATION = auto()
    TEST = auto()
    NOT_STATED = auto()


SPLITS_BY_NAME = {
    "train": Split.TRAINING,
    "training": Split.TRAINING,
    "val": Split.VALIDATION,
    "valid": Split.VALIDATION,
    "validation": Split.VALIDATION,
    "dev": Split.VALIDATION,
    "test": Split.TEST,
    "": Split.NOT_STATED,
}


class SelectedRow(NamedTuple):
    """A row that the recipe takes. `unit` is an index among all units, and `row` is one within that unit."""

    unit: int
    row: int
    class_name: str
    name: str  # among the rows of all datasets
    subject: str
    split: Split
    has_subject: bool  # If not, the row is a subject of its own.

    @property
    def is_for_testing_only(self) -> bool:
        return self.split is Split.TEST


def validation_subjects(rows: Sequence[SelectedRow], *, share: float, seed: int) -> set[str]:
    """Those that the `split` column names, and a share of those that it leaves open."""
    stated_training = {row.subject for row in rows if row.split is Split.TRAINING}
    stated_validation = {row.subject for row in rows if row.split is Split.VALIDATION}
    if on_both_sides := sorted(stated_training & stated_validation):
        count = len(on_both_sides)
        raise InputError(
            f"The split puts {counted(count, 'subject')} on both sides: {some(on_both_sides, count)}. Correct it."
        )

    # Where the split names no validation rows, they are drawn from those that it calls training.
    settled: set[str] = set()
    if stated_validation:
        settled = stated_training | stated_validation
    open_rows = [row for row in rows if row.subject not in settled]
    return stated_validation | _draw(open_rows, share, seed)


def _draw(rows: Sequence[SelectedRow], share: float, seed: int) -> set[str]:
    """Evenly among subjects that have the same classes. At least one of each such group is left to train on."""
    classes_by_subject: defaultdict[str, set[str]] = defaultdict(set)
    for row in rows:
        classes_by_subject[row.subject].add(row.class_name)

    shuffled = sorted(classes_by_subject, key=lambda subject: files.fingerprint(seed, subject))
    groups = defaultdict(list)
    for subject in shuffled:
        groups[frozenset(classes_by_subject[subject])].append(subject)

    drawn: set[str] = set()
    for subjects in groups.values():
        wanted = math.ceil(len(subjects) * share - 1e-9)  # A rounding error must not add a subject.
        drawn.update(subjects[: min(wanted, len(subjects) - 1)])
    return drawn
