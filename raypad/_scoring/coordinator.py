"""What the workers of one pool must share, since any of them may die: attempts, progress and broken models."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Concatenate, NamedTuple, ParamSpec, Protocol, TypeVar

_MOST_NOTES = 20
_MOST_LOGS = 40

_Arguments = ParamSpec("_Arguments")
_Answer = TypeVar("_Answer")


@dataclass
class ModelStatus:
    """`broken` is why a model did not start. `logs` may hold anything, and go to the run folder only.

    `unreadable` says, by unit, why the model could not be given its images.
    """

    broken: str | None = None
    notes: list[str] = field(default_factory=list)
    logs: list[str] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Throughput:
    """Of a pool: its workers' `seconds` by stage, and its images per second once the first batch was done."""

    seconds: Mapping[str, float] = field(default_factory=dict)
    steady: float | None = None


class PoolReport(NamedTuple):
    """How each model behaved, by its fingerprint for clean images, and where the time went."""

    statuses: dict[str, ModelStatus]
    throughput: Throughput


class Attempt(NamedTuple):
    """`deaths` counts the earlier attempts at the same unit that never ended."""

    deaths: int
    broken_models: set[str]


class Coordinator:
    """Lives in the driver, or in a Ray actor beside it. A `unit` is an id."""

    def __init__(self) -> None:
        self._open_attempts: Counter[str] = Counter()
        self._images_done: Counter[str] = Counter()
        self._statuses: defaultdict[str, ModelStatus] = defaultdict(ModelStatus)
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._first_batch_images = 0
        self._first_batch_time = 0.0
        self._last_batch_time = 0.0

    def begin(self, unit: str) -> Attempt:
        deaths = self._open_attempts[unit]
        self._open_attempts[unit] += 1
        return Attempt(deaths, {model for model, status in self._statuses.items() if status.broken})

    def advance(self, unit: str, images: int) -> None:
        """A second attempt counts from zero again, which takes nothing back."""
        self._images_done[unit] = max(images, self._images_done[unit])
        self._last_batch_time = time.monotonic()
        if not self._first_batch_time:
            self._first_batch_time = self._last_batch_time
            self._first_batch_images = images

    def end(self, unit: str, seconds: Mapping[str, float]) -> None:
        del self._open_attempts[unit]
        for stage, spent in seconds.items():
            self._seconds[stage] += spent

    def update_status(self, model: str, news: ModelStatus) -> None:
        status = self._statuses[model]
        status.broken = status.broken or news.broken
        status.unreadable |= news.unreadable
        status.notes = list(dict.fromkeys(status.notes + news.notes))[:_MOST_NOTES]
        status.logs = list(dict.fromkeys(status.logs + news.logs))[:_MOST_LOGS]

    def images(self) -> int:
        return self._images_done.total()

    def report(self) -> PoolReport:
        seconds = self._last_batch_time - self._first_batch_time
        steady = (self.images() - self._first_batch_images) / seconds if seconds >= 1 else None
        return PoolReport(dict(self._statuses), Throughput(dict(self._seconds), steady))


class CoordinatorLink(Protocol):
    """How a worker calls a method of the coordinator, which is in another process."""

    def ask(
        self,
        method: Callable[Concatenate[Coordinator, _Arguments], _Answer],
        *arguments: _Arguments.args,
        **keywords: _Arguments.kwargs,
    ) -> _Answer:
        """Wait for its answer."""

    def tell(
        self,
        method: Callable[Concatenate[Coordinator, _Arguments], None],
        *arguments: _Arguments.args,
        **keywords: _Arguments.kwargs,
    ) -> None:
        """Do not wait. Calls arrive in the order in which they were made."""
