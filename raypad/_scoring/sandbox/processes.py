"""Child processes and scratch folders that end with the process that made them, however that ends."""

import os
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

import psutil

_LOG_TAIL_BYTES = 16_000
_MOST_LOG_BYTES = 64 << 20
MOST_OUTPUT_BYTES = 16 << 20


class _Will:
    """A command that runs if this process dies before it calls `revoke`."""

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

    def revoke(self) -> None:
        with suppress(BrokenPipeError), self._pipe:
            self._pipe.write(b"\n")


class Scratch:
    """A temporary folder that only this user can open."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="raypad-")).resolve()
        self._will = _Will("rm", "-rf", "--", str(self.path))

    def close(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        self._will.revoke()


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
        self._will = _Will("kill", "-s", "KILL", "--", f"-{self._process.pid}")
        self._output, self._memory_gb = output, memory_gb
        self._allowed: tuple[float, float] | None = None
        self._breach: str | None = None
        self._stopped = threading.Event()
        self._watchdog = threading.Thread(target=self._watch, daemon=True)
        self._watchdog.start()

    def allow(self, seconds: float | None) -> None:
        """End it this long from now, unless this is called again."""
        self._allowed = None if seconds is None else (time.monotonic(), seconds)

    def _watch(self) -> None:
        while not self._breach and not self._stopped.wait(0.1):
            if os.fstat(self._log.fileno()).st_size > _MOST_LOG_BYTES:
                os.ftruncate(self._log.fileno(), 0)
            if (allowed := self._allowed) and time.monotonic() - allowed[0] > allowed[1]:
                self._breach = f"timed out: no answer in {allowed[1]:.3g} s"
            elif self._output and os.fstat(self._output.fileno()).st_size > MOST_OUTPUT_BYTES:
                self._breach = f"too much output: over {MOST_OUTPUT_BYTES >> 20} MB"
            elif self._memory_gb and self._holds_more_than(self._memory_gb * 1e9):
                self._breach = f"out of memory: over {self._memory_gb:g} GB"
        self._kill()

    def _tree(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            if self._process.returncode is None:
                top = psutil.Process(self._process.pid)
                return [top, *top.children(recursive=True)]
        return []

    def _holds_more_than(self, limit: float) -> bool:
        def total(measure: str, field: str) -> int:
            held = 0
            for process in self._tree():
                with suppress(psutil.AccessDenied, psutil.NoSuchProcess):
                    try:
                        held += getattr(getattr(process, measure)(), field)
                    except (psutil.AccessDenied, AttributeError):  # A process can hide its shares, but not its size.
                        held += process.memory_info().rss
            return held

        # Forked loaders share most pages. Counting shares is slow, so it only confirms.
        return total("memory_info", "rss") > limit and total("memory_full_info", "pss") > limit

    def _kill(self) -> None:
        for process in self._tree():  # Some may have left the group.
            with suppress(psutil.Error):
                process.kill()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def ending(self, seconds: float | None = 0) -> str | None:
        """A failure reason, "" for a clean exit, or None if it still runs after `seconds`."""
        try:
            code = self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        how = f"exit code {code}" if code >= 0 else signal.strsignal(-code) or f"signal {-code}"
        return self._breach or (f"crashed: {how}" if code else "")

    def stop(self) -> str:
        """End the tree, and give the end of what it printed."""
        self._stopped.set()
        self._watchdog.join()
        self._process.wait()
        self._will.revoke()
        with self._log as log:
            log.seek(max(0, os.fstat(log.fileno()).st_size - _LOG_TAIL_BYTES))
            return log.read(_LOG_TAIL_BYTES).decode(errors="replace")
