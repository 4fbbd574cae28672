"""Measuring images in a child process, so that one which crashes or hangs the decoder costs only itself."""

import os
import subprocess
import sys
import warnings
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe

from raypad._images.measures import Measures, measure
from raypad._runtime.failures import FailureKind
from raypad.errors import RunError

_IMAGE_SECONDS = 120


class MeasuringProcess:
    """The child starts when it is first needed, and again after each crash."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None

    def measure(self, data: memoryview) -> Measures:
        if self._child is None:
            self._start()
        failure = FailureKind.CRASHED.reason("the decoder died on it")
        with suppress(EOFError, OSError):
            self._connection.send_bytes(data)
            if self._connection.poll(_IMAGE_SECONDS):
                return Measures(*self._connection.recv())
            failure = FailureKind.TIMED_OUT.reason(f"it did not decode in {_IMAGE_SECONDS} s")
        self.close()
        return Measures(failure)

    def _start(self) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C is the parent's to handle.
            )
        try:
            self._connection.recv()
        except (EOFError, OSError):  # That is no fault of an image.
            raise RunError(f"The process that decodes images did not start: exit code {self._child.wait()}.") from None

    def close(self) -> None:
        if self._child:
            self._connection.close()
            self._child.kill()
            self._child.wait()
            self._child = None


def _serve(connection: Connection) -> None:
    warnings.simplefilter("ignore")  # Pillow's are about single files, which they do not name.
    connection.send("ready")
    while True:
        connection.send(tuple(measure(connection.recv_bytes())))


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):  # The parent has ended.
        _serve(Connection(int(sys.argv[1])))
