"""Running the command line as a user does."""

import json
import subprocess
import sys
from dataclasses import dataclass

import pytest

from raypad._cli.main import main


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code in (0, 3), self.err
        return json.loads(self.out)

    @property
    def result(self):
        (only,) = self.json["results"]
        return only

    def refused(self, *words):
        """Whether it was exit 2, with all these words and no traceback."""
        return self.code == 2 and "Traceback" not in self.err and all(word in self.err for word in words)


def run_here(arguments, capsys, monkeypatch):
    capsys.readouterr()
    monkeypatch.setattr(sys, "argv", ["raypad", *map(str, arguments)])
    with pytest.raises(SystemExit) as exit_:
        main()
    return Ran(exit_.value.code or 0, *capsys.readouterr())


def command(*arguments):
    return [sys.executable, "-m", "raypad", *map(str, arguments)]


def run_apart(*arguments, **options):
    done = subprocess.run(command(*arguments), capture_output=True, text=True, check=False, **options)
    return Ran(done.returncode, done.stdout, done.stderr)


def rates_of(result):
    """What no resume, sharding or engine may change."""
    result = result if isinstance(result, dict) else result.model_dump(mode="json")
    return {key: result[key] for key in ("images", "overall", "by", "thresholds")}
