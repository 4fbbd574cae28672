"""Running one task for each of many inputs, and showing how far a long stage has come."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from raypad._runtime import files
from raypad._runtime.console import progress
from raypad._runtime.workers import Handle, InProcess, Workers

_T = TypeVar("_T")

# Each thread holds a part, which can take most of a gigabyte.
_THREADS = 4


def scatter_each(
    workers: Workers, count: int, function: Callable[..., Sequence[Any]], calls: Sequence[Sequence[object]]
) -> Iterator[list[Handle]]:
    """`workers.scatter` for each list of arguments in `calls`, side by side, with the handles in that order.

    In this process the tasks run in threads, so `function` should spend its time in NumPy or Arrow.
    """

    def scatter(arguments: Sequence[object]) -> list[Handle]:
        return workers.scatter(count, function, *arguments)

    if isinstance(workers, InProcess) and len(calls) > 1:
        return files.in_threads(scatter, calls, _THREADS)
    return iter([scatter(arguments) for arguments in calls])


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
