"""What the actors of one pool must share, since any of them may die: attempts, progress and broken models."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

_MOST_NOTES, _MOST_LOGS = 20, 40


@dataclass
class ModelStatus:
    """`broken` is why a model did not start. `logs` may hold anything, and go to the run folder only.

    `unreadable` says, by unit, why it could not be given its images.
    """

    broken: str | None = None
    notes: list[str] = field(default_factory=list)
    logs: list[str] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Throughput:
    """Of a pool: its actors' `seconds` by stage, and its images per second once the first batch was done."""

    seconds: Mapping[str, float] = field(default_factory=dict)
    steady: float | None = None


class Coordinator:
    """Runs as a Ray actor beside the driver."""

    def __init__(self) -> None:
        self._open: Counter[str] = Counter()
        self._done: dict[str, int] = {}
        self._statuses: defaultdict[str, ModelStatus] = defaultdict(ModelStatus)
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._first: tuple[float, int] | None = None
        self._last = 0.0

    def begin(self, work: str) -> tuple[int, set[str]]:
        """How many earlier attempts at this work never ended, and the models to leave out."""
        self._open[work] += 1
        return self._open[work] - 1, {model for model, model_status in self._statuses.items() if model_status.broken}

    def end(self, work: str, seconds: Mapping[str, float]) -> None:
        del self._open[work]
        for stage, spent in seconds.items():
            self._seconds[stage] += spent

    def advance(self, work: str, images: int) -> None:
        self._done[work] = max(images, self._done.get(work, 0))
        self._last = time.monotonic()
        self._first = self._first or (self._last, images)

    def remark(self, model: str, seen: ModelStatus) -> None:
        known = self._statuses[model]
        known.broken = known.broken or seen.broken
        known.unreadable |= seen.unreadable
        known.notes = list(dict.fromkeys(known.notes + seen.notes))[:_MOST_NOTES]
        known.logs = list(dict.fromkeys(known.logs + seen.logs))[:_MOST_LOGS]

    def images(self) -> int:
        return sum(self._done.values())

    def model_status(self) -> dict[str, ModelStatus]:
        return dict(self._statuses)

    def throughput(self) -> Throughput:
        since, before = self._first or (self._last, 0)
        seconds = self._last - since
        return Throughput(dict(self._seconds), (self.images() - before) / seconds if seconds >= 1 else None)
