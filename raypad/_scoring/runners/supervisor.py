"""Running a `timm`, `python` or `onnx` model in a child process, so that a crash or a hang costs one image."""

import sys
import time
from collections.abc import Sequence
from multiprocessing import Pipe
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from raypad._images.samples import ImageSample
from raypad._models.protocol import Outcome, scored
from raypad._scoring.runners.attempts import BatchError, StartError, batch_seconds
from raypad._scoring.runners.workspace import Workspace
from raypad._scoring.sandbox.processes import MOST_OUTPUT_BYTES, Child

# Finds raypad where this process did, which in a Ray job is not among the installed packages.
_SERVE = (
    "import sys; sys.path[:0] = sys.argv[2:]; from raypad._scoring.runners.child import serve; serve(int(sys.argv[1]))"
)
_KNOWN_FAILURES = ("undecodable", "too large", "not finite")


class Supervised:
    """A scorer of undecoded photos. Its child starts when it is first needed, and again after each failure."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._resolved = workspace, workspace.resolved
        self._child: Child | None = None

    def __call__(self, samples: Sequence[ImageSample]) -> list[Outcome]:
        child, trusted = self._child or self._start(), self._resolved.model.trusted
        # A stranger gets no corners: that a row has them may tell which delivery, and so which label, it is of.
        request = [ImageSample(sample.data, sample.quad if trusted else None) for sample in samples]
        started = time.monotonic()
        try:
            answer = self._ask(child, request, batch_seconds(self._resolved.limits.image_seconds, len(samples)))
            outcomes = _parsed(answer, len(samples))
        except BatchError as error:
            self._workspace.log(str(error), self.close())
            raise
        share = (time.monotonic() - started) / len(samples)
        return outcomes if trusted else [self._in_own_words(outcome)._replace(seconds=share) for outcome in outcomes]

    def _in_own_words(self, outcome: Outcome) -> Outcome:
        """Failure reasons reach MLflow, so a stranger must not write them."""
        if outcome.score is not None:
            return scored(outcome.score)._replace(whole_frame=outcome.whole_frame)
        self._workspace.log("an image failed", outcome.failure or "")
        kind = (outcome.failure or "").partition(":")[0]
        return Outcome(failure=f"{kind if kind in _KNOWN_FAILURES else 'model error'}: see its log")

    def _start(self) -> Child:
        self._connection, theirs = Pipe()
        model, paths = self._resolved.model, [str(Path(__file__).parents[3]), *filter(None, sys.path)]
        with theirs:
            command = [sys.executable, "-I", "-c", _SERVE, str(theirs.fileno()), *paths]
            self._child = self._workspace.start(command, descriptors=[theirs.fileno()])
        request = model.config, self._workspace.folder, self._resolved.profile
        try:
            refusal = self._ask(self._child, request, self._resolved.limits.start_seconds).decode(errors="replace")
        except BatchError as error:
            raise StartError(f"While loading, it {error}.", self.close()) from None
        if refusal:
            raise StartError(refusal if model.trusted else "It does not load.", self.close())
        return self._child

    def _ask(self, child: Child, request: object, seconds: float) -> bytes:
        child.allow(seconds)
        try:
            self._connection.send(request)
            if self._connection.poll(seconds + 1):
                return self._connection.recv_bytes(MOST_OUTPUT_BYTES)
        except (EOFError, OSError):
            pass
        finally:
            child.allow(None)
        raise BatchError(child.ending(1) or "crashed: it stopped answering")

    def close(self) -> str:
        """End the child, and give the end of what it printed."""
        child, self._child = self._child, None
        if child is None:
            return ""
        self._connection.close()
        return child.stop()


def _parsed(answer: bytes, count: int) -> list[Outcome]:
    try:
        if len(outcomes := _OUTCOMES.validate_json(answer)) == count:
            return outcomes
    except ValidationError:
        pass
    raise BatchError("bad output: not a score for each image")


_OUTCOMES = TypeAdapter(list[Outcome])
