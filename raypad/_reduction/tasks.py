"""Running one task for each of many inputs, and showing how far a long stage has come."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from raypad._runtime.console import progress
from raypad._runtime.workers import Handle, Workers

_T = TypeVar("_T")


def map_parts(workers: Workers, function: Callable[..., _T], parts: Iterable[Handle], *arguments: object) -> list[_T]:
    """The value of `function(part, *arguments)` for each part."""
    handles = [workers.submit(function, part, *arguments) for part in parts]
    return [workers.get(handle) for handle in handles]


def with_progress(items: Iterable[_T], title: str, total: int, unit: str, *, is_long: bool) -> Iterator[_T]:
    """The items, each counted as done when the next is asked for. A stage that is not long prints nothing."""
    if not is_long:
        yield from items
        return
    with progress(title, total, unit) as show:
        for done, item in enumerate(items, start=1):
            yield item
            show(done)
