"""Running the same tasks with or without Ray."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

from raypad._runtime.files import in_threads
from raypad.errors import InputError, RunError

Handle = Any

_T = TypeVar("_T")

# Each thread may hold a part of the reduce, which can take most of a gigabyte, or the images of a unit.
_THREADS = 4


class Workers(Protocol):
    """Runs functions. A handle given as an argument arrives as its value."""

    def put(self, value: object) -> Handle: ...

    def submit(self, function: Callable[..., Any], *arguments: object) -> Handle: ...

    def scatter(self, count: int, function: Callable[..., Sequence[Any]], *arguments: object) -> list[Handle]:
        """Run a function that returns `count` values, and give a handle to each."""
        ...

    def get(self, handle: Handle) -> Any: ...


class InProcess:
    """Workers whose handles are the values themselves."""

    def put(self, value: object) -> Handle:
        return value

    def submit(self, function: Callable[..., Any], *arguments: object) -> Handle:
        return function(*arguments)

    def scatter(self, count: int, function: Callable[..., Sequence[Any]], *arguments: object) -> list[Handle]:
        return list(function(*arguments))

    def get(self, handle: Handle) -> Any:
        return handle


def each_value(workers: Workers, function: Callable[..., _T], items: Sequence[Any], *arguments: object) -> Iterator[_T]:
    """`function(item, *arguments)` for each item, side by side. In this process that means in threads."""
    if isinstance(workers, InProcess):
        return in_threads(lambda item: function(item, *arguments), items, _THREADS)
    handles = [workers.submit(function, item, *arguments) for item in items]
    return map(workers.get, handles)


def values_of_each(workers: Workers, function: Callable[..., _T], items: Sequence[Any], *arguments: object) -> list[_T]:
    """`each_value`, once all calls have ended."""
    return list(each_value(workers, function, items, *arguments))


def scatter_each(
    workers: Workers, count: int, function: Callable[..., Sequence[Any]], calls: Sequence[Sequence[object]]
) -> Iterator[list[Handle]]:
    """`workers.scatter` for each list of arguments in `calls`, side by side, with the handles in that order.

    In this process the tasks run in threads, so `function` should spend its time in NumPy or Arrow.
    """

    def scatter(arguments: Sequence[object]) -> list[Handle]:
        return workers.scatter(count, function, *arguments)

    if isinstance(workers, InProcess) and len(calls) > 1:
        return in_threads(scatter, calls, _THREADS)
    return iter([scatter(arguments) for arguments in calls])


def _call(function: Callable[..., Any], *arguments: object) -> Any:
    return function(*arguments)


def _call_for_one(function: Callable[..., Sequence[Any]], *arguments: object) -> Any:
    return function(*arguments)[0]


class OnRay:
    """Workers that are Ray tasks, so that values stay in the object store until they are asked for."""

    def __init__(self) -> None:
        import ray

        self._ray = ray
        self._task: Any = ray.remote(_call)

    def put(self, value: object) -> Handle:
        return self._ray.put(value)

    def submit(self, function: Callable[..., Any], *arguments: object) -> Handle:
        return self._task.remote(function, *arguments)

    def scatter(self, count: int, function: Callable[..., Sequence[Any]], *arguments: object) -> list[Handle]:
        if count == 1:  # Ray does not unpack a single return value.
            return [self.submit(_call_for_one, function, *arguments)]
        return list(self._task.options(num_returns=count).remote(function, *arguments))

    def get(self, handle: Handle) -> Any:
        with own_errors():
            return self._ray.get(handle)


@contextmanager
def own_errors() -> Iterator[None]:
    """Raise a task's InputError or RunError as itself, and the loss of a worker as a RunError."""
    from ray.exceptions import RayError, RayTaskError

    try:
        yield
    except RayTaskError as error:
        if isinstance(error.cause, InputError | RunError):
            raise error.cause from None
        raise
    except RayError as error:
        raise RunError(f"Ray gave up on a task. Run again to resume. {error}") from None
