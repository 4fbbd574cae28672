"""Sorted runs of scores, and the arithmetic that tasks do on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from raypad._metrics.curve import Counts, Floats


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
        below[1:] = self.counts
        return below.cumsum(out=below)

    def split(self, splitters: Floats) -> list["SortedRun"]:
        """One run for each range between the splitters. A score that equals a splitter goes above it."""
        bounds = [0, *self.scores.searchsorted(splitters).tolist(), len(self)]
        return [SortedRun(self.scores[start:stop], self.counts[start:stop]) for start, stop in pairwise(bounds)]


def _in_smallest_type(counts: Counts) -> NDArray[np.unsignedinteger]:
    return counts.astype(np.min_scalar_type(int(counts.max(initial=0))))


def sort_run(scores: Floats) -> SortedRun:
    """Sorts `scores` in place."""
    scores.sort()
    is_new_score = np.ones(len(scores), bool)
    np.not_equal(scores[1:], scores[:-1], out=is_new_score[1:])
    if is_new_score.all():
        return SortedRun(scores, np.ones(len(scores), np.uint8))
    starts = np.flatnonzero(is_new_score)
    counts = np.diff(starts, append=len(scores))
    return SortedRun(scores[starts], _in_smallest_type(counts))


def merge_runs(runs: Sequence[SortedRun]) -> SortedRun:
    if len(runs) == 1:
        # A new object, so that a `below` that is cached for a while is not kept and sent along with the original.
        return SortedRun(runs[0].scores, runs[0].counts)
    if not runs:
        return SortedRun(np.empty(0), np.empty(0, np.uint8))

    # A vectorised sort of bare scores beats a merge that carries counts along. Counts over one are added after.
    merged = sort_run(np.concatenate([run.scores for run in runs]))
    counts_in_runs = np.concatenate([run.counts for run in runs])
    ties = np.flatnonzero(counts_in_runs > 1)
    if not len(ties):
        return merged
    tied_scores = np.concatenate([run.scores for run in runs])[ties]
    counts = merged.counts.astype(np.int64)
    np.add.at(counts, merged.scores.searchsorted(tied_scores), counts_in_runs[ties].astype(np.int64) - 1)
    return SortedRun(merged.scores, _in_smallest_type(counts))


def half_wins(attacks: SortedRun, bona_fide: SortedRun) -> int:
    """Over all pairs of an attack and a bona fide image: two if the attack scores higher, and one if they tie."""
    if not len(bona_fide):
        return 0
    positions = bona_fide.scores.searchsorted(attacks.scores)
    attack_counts = attacks.counts.astype(np.int64)
    wins = int(bona_fide.below.take(positions) @ attack_counts)
    is_tied = bona_fide.scores.take(positions, mode="clip") == attacks.scores
    ties = int(bona_fide.counts[positions[is_tied]].astype(np.int64) @ attack_counts[is_tied])
    return 2 * wins + ties


def count_to(runs: Sequence[SortedRun], scores: Floats, *, inclusive: bool) -> Counts:
    """How many images of the runs lie below each of `scores`, or with `inclusive`, at or below it."""
    total = np.zeros(len(scores), np.int64)
    for run in runs:
        positions = run.scores.searchsorted(scores, "right" if inclusive else "left")
        total += run.below.take(positions)
    return total
