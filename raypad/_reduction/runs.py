"""Sorted runs of scores, and the arithmetic that tasks do on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from raypad._metrics.curve import Counts, Floats

_MAGNITUDE = np.int64(2**63 - 1)


@dataclass(frozen=True)
class SortedRun:
    """Distinct scores in rising order, and how many images have each."""

    scores: Floats
    counts: NDArray[np.unsignedinteger]

    def __len__(self) -> int:
        return len(self.scores)

    @cached_property
    def below(self) -> Counts:
        """How many images come before each score, and then all of them."""
        below = np.zeros(len(self) + 1, np.int64)
        np.cumsum(self.counts, dtype=np.int64, out=below[1:])
        return below

    def split(self, splitters: Floats) -> list["SortedRun"]:
        cuts = self.scores.searchsorted(splitters)
        return list(map(SortedRun, np.split(self.scores, cuts), np.split(self.counts, cuts)))


def _narrow(counts: Counts) -> NDArray[np.unsignedinteger]:
    return counts.astype(np.min_scalar_type(int(counts.max(initial=0))))


def sort_run(scores: Floats) -> SortedRun:
    """Sorts `scores` in place."""
    scores.sort()
    starts_tie = np.ones(len(scores), bool)
    np.not_equal(scores[1:], scores[:-1], out=starts_tie[1:])
    if starts_tie.all():
        return SortedRun(scores, np.ones(len(scores), np.uint8))
    starts = np.flatnonzero(starts_tie)
    return SortedRun(scores[starts], _narrow(np.diff(starts, append=len(scores))))


def merge_runs(runs: Sequence[SortedRun]) -> SortedRun:
    if len(runs) == 1:
        return SortedRun(runs[0].scores, runs[0].counts)
    # A vectorised sort of bare scores beats a merge that carries counts along; counts over one are added after.
    merged = sort_run(np.concatenate([np.empty(0), *(run.scores for run in runs)]))
    if not (tied := [run for run in runs if run.counts.max(initial=0) > 1]):
        return merged
    counts = merged.counts.astype(np.int64)
    for run in tied:
        ties = np.flatnonzero(run.counts > 1)
        counts[merged.scores.searchsorted(run.scores[ties])] += run.counts[ties].astype(np.int64) - 1
    return SortedRun(merged.scores, _narrow(counts))


def half_wins(attacks: SortedRun, bona_fide: SortedRun) -> int:
    """Over all pairs: two if the attack scores higher, one if they tie."""
    if not len(bona_fide):
        return 0
    at = bona_fide.scores.searchsorted(attacks.scores)
    ties = np.flatnonzero(bona_fide.scores.take(at, mode="clip") == attacks.scores)
    wins = np.dot(bona_fide.below.take(at), attacks.counts.astype(np.int64))
    return 2 * int(wins) + int(
        np.dot(bona_fide.counts[at[ties]].astype(np.int64), attacks.counts[ties].astype(np.int64))
    )


def count_to(runs: Sequence[SortedRun], scores: Floats, *, inclusive: bool) -> Counts:
    total = np.zeros(len(scores), np.int64)
    for run in runs:
        total += run.below.take(run.scores.searchsorted(scores, "right" if inclusive else "left"))
    return total


def _flip(bits: Counts) -> Counts:
    """Between a float's bits and an integer of the same order, in either direction."""
    return bits ^ ((bits >> 63) & _MAGNITUDE)


def find_crossings(attacks: Sequence[SortedRun], bona_fide: Sequence[SortedRun], crossings: Counts) -> Floats:
    """The score of each crossing, by bisecting the floats themselves, so that the runs need no merging."""
    per_attack, per_bona_fide, goal = crossings.T
    ends = _flip(np.array([run.scores[end] for run in (*attacks, *bona_fide) for end in (0, -1)]).view(np.int64))
    low, high = np.full(len(goal), ends.min()), np.full(len(goal), ends.max())
    for _ in range((int(ends.max()) - int(ends.min())).bit_length()):
        middle = (low & high) + ((low ^ high) >> 1)
        scores = _flip(middle).view(np.float64)
        weighted = per_attack * count_to(attacks, scores, inclusive=True)
        reached = weighted + per_bona_fide * count_to(bona_fide, scores, inclusive=True) >= goal
        low, high = np.where(reached, low, middle + 1), np.where(reached, middle, high)
    return _flip(high).view(np.float64) + 0.0


def neighbours(runs: Sequence[SortedRun], scores: Floats, before: float, after: float) -> tuple[Floats, Floats]:
    """The nearest other score on each side, or `before` and `after` where the runs have none."""
    lower, higher = np.full(len(scores), before), np.full(len(scores), after)
    for run in runs:
        left, right = run.scores.searchsorted(scores) - 1, run.scores.searchsorted(scores, "right")
        np.maximum(lower, run.scores[left], out=lower, where=left >= 0)
        np.minimum(higher, run.scores.take(right, mode="clip"), out=higher, where=right < len(run))
    return lower, higher
