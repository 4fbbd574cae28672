"""SIGTERM, which is how Kubernetes, systemd and `ray job stop` end a program, is taken as Ctrl-C."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

# `timeout` and systemd may signal a process twice in a row. The second must not cut the cleaning up short.
_IGNORE_REPEATS_SECONDS = 10


@contextmanager
def sigterm_as_ctrl_c() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():  # No other thread may set a handler.
        yield
        return
    ignore_until = 0.0

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal ignore_until
        if time.monotonic() < ignore_until:
            return
        ignore_until = time.monotonic() + _IGNORE_REPEATS_SECONDS
        # A library may have its own way to stop, as Ray Train has. A shell's background job ignores Ctrl-C.
        on_ctrl_c = signal.getsignal(signal.SIGINT)
        if not callable(on_ctrl_c):
            raise KeyboardInterrupt
        on_ctrl_c(signal.SIGINT, frame)

    earlier_handler = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier_handler or signal.SIG_DFL)
