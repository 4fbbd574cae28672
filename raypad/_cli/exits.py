"""raypad's errors as a sentence and an exit code."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from raypad._runtime.console import say
from raypad.errors import InputError, RunError


@contextmanager
def exit_codes() -> Iterator[None]:
    try:
        yield
    except (InputError, RunError) as error:
        say(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
