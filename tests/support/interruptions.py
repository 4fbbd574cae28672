"""Stopping this process's work on storage at a chosen step, as a kill would."""

import itertools
from contextlib import contextmanager

import pytest

from raypad._runtime import files
from raypad._runtime.files import writing


class Interrupted(BaseException):
    """Nothing in raypad catches it."""


@contextmanager
def interrupted_at(step):
    """The writes and removals before number `step` happen, and no later one does."""
    steps = itertools.count()

    def until_the_step(change):
        def changing(*arguments, **options):
            if next(steps) >= step:
                raise Interrupted
            return change(*arguments, **options)

        return changing

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "write", until_the_step(writing.write))
        patch.setattr(files, "remove", until_the_step(writing.remove))
        patch.setattr(writing, "remove", files.remove)
        yield
