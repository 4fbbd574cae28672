"""A process that gets MLflow ready while a run is being scored, and logs the run at its end.

Importing MLflow and creating its database take longer than a small run does. On a thread, they would hold up the
run's own Python, and their imports could interlock with its imports.
"""

import gc
import os
import subprocess
import sys
import weakref
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe

from raypad._reporting.mlflow_client import Destination, TrackedRun, send
from raypad.errors import RunError

_STDERR = 2


class MlflowProcess:
    """It ends when this object is dropped, or when the process that made it ends."""

    def __init__(self, destination: Destination) -> None:
        self._connection, other_end = Pipe()
        with other_end:
            self._process = subprocess.Popen(
                # With -P and our own path it imports what we would, whatever lies in the current folder.
                [sys.executable, "-P", "-m", __name__, str(other_end.fileno())],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                pass_fds=[other_end.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=_STDERR,
                start_new_session=True,  # Ctrl-C is ours to handle.
            )
        weakref.finalize(self, _end, self._process)
        self._connection.send(destination)

    def send(self, runs: Sequence[TrackedRun]) -> None:
        """Waits until they are logged."""
        try:
            self._connection.send(runs)
            error = self._connection.recv()
        except (EOFError, OSError):
            raise RunError(f"The process that logs to MLflow ended with exit code {self._process.wait()}.") from None
        if error:
            raise error


def _end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()


def _serve(connection: Connection) -> None:
    destination = connection.recv()
    # Imports make many objects and little garbage, and looking for it would take a good part of their time.
    gc.disable()
    # A fault now is no news yet: it may be over by the time there is something to log.
    with suppress(RunError):
        send(destination, [])
    gc.freeze()
    gc.enable()

    while True:
        runs = connection.recv()
        try:
            send(destination, runs)
        except RunError as error:
            connection.send(error)
        else:
            connection.send(None)


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):  # The other process has ended.
        _serve(Connection(int(sys.argv[1])))
