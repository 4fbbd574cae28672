"""How often each subject counts in each bootstrap replicate: a Poisson number with a mean of one.

A weight is hashed from the seed, the replicate and the subject. So all models and slices see the same resamples, and
their differences pair up.
"""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import pdtr

from raypad._metrics.hashing import HASHES_AT_ONCE, Hashes, mix

# A 64-bit hash gives four 16-bit draws, so replicates come in blocks of four.
BLOCK_REPLICATES = 4
_MOST_KEPT_WEIGHTS = 128_000_000

Weights = NDArray[np.uint8]  # a row for each subject, and a column for each replicate


class SubjectWeights:
    """The weights of some subjects in `replicates` replicates, which are drawn once and kept unless they are too many.

    In block 0 every weight is one, which gives the rates as they are. The random replicates follow.
    """

    def __init__(self, subjects: Hashes, *, replicates: int, seed: int) -> None:
        self.replicates = replicates
        self.blocks = range(1 + math.ceil(replicates / BLOCK_REPLICATES))
        self._seed_hash = mix(np.array([seed], np.uint64))
        self._subjects = np.unique(subjects)
        self._kept: Weights | None = None
        if len(self._subjects) * replicates <= _MOST_KEPT_WEIGHTS:
            self._kept = self._draw(self._subjects, self.blocks)

    def of(self, subjects: Hashes, blocks: range) -> Weights:
        """`subjects` are among those that this was made for."""
        if self._kept is None:
            return self._draw(subjects, blocks)
        columns = slice(blocks.start * BLOCK_REPLICATES, blocks.stop * BLOCK_REPLICATES)
        return self._kept[self._subjects.searchsorted(subjects), columns]

    def _draw(self, subjects: Hashes, blocks: range) -> Weights:
        # The first random block has the salt of number 0.
        salts = mix(self._seed_hash + np.arange(blocks.start - 1, blocks.stop - 1).astype(np.uint64))
        weights = np.zeros((len(subjects), len(blocks) * BLOCK_REPLICATES), np.uint8)
        subjects_at_once = max(1, HASHES_AT_ONCE // len(blocks))
        for start in range(0, len(subjects), subjects_at_once):
            rows = slice(start, start + subjects_at_once)
            draws = mix(subjects[rows, None] ^ salts).view(np.uint16)
            # A few vectorised comparisons are faster than a look-up in a table.
            for step in _poisson_steps():
                weights[rows] += (draws >= step).view(np.uint8)
        if blocks.start == 0:
            weights[:, :BLOCK_REPLICATES] = 1
        return weights


def largest_weight() -> int:
    return len(_poisson_steps())


@cache
def _poisson_steps() -> list[np.uint16]:
    """The 16-bit draws at which the weight rises by one, where draws stand for evenly spaced quantiles."""
    quantiles = (np.arange(1 << 16) + 0.5) / (1 << 16)
    steps = quantiles.searchsorted(pdtr(np.arange(12), 1), "right")
    return [np.uint16(step) for step in steps if step < len(quantiles)]
