"""Running the command line as a user does."""

import json
import subprocess
import sys
from dataclasses import dataclass

import pytest

from raypad._cli.main import main


@dataclass
class Ran:
    """A finished command: its exit code, its stdout and its stderr."""

    code: int
    out: str
    err: str

    @property
    def json(self):
        """What `--json` printed. The command must have written results, though a gate may have failed."""
        assert self.code in (0, 3), self.err
        return json.loads(self.out)

    @property
    def result(self):
        """The result of a run that has just one."""
        (result,) = self.json["results"]
        return result

    def refused(self, *words):
        """Whether it was exit 2, with all these words and no traceback."""
        return self.code == 2 and "Traceback" not in self.err and all(word in self.err for word in words)


def run_here(arguments, capsys, monkeypatch):
    """Run `raypad` in this process."""
    capsys.readouterr()  # Drops what the test has printed so far.
    monkeypatch.setattr(sys, "argv", ["raypad", *map(str, arguments)])
    with pytest.raises(SystemExit) as exit_:
        main()
    printed = capsys.readouterr()
    return Ran(code=exit_.value.code or 0, out=printed.out, err=printed.err)


def command(*arguments):
    """The words that start `raypad` with these arguments."""
    return [sys.executable, "-m", "raypad", *map(str, arguments)]


def run_apart(*arguments, **options):
    """Run `raypad` in a new process. `options` are those of `subprocess.run`."""
    process = subprocess.run(command(*arguments), capture_output=True, text=True, check=False, **options)
    return Ran(code=process.returncode, out=process.stdout, err=process.stderr)


def rates_of(result):
    """The parts of a result that must not depend on resuming, on sharding or on the engine."""
    if not isinstance(result, dict):
        result = result.model_dump(mode="json")
    return {key: result[key] for key in ("images", "overall", "by", "thresholds")}
