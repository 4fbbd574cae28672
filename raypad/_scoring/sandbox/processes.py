"""Child processes and scratch folders that end with the process that made them, however that ends."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

import psutil

import raypad
from raypad._models.programs import MOST_OUTPUT_BYTES
from raypad._runtime.failures import FailureKind

_LOG_TAIL_BYTES = 16_000
_MOST_LOG_BYTES = 64 << 20


def python_call(function: Callable[..., None], *arguments: str) -> list[str]:
    """A command that calls one of raypad's functions.

    It finds raypad where this process did, which in a Ray job is not among the installed packages.
    """
    paths = [str(Path(raypad.__file__).parents[1]), *filter(None, sys.path)]
    code = (
        "import sys; sys.path[:0] = sys.argv[1].split(':'); "
        f"from {function.__module__} import {function.__name__} as function; function(*sys.argv[2:])"
    )
    return [sys.executable, "-I", "-c", code, ":".join(paths), *arguments]


class _OnDeath:
    """A command that runs if this process dies before it calls `cancel`."""

    def __init__(self, *command: str) -> None:
        # The waiting shell is orphaned at once, because Ray kills a worker's children along with it.
        shell = subprocess.Popen(
            ["/bin/sh", "-c", 'exec 3<&0; (read _ <&3 || "$@") &', "sh", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        shell.wait()
        assert shell.stdin
        self._pipe = shell.stdin

    def cancel(self) -> None:
        with suppress(BrokenPipeError), self._pipe:
            self._pipe.write(b"\n")


class Scratch:
    """A temporary folder that only this user can open."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="raypad-")).resolve()
        self._on_death = _OnDeath("rm", "-rf", "--", str(self.path))

    def close(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        self._on_death.cancel()


class _TimeLimit(NamedTuple):
    seconds: float
    deadline: float


class Child:
    """A command in a process group of its own, watched for time, memory and the size of its `output`.

    With no `output`, its stdout joins stderr in the log.
    """

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        folder: Path | None = None,
        *,
        descriptors: Sequence[int] = (),
        output: IO[bytes] | None = None,
        memory_gb: float | None = None,
    ) -> None:
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._process = subprocess.Popen(
            command,
            env=environment,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output or self._log,
            stderr=self._log,
            pass_fds=descriptors,
            start_new_session=True,
        )
        self._on_death = _OnDeath("kill", "-s", "KILL", "--", f"-{self._process.pid}")
        self._output = output
        self._memory_gb = memory_gb
        self._time_limit: _TimeLimit | None = None
        self._breach: str | None = None
        self._stopped = threading.Event()
        self._watchdog = threading.Thread(target=self._watch, daemon=True)
        self._watchdog.start()

    def allow(self, seconds: float | None) -> None:
        """End it this long from now, unless this is called again."""
        self._time_limit = None if seconds is None else _TimeLimit(seconds, time.monotonic() + seconds)

    def _watch(self) -> None:
        while not self._breach and not self._stopped.wait(0.1):
            if os.fstat(self._log.fileno()).st_size > _MOST_LOG_BYTES:
                os.ftruncate(self._log.fileno(), 0)
            self._breach = self._broken_limit()
        self._kill()

    def _broken_limit(self) -> str | None:
        time_limit = self._time_limit
        if time_limit and time.monotonic() > time_limit.deadline:
            return FailureKind.TIMED_OUT.reason(f"no answer in {time_limit.seconds:.3g} s")
        if self._output and os.fstat(self._output.fileno()).st_size > MOST_OUTPUT_BYTES:
            return FailureKind.TOO_MUCH_OUTPUT.reason(f"over {MOST_OUTPUT_BYTES >> 20} MB")
        if self._memory_gb and self._holds_more_than(self._memory_gb * 1e9):
            return FailureKind.OUT_OF_MEMORY.reason(f"over {self._memory_gb:g} GB")
        return None

    def _tree(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            if self._process.returncode is None:
                top = psutil.Process(self._process.pid)
                return [top, *top.children(recursive=True)]
        return []

    def _holds_more_than(self, limit: float) -> bool:
        """Forked loaders share most pages. Counting shares is slow, so it only confirms."""
        tree = self._tree()
        return sum(map(_resident_bytes, tree)) > limit and sum(map(_own_share_of_bytes, tree)) > limit

    def _kill(self) -> None:
        for process in self._tree():  # Some may have left the group.
            with suppress(psutil.Error):
                process.kill()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def wait(self, seconds: float | None = 0) -> str | None:
        """A failure reason, "" for a clean exit, or None if it still runs after `seconds`."""
        try:
            code = self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        if self._breach:
            return self._breach
        if code < 0:
            return FailureKind.CRASHED.reason(signal.strsignal(-code) or f"signal {-code}")
        return FailureKind.CRASHED.reason(f"exit code {code}") if code else ""

    def stop(self) -> str:
        """End the tree, and give the end of what it printed."""
        self._stopped.set()
        self._watchdog.join()
        self._process.wait()
        self._on_death.cancel()
        with self._log:
            return self.printed()

    def printed(self) -> str:
        """The end of what it has printed so far."""
        start = max(0, os.fstat(self._log.fileno()).st_size - _LOG_TAIL_BYTES)
        return os.pread(self._log.fileno(), _LOG_TAIL_BYTES, start).decode(errors="replace")


def _resident_bytes(process: psutil.Process) -> int:
    try:
        return process.memory_info().rss
    except psutil.Error:
        return 0


def _own_share_of_bytes(process: psutil.Process) -> int:
    try:
        return process.memory_full_info().pss
    except psutil.Error:  # A process can hide its shares, but not its size.
        return _resident_bytes(process)
