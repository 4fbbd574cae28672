"""The EER and BPCER_AP of one curve under the weights of many bootstrap replicates at once.

These are the definitions of `rates`, in floating point. Samples are known by number: 0 is the bona fide, and the
species follow. Every array of weights, points or rates has a column for each replicate.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from raypad._metrics.curve import Counts, Floats

_BONA_FIDE = 0
# Up to 2**5 points, trying them all is faster than a binary search.
_SCANNED_POINTS_LOG2 = 5

Sums = NDArray[np.unsignedinteger]


@dataclass(frozen=True)
class CurveLayout:
    """How samples make a curve: point p accepts the first `accepted[number][p]` scores of each."""

    attack_samples: Sequence[int]
    accepted: Mapping[int, NDArray[np.intp]]
    last_point: int


def lay_out_curve(sorted_scores: Sequence[Floats], attack_samples: Sequence[int]) -> CurveLayout:
    """The curve of the bona fide against some of the species. It is the same for all replicates."""
    numbers = [_BONA_FIDE, *attack_samples]
    distinct_scores = np.unique(np.concatenate([sorted_scores[number] for number in numbers]))
    accepted = {}
    for number in numbers:
        scores = sorted_scores[number]
        accepted[number] = np.concatenate([scores.searchsorted(distinct_scores), [len(scores)]])
    return CurveLayout(attack_samples, accepted, last_point=len(distinct_scores))


class WeightedCurves:
    """Row i of a sample's `running_weights` is the weight of its first i scores.

    A point beyond the last stands for the last.
    """

    def __init__(self, layout: CurveLayout, running_weights: Sequence[Sums]) -> None:
        self._layout = layout
        self._running_weights = running_weights
        self._replicates = np.arange(running_weights[_BONA_FIDE].shape[1])
        self._bona_fide: Sums = running_weights[_BONA_FIDE][-1]
        self._attacks = _add_up(running_weights[number][-1] for number in layout.attack_samples)
        # The narrowest type that holds a product of two sums is several times as fast as the widest.
        largest_product = int(self._attacks.max()) * int(self._bona_fide.max())
        self._product_type = np.promote_types(np.min_scalar_type(largest_product), self._attacks.dtype)
        self._attacks_as_floats = self._attacks.astype(float)
        self._bona_fide_as_floats = self._bona_fide.astype(float)

    def rates(self, aps: Floats, *, is_binned: bool) -> Floats:
        """A row for the EER, and then one for each of the column `aps`. NaN where a class has no weight."""
        points = self._last_points_within(aps)
        rates = np.empty(points.shape)
        with np.errstate(invalid="ignore", divide="ignore"):
            rates[0] = self._eers(points[0])
            rates[1:] = self._interpolated_bpcers(points[1:], aps) if is_binned else self._bpcers(points[1:])
        accepts_everything = aps[:, 0] == 1
        rates[1:][accepts_everything] = 0
        lacks_a_class = (self._attacks == 0) | (self._bona_fide == 0)
        rates[:, lacks_a_class] = np.nan
        return rates

    def _last_points_within(self, aps: Floats) -> Counts:
        """The last point with APCER < BPCER, then the last with APCER <= 1/AP for each AP."""
        attack_samples = self._layout.attack_samples
        nearest = np.rint(self._attacks_as_floats / aps)
        is_one_too_many = nearest * aps > self._attacks_as_floats
        most_attacks = nearest.astype(self._attacks.dtype) - is_one_too_many.view(np.uint8)

        # First try evenly spaced points. Those within a limit come first, so their number says which is the last.
        step = 1 << max(0, self._layout.last_point.bit_length() - _SCANNED_POINTS_LOG2)
        scanned = slice(step, None, step)
        attacks = self._scan(attack_samples, scanned)
        is_within = np.empty((1 + len(aps), *attacks.shape), bool)
        is_within[0] = self._is_before_eer(attacks, self._scan([_BONA_FIDE], scanned))
        np.less_equal(attacks, most_attacks[:, None], out=is_within[1:])
        points: Counts = step * is_within.view(np.uint8).sum(axis=1, dtype=np.uint8).astype(np.int64)

        # Then each replicate takes ever shorter steps from there, if it stays within the limit.
        can_step = np.empty(points.shape, bool)
        while step > 1:
            step //= 2
            candidates = points + step
            attacks = self._look_up(attack_samples, candidates)
            can_step[0] = self._is_before_eer(attacks[0], self._look_up([_BONA_FIDE], candidates[0]))
            can_step[1:] = attacks[1:] <= most_attacks
            # Arithmetic is several times as fast as `np.where`, whose branches the processor cannot predict here.
            points += step * can_step.astype(np.int64)
        return points

    def _is_before_eer(self, attacks_accepted: Sums, bona_fide_accepted: Sums) -> NDArray[np.bool_]:
        """APCER < BPCER, with both sides multiplied by the weights of both classes."""
        scaled_apcers = np.multiply(attacks_accepted, self._bona_fide, dtype=self._product_type)
        scaled_bpcers = np.multiply(self._bona_fide - bona_fide_accepted, self._attacks, dtype=self._product_type)
        is_before: NDArray[np.bool_] = scaled_apcers < scaled_bpcers
        return is_before

    def _eers(self, points: Counts) -> Floats:
        """Where the straight line from each point to the next meets APCER = BPCER."""
        neighbours = np.array([points, points + 1])
        apcer_before, apcer_after = self._apcers(neighbours)
        bpcer_before, bpcer_after = self._bpcers(neighbours)
        gap_before = bpcer_before - apcer_before
        gap_after = apcer_after - bpcer_after
        eers: Floats = apcer_before + (apcer_after - apcer_before) * gap_before / (gap_before + gap_after)
        return eers

    def _interpolated_bpcers(self, points: Counts, aps: Floats) -> Floats:
        """With binned scores, the operating point lies somewhere inside the bin between a point and the next."""
        neighbours = np.array([points, points + 1])
        apcers_before, apcers_after = self._apcers(neighbours)
        bpcers_before, bpcers_after = self._bpcers(neighbours)
        share_of_bin = (1 / aps - apcers_before) / (apcers_after - apcers_before)
        bpcers: Floats = bpcers_before + (bpcers_after - bpcers_before) * share_of_bin
        return bpcers

    def _apcers(self, points: Counts) -> Floats:
        apcers: Floats = self._look_up(self._layout.attack_samples, points).astype(float) / self._attacks_as_floats
        return apcers

    def _bpcers(self, points: Counts) -> Floats:
        bpcers: Floats = 1 - self._look_up([_BONA_FIDE], points).astype(float) / self._bona_fide_as_floats
        return bpcers

    def _scan(self, samples: Sequence[int], points: slice) -> Sums:
        """The weight that some points accept of these samples, with a row for each point."""
        return _add_up(self._running_weights[number][self._layout.accepted[number][points]] for number in samples)

    def _look_up(self, samples: Sequence[int], points: Counts) -> Sums:
        """The same, where each replicate has points of its own."""
        return _add_up(self._look_up_sample(number, points) for number in samples)

    def _look_up_sample(self, number: int, points: Counts) -> Sums:
        # A flat index is several times as fast as one of rows and columns.
        positions = self._layout.accepted[number].take(points, mode="clip")
        positions *= len(self._replicates)
        positions += self._replicates
        return self._running_weights[number].take(positions, mode="clip")


def _add_up(arrays: Iterable[Sums]) -> Sums:
    return reduce(np.add, arrays)
