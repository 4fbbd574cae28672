"""How a command ends: raypad's errors as a sentence and an exit code."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from raypad._runtime.console import say
from raypad.errors import InputError, RunError

RUN_BROKE = 1
BAD_INPUT = 2
CHECK_FAILED = 3  # The results are written, but a gate or a check failed.


@contextmanager
def exit_codes() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        say(f"Error: {error}")
        sys.exit(BAD_INPUT)
    except RunError as error:
        say(f"Error: {error}")
        sys.exit(RUN_BROKE)
