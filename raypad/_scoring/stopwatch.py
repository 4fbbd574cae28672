"""Where a process's time goes."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Literal, TypeVar

_T = TypeVar("_T")

Stage = Literal["read", "decode", "find", "model"]


class Stopwatch:
    """Seconds by stage, summed over threads."""

    def __init__(self) -> None:
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._lock = threading.Lock()

    @contextmanager
    def timing(self, stage: Stage) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            with self._lock:
                self._seconds[stage] += time.monotonic() - started

    def waiting_for(self, stage: Stage, items: Iterable[_T]) -> Iterator[_T]:
        """The same items. The wait for each one is timed, and what the caller then does with it is not."""
        remaining = iter(items)
        while True:
            with self.timing(stage):
                try:
                    item = next(remaining)
                except StopIteration:
                    return
            yield item

    def take(self) -> dict[str, float]:
        """What was timed since the last call."""
        with self._lock:
            taken = dict(self._seconds)
            self._seconds.clear()
        return taken
