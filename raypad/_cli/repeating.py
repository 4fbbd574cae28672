"""`--every`: a command again and again, each time in a process of its own, so that no tick can harm the next."""

import multiprocessing
import re
import signal
import time
from collections.abc import Callable
from contextlib import suppress

from raypad._cli.exits import exit_codes
from raypad._runtime.console import say
from raypad.errors import InputError

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_GRACE_SECONDS = 20


def seconds_in(duration: str) -> float:
    part = r"(\d+\.?\d*)\s*([smhd])\s*"
    if re.fullmatch(f"({part})+", duration) and (
        total := sum(float(n) * _UNITS[unit] for n, unit in re.findall(part, duration))
    ):
        return total
    raise InputError(f"--every cannot be {duration!r}. Give a duration such as 90s, 30m, 1h or 1d.")


def repeat(seconds: float, tick: Callable[[], None]) -> None:
    """Until SIGTERM or Ctrl-C. What an interrupted tick had scored is kept."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    process = None
    with suppress(KeyboardInterrupt):
        while True:
            started, process = (
                time.monotonic(),
                multiprocessing.get_context("spawn").Process(target=_run_tick, args=(tick,)),
            )
            process.start()
            process.join()
            wait = max(0, started + seconds - time.monotonic())
            say(f"The tick ended with exit code {process.exitcode}. The next is in {wait:.0f} s.")
            time.sleep(wait)
    if process and process.is_alive():
        process.terminate()
        process.join(_GRACE_SECONDS)
        process.kill()
    say("Stopped.")


def _run_tick(tick: Callable[[], None]) -> None:
    with exit_codes():
        tick()
