"""Running a 2024-protocol script on a batch of staged files."""

import csv
import os
import secrets
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from raypad._datasets import tables
from raypad._images.decode import ending_of
from raypad._images.samples import ImageSample
from raypad._models.kinds.script import ScriptConfig
from raypad._models.protocol import Outcome, scored
from raypad._scoring.runners.attempts import MISSING, BatchError, batch_seconds
from raypad._scoring.runners.workspace import Workspace
from raypad._scoring.sandbox.processes import MOST_OUTPUT_BYTES
from raypad.errors import InputError

# The output is read inside the sandbox and leaves through stdout, so a link there leads nowhere.
_WRAPPER = (
    f'output=$1; shift; rm -f "$output"; "$@" >&2; code=$?; head -c {MOST_OUTPUT_BYTES + 1} "$output"; exit $code'
)
_STAGED_TIME = 946_684_800
_DECISIONS = {"0": 0, "0.0": 0, "1": 1, "1.0": 1}


class Script:
    """Each call starts the script once, in a new sandbox."""

    def __init__(self, workspace: Workspace, description: ScriptConfig) -> None:
        self._workspace, self._command = workspace, description.command
        # Of the batches that succeeded: the seconds of the first, and the fewest seconds per image.
        self._first: float | None = None
        self._pace = float("inf")

    def _seconds(self, images: int) -> float:
        """Only a lone image fails by its limit. A batch is just halved, so its limit can follow the script's pace."""
        limits = self._workspace.resolved.limits
        most = limits.start_seconds + batch_seconds(limits.image_seconds, images)
        if self._first is None:
            return most
        return min(most, limits.image_seconds + 3 * (self._first + self._pace * (images - 1)))

    def __call__(self, samples: Sequence[ImageSample]) -> list[Outcome]:
        with tempfile.TemporaryDirectory(dir=self._workspace.path) as folder:
            batch, answer = Path(folder, "batch"), Path(folder, "scores.csv")
            names, output = _stage(samples, batch), str(self._workspace.home / "scores.csv")
            arguments = [*self._command, "--evaluation", str(batch / "evaluation.csv"), "--output", output]
            started = time.monotonic()
            with answer.open("wb") as stdout:
                command = ["/bin/sh", "-c", _WRAPPER, "sh", output, *arguments]
                child = self._workspace.start(command, shown=[batch], output=stdout)
                try:
                    child.allow(self._seconds(len(samples)))
                    failure = child.ending(None)
                finally:
                    log = child.stop()
            seconds = time.monotonic() - started
            try:
                if failure:
                    raise BatchError(failure)
                outcomes = self._outcomes(_rows(answer), names, samples)
            except BatchError as error:
                self._workspace.log(str(error), "\n".join([log, *getattr(error, "__notes__", ())]))
                raise
        if any(outcome.score is None for outcome in outcomes):
            self._workspace.log("some images got no score", log)
        else:
            self._first, self._pace = self._first or seconds, min(self._pace, seconds / len(samples))
        return [outcome._replace(seconds=seconds / len(samples)) for outcome in outcomes]

    def _outcomes(
        self, rows: Iterator[tuple[str, Outcome]], names: Sequence[str], samples: Sequence[ImageSample]
    ) -> list[Outcome]:
        given = defaultdict(list)
        for written, outcome in rows:
            given[written.rpartition("/")[2].partition(".")[0]].append(outcome)
        if unknown := given.keys() - set(names):
            self._workspace.log("rows for files that were not in the list", "\n".join(sorted(unknown)[:100])[:10_000])
            self._workspace.notes.append("Its output has rows for unknown files, which its log names.")
        outcomes = []
        for name, sample in zip(names, samples, strict=True):
            first, *others = given[name] or [Outcome(failure=MISSING)]
            if set(others) - {first}:  # Choosing one could be gamed.
                first = Outcome(failure="repeated: its rows give different scores")
            elif others:
                self._workspace.notes.append(f"Its output repeats {sample.name!r}, which counts once.")
            outcomes.append(first)
        return outcomes

    def close(self) -> str:
        return ""


def _stage(samples: Sequence[ImageSample], folder: Path) -> list[str]:
    """Files are made in the batch's order, so that inodes and change times tell no more than that does."""
    folder.mkdir()
    names = [secrets.token_hex(12) for _ in samples]
    with (folder / "evaluation.csv").open("w", newline="") as file:
        listing = csv.writer(file, lineterminator="\n")
        listing.writerow(["filename"])
        for name, sample in zip(names, samples, strict=True):
            data = sample.data
            (path := folder / f"{name}.{ending_of(data)}").write_bytes(data)
            os.utime(path, (_STAGED_TIME, _STAGED_TIME))
            listing.writerow([path])
    return names


def _rows(file: Path) -> Iterator[tuple[str, Outcome]]:
    if not 0 < (size := file.stat().st_size) <= MOST_OUTPUT_BYTES:
        raise BatchError(
            f"too much output: over {MOST_OUTPUT_BYTES >> 20} MB" if size else "no output: it wrote nothing to --output"
        )
    try:
        source = tables.open_source(str(file), {})
        source.require("filename", "score")
        table = tables.read(source.pieces, ["filename", "score", "class"])
    except InputError as error:
        refusal = BatchError("bad output: not a table of filename and a numeric score")
        refusal.add_note(str(error))  # It quotes the output, so it goes to the log only.
        raise refusal from None
    for row in table.to_pylist():
        score = float("nan") if row["score"] is None else row["score"]
        yield row["filename"] or "", scored(score)._replace(decision=_DECISIONS.get(row["class"]))
