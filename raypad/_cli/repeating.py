"""`--every`: a command again and again. Each time is a tick, in a process of its own, so that none harms the next."""

import multiprocessing
import re
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.process import BaseProcess

from raypad._cli.exits import exit_codes
from raypad._cli.signals import sigterm_as_ctrl_c
from raypad._runtime.console import say
from raypad.errors import InputError

_SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_NUMBER_AND_UNIT = r"(\d+\.?\d*)\s*([smhd])\s*"
_GRACE_SECONDS = 20


def seconds_in(duration: str) -> float:
    """Of a text such as `90s` or `1h 30m`."""
    seconds = 0.0
    if re.fullmatch(f"({_NUMBER_AND_UNIT})+", duration):
        for number, unit in re.findall(_NUMBER_AND_UNIT, duration):
            seconds += float(number) * _SECONDS_PER_UNIT[unit]
    if not seconds:
        raise InputError(f"--every cannot be {duration!r}. Give a duration such as 90s, 30m, 1h or 1d.")
    return seconds


def repeat(seconds: float, tick: Callable[[], None]) -> None:
    """Until SIGTERM or Ctrl-C. What an interrupted tick had scored is kept."""
    process = None
    with suppress(KeyboardInterrupt):
        while True:
            next_start = time.monotonic() + seconds
            process = multiprocessing.get_context("spawn").Process(target=_run_tick, args=(tick,))
            process.start()
            process.join()
            pause = max(0, next_start - time.monotonic())
            say(f"The tick ended with exit code {process.exitcode}. The next is in {pause:.0f} s.")
            time.sleep(pause)
    if process and process.is_alive():
        _stop(process)
    say("Stopped.")


def _run_tick(tick: Callable[[], None]) -> None:
    # Ctrl-C reaches the loop too, which passes it on as SIGTERM. A tick must not be interrupted twice.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(KeyboardInterrupt), sigterm_as_ctrl_c(), exit_codes():
        tick()


def _stop(process: BaseProcess) -> None:
    process.terminate()
    process.join(_GRACE_SECONDS)
    process.kill()
