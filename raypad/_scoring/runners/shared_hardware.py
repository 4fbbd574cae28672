"""One process's device and CPU threads, as the threads that score in it share them."""

import faulthandler
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import TypeVar

from raypad._images.hardware import Hardware, Step
from raypad._models.programs import batch_seconds
from raypad._scoring.stopwatch import Stopwatch
from raypad._store.fingerprints import Limits

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class _WorkTime(threading.local):
    seconds = 0.0


class SharedHardware(Hardware):
    """One thread at a time has the device. A turn that overruns the `limits` ends the whole process."""

    def __init__(self, threads: int, limits: Limits | None, stopwatch: Stopwatch) -> None:
        self._pool = ThreadPoolExecutor(threads)
        self._device = threading.Lock()
        self._limits = limits
        self._stopwatch = stopwatch
        self._work_time = _WorkTime()

    @property
    def seconds_worked(self) -> float:
        """By the calling thread so far, without its waits for the device."""
        return self._work_time.seconds

    @contextmanager
    def device_turn(self, step: Step, images: int) -> Iterator[None]:
        seconds = batch_seconds(self._limits.image_seconds, images) if self._limits else None
        with self._device, _watchdog(seconds), self.host_work(step):
            yield

    @contextmanager
    def setup_turn(self) -> Iterator[None]:
        """A turn for loading a model or probing the machine."""
        seconds = self._limits.start_seconds if self._limits else None
        with self._device, _watchdog(seconds):
            yield

    @contextmanager
    def host_work(self, step: Step) -> Iterator[None]:
        started = time.monotonic()
        try:
            with self._stopwatch.timing(step):
                yield
        finally:
            self._work_time.seconds += time.monotonic() - started

    def start(self, function: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[Future[_Result]]:
        return [self._pool.submit(function, item) for item in items]

    def in_parallel(self, function: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
        futures = self.start(function, items)
        wait(futures)  # Even if one fails, since the caller may try the same images again.
        return [future.result() for future in futures]


@contextmanager
def _watchdog(seconds: float | None) -> Iterator[None]:
    """It is a C thread, so it fires even while a hung call holds the GIL."""
    if seconds is None:
        yield
        return
    faulthandler.dump_traceback_later(seconds, exit=True, file=2)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
