"""A scorer in two stages, so that one thread can make a batch ready while the model works on another's."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, TypeVar

from raypad._images.hardware import UNSHARED, Hardware
from raypad._images.samples import ImageSample
from raypad._models.protocol import Outcome

_Input = TypeVar("_Input")


class StagedScorer(ABC, Generic[_Input]):
    @abstractmethod
    def prepare(self, samples: Sequence[ImageSample], hardware: Hardware) -> _Input:
        """The model's input. Several threads may be here at once, so it asks for a turn to use the device."""

    @abstractmethod
    def run(self, prepared: _Input) -> Sequence[Outcome]:
        """The caller has the turn on the device."""

    def __call__(self, samples: Sequence[ImageSample]) -> Sequence[Outcome]:
        return self.run(self.prepare(samples, UNSHARED))
