"""Running a model that raypad loads in a child process, so that a crash or a hang costs one image."""

import time
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing import Pipe

from pydantic import TypeAdapter, ValidationError

from raypad._images.samples import ImageSample
from raypad._models.programs import MOST_OUTPUT_BYTES, BatchError, StartError, batch_seconds
from raypad._models.protocol import Outcome, scored
from raypad._runtime.failures import FailureKind
from raypad._scoring.runners.child import serve
from raypad._scoring.runners.workspace import Workspace
from raypad._scoring.sandbox.processes import Child, python_call

_OUTCOMES = TypeAdapter(list[Outcome])


class Supervisor:
    """A runner whose child starts when it is first needed, and again after each failure."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._resolved = workspace.resolved
        self._child: Child | None = None

    def __call__(self, samples: Sequence[ImageSample]) -> list[Outcome]:
        child = self._child or self._start()
        trusted = self._resolved.model.trusted
        # A stranger gets no corners: that a row has them may tell which delivery, and so which label, it is of.
        request = [ImageSample(sample.data, quad=sample.quad if trusted else None) for sample in samples]
        started = time.monotonic()
        try:
            answer = self._ask(child, request, batch_seconds(self._workspace.image_seconds, len(samples)))
            outcomes = _parse(answer, len(samples))
        except BatchError as error:
            self._workspace.log(str(error), self.close())
            raise
        if trusted:
            return outcomes
        seconds_per_image = (time.monotonic() - started) / len(samples)
        return [self._in_own_words(outcome)._replace(seconds=seconds_per_image) for outcome in outcomes]

    def _in_own_words(self, outcome: Outcome) -> Outcome:
        """An outcome's text reaches MLflow, so a stranger must not write it."""
        decoder = outcome.decoder if outcome.decoder in ("pillow", self._resolved.profile.decoder) else None
        if outcome.score is not None:
            return scored(outcome.score)._replace(
                whole_frame=outcome.whole_frame, decoder=decoder, crop_confidence=outcome.crop_confidence
            )
        self._workspace.log("an image failed", outcome.failure or "")
        kind = FailureKind.of(outcome.failure) or FailureKind.MODEL_ERROR
        return Outcome(failure=kind.reason("see its log"), decoder=decoder)

    def _start(self) -> Child:
        self._connection, theirs = Pipe()
        with theirs:
            command = python_call(serve, str(theirs.fileno()))
            self._child = self._workspace.start(command, descriptors=[theirs.fileno()])
        model = self._resolved.model
        request = model.config, self._workspace.folder, self._resolved.profile
        try:
            refusal = self._ask(self._child, request, self._workspace.start_seconds).decode(errors="replace")
        except BatchError as error:
            raise StartError(f"While loading, it {error}.", self.close()) from None
        if refusal:
            raise StartError(refusal if model.trusted else "It does not load.", self.close())
        return self._child

    def _ask(self, child: Child, request: object, seconds: float) -> bytes:
        child.allow(seconds)
        try:
            with suppress(EOFError, OSError):
                self._connection.send(request)
                if self._connection.poll(seconds + 1):
                    return self._connection.recv_bytes(MOST_OUTPUT_BYTES)
        finally:
            child.allow(None)
        raise BatchError(child.wait(1) or FailureKind.CRASHED.reason("it stopped answering"))

    def close(self) -> str:
        if self._child is None:
            return ""
        self._connection.close()
        log = self._child.stop()
        self._child = None
        return log


def _parse(answer: bytes, count: int) -> list[Outcome]:
    with suppress(ValidationError):
        outcomes = _OUTCOMES.validate_json(answer)
        if len(outcomes) == count:
            return outcomes
    raise BatchError(FailureKind.BAD_OUTPUT.reason("not a score for each image"))
