"""Stdout holds a command's answer and nothing else, so that a script can read it."""

import json
import sys
from contextlib import AbstractContextManager, redirect_stdout
from typing import Any


def stdout_to_stderr() -> AbstractContextManager[object]:
    """For the time that work goes on. Ray prints to stdout when a worker dies."""
    return redirect_stdout(sys.stderr)


def print_json(record: dict[str, Any]) -> None:
    print(json.dumps({"format": 1} | record, indent=1))
