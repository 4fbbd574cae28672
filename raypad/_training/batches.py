"""Which examples each step takes. That depends on their numbers and the seed alone, and so on no executor."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from raypad._training.cropping import CropBatch
from raypad._training.prefetch import map_ahead
from raypad._training.selection import Selection

# On Ray the crops lie in blocks of consecutive numbers, and a worker needs only a window of them at a time.
BLOCK_NUMBERS = 64
_WINDOW_IMAGES = 512
_FETCHED_AHEAD = 8


@dataclass(frozen=True)
class Batches:
    """`fetch` gives the examples with some numbers. `training` and `validation` are the usable numbers, in order."""

    fetch: Callable[[np.ndarray], CropBatch]
    training: np.ndarray
    validation: np.ndarray

    @classmethod
    def of(cls, selection: Selection, usable: np.ndarray, fetch: Callable[[np.ndarray], CropBatch]) -> Self:
        numbers = np.sort(usable)
        validates = np.isin(numbers, selection.validation_numbers)
        return cls(fetch, training=numbers[~validates], validation=numbers[validates])

    def for_training(self, *, seed: int, epoch: int, size: int, rank: int, workers: int) -> Iterator[CropBatch]:
        """A worker's share. Each worker gets as many batches, or the others would hang."""
        numbers = shuffled_share(self.training, seed=seed, epoch=epoch, rank=rank, workers=workers)
        whole_batches = len(numbers) // size
        return self._in_batches(numbers[: whole_batches * size], size)

    def for_validation(self, *, size: int, rank: int, workers: int) -> Iterator[CropBatch]:
        """A worker's share. Together the shares hold every validation image once, in order."""
        return self._in_batches(np.array_split(self.validation, workers)[rank], size)

    def _in_batches(self, numbers: np.ndarray, size: int) -> Iterator[CropBatch]:
        batches = (numbers[start : start + size] for start in range(0, len(numbers), size))
        return map_ahead(self.fetch, batches, threads=1, ahead=_FETCHED_AHEAD)


def shuffled_share(numbers: np.ndarray, *, seed: int, epoch: int, rank: int, workers: int) -> np.ndarray:
    """Numbers were given out at random, so it is enough to shuffle their blocks, and then within each window."""
    random = np.random.default_rng((seed, epoch))
    blocks = numbers // BLOCK_NUMBERS
    block_places = random.permutation(blocks.max() + 1)[blocks]
    by_block = numbers[np.lexsort((random.random(len(numbers)), block_places))]

    count = len(numbers) // workers
    share = by_block[rank * count : (rank + 1) * count]
    windows = np.arange(count) // _WINDOW_IMAGES
    return share[np.lexsort((random.random(count), windows))]
