"""How the steps of scoring get the device and the CPUs' threads."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Literal, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

Step = Literal["decode", "find", "model"]


class Hardware:
    """For a thread that has the machine to itself. Where several threads share it, the engine gives a subclass.

    Other threads wait while one has its turn on the device. So a turn copies to or from the device once for a whole
    batch, since each copy blocks, and whatever keeps a CPU busy is done between turns.
    """

    def device_turn(self, step: Step, images: int) -> AbstractContextManager[object]:
        return nullcontext()

    def host_work(self, step: Step) -> AbstractContextManager[object]:
        """Work that needs no turn."""
        return nullcontext()

    def in_parallel(self, function: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
        return [function(item) for item in items]


UNSHARED = Hardware()
