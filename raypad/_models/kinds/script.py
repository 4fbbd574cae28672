"""`kind: script`: a command that turns a list of files into a table of scores, as in PAD-IDCard 2024."""

import csv
import math
import os
import secrets
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import Field

from raypad._datasets import tables
from raypad._images.decode import ending_of
from raypad._images.samples import ImageSample
from raypad._models.programs import MOST_OUTPUT_BYTES, BatchError, Command, Host, ProgramConfig, Runner, batch_seconds
from raypad._models.protocol import Outcome, Profile, scored
from raypad._runtime.failures import FailureKind
from raypad._runtime.options import TableReading
from raypad.errors import InputError

# The output is read inside the sandbox and leaves through stdout, so a link there leads nowhere.
_WRAPPER = (
    f'output=$1; shift; rm -f "$output"; "$@" >&2; code=$?; head -c {MOST_OUTPUT_BYTES + 1} "$output"; exit $code'
)
_STAGED_TIME = 946_684_800  # Every file is given the same.
_MOST_UNKNOWN_LOGGED = 100
_LONGEST_LISTING = 10_000
_DECISIONS = {"0": 0, "0.0": 0, "1": 1, "1.0": 1}


class ScriptConfig(ProgramConfig):
    """raypad adds `--evaluation LIST.csv --output SCORES.csv` to the command."""

    command: Command = Field(min_length=1)

    def default_batch_size(self, profile: Profile) -> int:
        return 1000

    def runner(self, host: Host) -> Runner:
        return ScriptRunner(host, self.command)


class ScriptRunner:
    """Each call starts the script once, in a new sandbox."""

    def __init__(self, host: Host, command: Sequence[str]) -> None:
        self._host = host
        self._command = command
        # Both are of batches that succeeded.
        self._first_batch_seconds: float | None = None
        self._best_seconds_per_image = math.inf

    def __call__(self, samples: Sequence[ImageSample]) -> list[Outcome]:
        with tempfile.TemporaryDirectory(dir=self._host.path) as folder:
            batch_folder = Path(folder, "batch")
            scores_file = Path(folder, "scores.csv")
            names = _stage(samples, batch_folder)
            started = time.monotonic()
            failure, log = self._run(batch_folder, scores_file, self._time_limit(len(samples)))
            seconds = time.monotonic() - started
            try:
                if failure:
                    raise BatchError(failure)
                outcomes = self._outcomes(_read_scores(scores_file), names, samples)
            except BatchError as error:
                self._host.log(str(error), "\n".join([log, *getattr(error, "__notes__", ())]))
                raise

        seconds_per_image = seconds / len(samples)
        if any(outcome.score is None for outcome in outcomes):
            self._host.log("some images got no score", log)
        else:
            self._first_batch_seconds = self._first_batch_seconds or seconds
            self._best_seconds_per_image = min(self._best_seconds_per_image, seconds_per_image)
        return [outcome._replace(seconds=seconds_per_image) for outcome in outcomes]

    def _time_limit(self, images: int) -> float:
        """Only a lone image fails by its limit. A batch is just halved, so its limit can follow the script's speed."""
        longest = self._host.start_seconds + batch_seconds(self._host.image_seconds, images)
        if self._first_batch_seconds is None:
            return longest
        expected = self._first_batch_seconds + self._best_seconds_per_image * (images - 1)
        return min(longest, self._host.image_seconds + 3 * expected)

    def _run(self, batch_folder: Path, scores_file: Path, seconds: float) -> tuple[str | None, str]:
        """Why the script failed, if it did, and what it printed."""
        output = str(self._host.home / "scores.csv")
        script = [*self._command, "--evaluation", str(batch_folder / "evaluation.csv"), "--output", output]
        with scores_file.open("wb") as stdout:
            process = self._host.start(
                ["/bin/sh", "-c", _WRAPPER, "sh", output, *script], shown=[batch_folder], output=stdout
            )
            try:
                process.allow(seconds)
                failure = process.wait(None)
            finally:
                log = process.stop()
        return failure, log

    def _outcomes(
        self, rows: Iterator[tuple[str, Outcome]], names: Sequence[str], samples: Sequence[ImageSample]
    ) -> list[Outcome]:
        rows_by_name = defaultdict(list)
        for path, outcome in rows:
            name = path.rpartition("/")[2].partition(".")[0]
            rows_by_name[name].append(outcome)
        if unknown := rows_by_name.keys() - set(names):
            listing = "\n".join(sorted(unknown)[:_MOST_UNKNOWN_LOGGED])
            self._host.log("rows for files that were not in the list", listing[:_LONGEST_LISTING])
            self._host.note("Its output has rows for unknown files, which its log names.")
        return [self._one_of(rows_by_name[name], sample) for name, sample in zip(names, samples, strict=True)]

    def _one_of(self, rows: Sequence[Outcome], sample: ImageSample) -> Outcome:
        if not rows:
            return Outcome(failure=FailureKind.MISSING.reason("the output has no row for it"))
        if len(set(rows)) > 1:  # Choosing one could be gamed.
            return Outcome(failure=FailureKind.REPEATED.reason("its rows give different scores"))
        if len(rows) > 1:
            self._host.note(f"Its output repeats {sample.name!r}, which counts once.")
        return rows[0]

    def close(self) -> str:
        return ""


def _stage(samples: Sequence[ImageSample], folder: Path) -> list[str]:
    """Write the images under random names, with the list of them.

    Files are made in the batch's order, so that inodes and change times tell no more than that does.
    """
    folder.mkdir()
    names = [secrets.token_hex(12) for _ in samples]
    with (folder / "evaluation.csv").open("w", newline="") as file:
        listing = csv.writer(file, lineterminator="\n")
        listing.writerow(["filename"])
        for name, sample in zip(names, samples, strict=True):
            data = sample.data
            path = folder / f"{name}.{ending_of(data)}"
            path.write_bytes(data)
            os.utime(path, (_STAGED_TIME, _STAGED_TIME))
            listing.writerow([path])
    return names


def _read_scores(file: Path) -> Iterator[tuple[str, Outcome]]:
    """Each row's filename and outcome."""
    size = file.stat().st_size
    if not size:
        raise BatchError(FailureKind.NO_OUTPUT.reason("it wrote nothing to --output"))
    if size > MOST_OUTPUT_BYTES:
        raise BatchError(FailureKind.TOO_MUCH_OUTPUT.reason(f"over {MOST_OUTPUT_BYTES >> 20} MB"))
    try:
        source = tables.open_source(str(file), TableReading(), quiet=True)  # Its remarks would quote the output.
        source.require("filename", "score")
        table = tables.read(source.pieces, ["filename", "score", "class"])
    except InputError as error:
        refusal = BatchError(FailureKind.BAD_OUTPUT.reason("not a table of filename and a numeric score"))
        refusal.add_note(str(error))  # It quotes the output, so it goes to the log only.
        raise refusal from None
    for row in table.to_pylist():
        score = math.nan if row["score"] is None else row["score"]
        yield row["filename"] or "", scored(score)._replace(decision=_DECISIONS.get(row["class"]))
