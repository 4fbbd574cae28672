"""Running a model in a child process, so that a crash or a hang costs one image."""

import json
import os
import sys
from collections.abc import Sequence
from multiprocessing import Pipe
from pathlib import Path

from raypad._images.photos import Photo
from raypad._models.protocol import Outcome
from raypad._sandbox import Child
from raypad._scoring.attempts import BatchError, StartError, batch_seconds
from raypad._scoring.in_process import LOAD_SECONDS
from raypad._store.fingerprints import Candidate


class Supervised:
    """A scorer of undecoded photos. Its child starts when it is first needed, and again after each failure."""

    def __init__(self, candidate: Candidate, folder: Path) -> None:
        self._candidate, self._folder = candidate, folder
        self._child: Child | None = None

    def __call__(self, photos: Sequence[Photo]) -> list[Outcome]:
        if self._child is None:
            self._start()
        seconds = batch_seconds(self._candidate.limits.image_seconds, len(photos))
        try:
            return [Outcome(*fields) for fields in json.loads(self._ask(list(photos), seconds))]
        except BatchError:
            self.close()
            raise

    def _start(self) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            self._child = Child(
                [sys.executable, "-m", "raypad._scoring.child", str(theirs.fileno())],
                environment=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                descriptors=[theirs.fileno()],
            )
        model = self._candidate.model
        try:
            refusal = json.loads(self._ask((model.description, self._folder, self._candidate.profile), LOAD_SECONDS))
        except BatchError as error:
            refusal = f"while loading, it {error}"
        if refusal:
            raise StartError(refusal, self.close())

    def _ask(self, request: object, seconds: float) -> bytes:
        assert self._child
        try:
            self._connection.send(request)
            if self._connection.poll(seconds):
                return self._connection.recv_bytes()
        except (EOFError, OSError):
            pass
        if ending := self._child.ending(1):
            raise BatchError(f"crashed: {ending}")
        raise BatchError(f"timed out: no answer in {seconds:g} s")

    def close(self) -> str:
        """End the child, and give the end of what it printed."""
        child, self._child = self._child, None
        if child is None:
            return ""
        self._connection.close()
        return child.stop()
