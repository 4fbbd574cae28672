"""Progress and messages, all on stderr, and users' text made safe to show."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from itertools import islice

from rich.console import Console

_LOG_EVERY_SECONDS = 10


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would otherwise obey."""
    return "".join(map(_printable_character, text))


def _printable_character(character: str) -> str:
    if character.isprintable() or character == "\n":
        return character
    return character.encode("unicode_escape").decode()


def some(names: Iterable[object], total: int, most: int = 5) -> str:
    """The first few of `total` names, for a message."""
    shown = [repr(name) for name in islice(names, most)]
    listed = ", ".join(shown)
    if total > len(shown):
        return f"{listed} and {total - len(shown):,} more"
    return listed


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def say(message: str) -> None:
    Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True).print(printable(message))


class _Estimate:
    """The rate is measured from the last moment at which nothing was done, which leaves start-up out of it."""

    def __init__(self, total: int, unit: str) -> None:
        self._total = total
        self._unit = unit
        self._idle_until = time.monotonic()

    def status(self, done: int) -> str:
        if not done:
            self._idle_until = time.monotonic()
            return "starting"
        rate = done / max(time.monotonic() - self._idle_until, 1e-6)
        status = f"{done:,}/{self._total:,} {self._unit}, {rate:,.1f} {self._unit}/s"
        if done < self._total:
            status += f", {timedelta(seconds=round((self._total - done) / rate))} left"
        return status


@contextmanager
def progress(title: str, total: int, unit: str = "images") -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the number done so far: a bar on a terminal, plain lines in a log."""
    console = Console(stderr=True)
    estimate = _Estimate(total, unit)
    display = _bar(console, title, total) if console.is_terminal else _log_lines(title)
    with display as show:
        yield lambda done: show(done, estimate.status(done))


@contextmanager
def _bar(console: Console, title: str, total: int) -> Iterator[Callable[[int, str], None]]:
    from rich.progress import BarColumn, Progress, TextColumn

    columns = TextColumn(title), BarColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=console, redirect_stdout=False) as bar:
        task = bar.add_task("starting", total=total)
        yield lambda done, status: bar.update(task, completed=done, description=status)


@contextmanager
def _log_lines(title: str) -> Iterator[Callable[[int, str], None]]:
    """A line now and then, and one at the end, but only when more is done than the last line said."""
    logged_at = time.monotonic()
    logged_count = 0
    unlogged: str | None = None

    def show(done: int, status: str) -> None:
        nonlocal logged_at, logged_count, unlogged
        if done == logged_count:
            return
        unlogged = f"{title}: {status}"
        if time.monotonic() - logged_at >= _LOG_EVERY_SECONDS:
            say(unlogged)
            logged_at = time.monotonic()
            logged_count = done
            unlogged = None

    yield show
    if unlogged:
        say(unlogged)
