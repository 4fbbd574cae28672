"""Progress and messages, all on stderr, and users' text made safe to show."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from itertools import islice

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

_LOG_EVERY_S = 10


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would otherwise obey."""
    return "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text)


def some(names: Iterable[object], total: int, most: int = 5) -> str:
    """The first few of `total` names, for a message."""
    shown = [repr(name) for name in islice(names, most)]
    return ", ".join(shown) + (f" and {total - len(shown):,} more" if total > len(shown) else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def say(message: str) -> None:
    Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True).print(printable(message))


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the number of images done: a bar on a terminal, plain lines in a log."""
    console = Console(stderr=True)
    columns = TextColumn(title), BarColumn(), TextColumn("{task.description}")
    bar = Progress(*columns, console=console, disable=not console.is_terminal, redirect_stdout=False)
    task = bar.add_task("starting", total=total)
    # The rate is measured from the last moment that nothing was done, which leaves start-up out of it.
    idle_until = logged = time.monotonic()
    status = "starting"

    def update(done: int) -> None:
        nonlocal idle_until, logged, status
        now = time.monotonic()
        if done:
            rate = done / max(now - idle_until, 1e-6)
            left = timedelta(seconds=round((total - done) / rate))
            status = f"{done:,}/{total:,} images, {rate:,.1f} images/s, {left} left"
        else:
            idle_until = now
        bar.update(task, completed=done, description=status)
        if bar.disable and now - logged >= _LOG_EVERY_S:
            logged = now
            say(f"{title}: {status}")

    if bar.disable:
        yield update
        say(f"{title}: {status}")
    else:
        with bar:
            yield update
