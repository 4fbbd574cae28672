"""What the actors of one pool must share, since any of them may die: attempts, progress and broken models."""

from collections import Counter
from dataclasses import dataclass


@dataclass(frozen=True)
class Broken:
    """Why a model did not start. `log` may hold anything, and goes to the run folder only."""

    reason: str
    log: str


class Ledger:
    """Runs as a Ray actor beside the driver."""

    def __init__(self) -> None:
        self._open: Counter[str] = Counter()
        self._done: dict[str, int] = {}
        self._broken: dict[str, Broken] = {}

    def begin(self, work: str) -> tuple[int, set[str]]:
        """How many earlier attempts at this work never ended, and the models to leave out."""
        self._open[work] += 1
        return self._open[work] - 1, set(self._broken)

    def end(self, work: str) -> None:
        del self._open[work]

    def advance(self, work: str, images: int) -> None:
        self._done[work] = max(images, self._done.get(work, 0))

    def give_up(self, model: str, broken: Broken) -> None:
        self._broken.setdefault(model, broken)

    def images(self) -> int:
        return sum(self._done.values())

    def broken(self) -> dict[str, Broken]:
        return self._broken
