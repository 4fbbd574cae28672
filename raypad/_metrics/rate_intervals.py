"""The 95% intervals of the rates on one curve, made so that they cannot contradict each other.

A bootstrap only redraws the subjects that it has. Each limit is therefore moved out for what so few subjects may have
missed. Every such move keeps limits in their order, and fades as subjects grow many.
"""

import math
from collections.abc import Collection, Mapping
from itertools import pairwise
from typing import NamedTuple

from scipy.special import ndtr, ndtri

from raypad._metrics.bootstrap import Replicates
from raypad._metrics.intervals import Interval, percentile_interval, unseen_share
from raypad._metrics.keys import AV_RANK, EER
from raypad._metrics.rates import AV_RANK_WEIGHTS_BY_RATE, Questions

_AV_RANK_WEIGHTS = {name: float(weight) for name, weight in AV_RANK_WEIGHTS_BY_RATE.items()}


class Support(NamedTuple):
    """What a curve rests on. `effective_attacks` is the number of independent attacks that its attacks are worth."""

    bona_fide_subjects: int
    attack_subjects: int
    effective_attacks: float

    @property
    def subjects(self) -> int:
        return min(self.bona_fide_subjects, self.attack_subjects)


def curve_intervals(
    estimates: Mapping[str, float], replicates: Replicates, questions: Questions, support: Support
) -> dict[str, Interval]:
    """Of the EER, each BPCER_AP and the AV_rank. There are none where there is too little to resample."""
    intervals = {}
    for name in (EER, *questions.aps_by_rate):
        interval = percentile_interval(estimates[name], replicates[name], support.subjects)
        if interval is None:
            return {}
        # Every rate but the EER counts errors among bona fide images alone.
        intervals[name] = _allow_for_unseen(interval, support.subjects if name == EER else support.bona_fide_subjects)

    for name in extrapolated_rates(questions, support.effective_attacks):
        low, high = intervals[name]
        apcer = 1 / float(questions.aps_by_rate[name])
        intervals[name] = low, _extrapolate(high, unseen_share(support.effective_attacks), apcer)

    # Replicates from binned scores are each shifted on their own, and so may be slightly out of order.
    for looser, stricter in pairwise(questions.rates_by_rising_ap):
        low, high = intervals[stricter]
        looser_low, looser_high = intervals[looser]
        intervals[stricter] = max(low, looser_low), max(high, looser_high)
    return _with_av_rank(intervals, estimates[AV_RANK])


def worst_intervals(species: Collection[Mapping[str, Interval]], av_rank: float) -> dict[str, Interval]:
    """At both ends, each rate's highest limit among the species. There are none if any species has none."""
    if not all(species):
        return {}
    worst = {}
    for name in next(iter(species)):
        lows, highs = zip(*(intervals[name] for intervals in species), strict=True)
        worst[name] = max(lows), max(highs)
    return _with_av_rank(worst, av_rank)


def extrapolated_rates(questions: Questions, effective_attacks: float) -> list[str]:
    """Each BPCER_AP whose limit on APCER is lower than so many attacks can vouch for."""
    lowest_apcer = unseen_share(effective_attacks)
    return [name for name in questions.rates_by_rising_ap if float(questions.aps_by_rate[name]) * lowest_apcer > 1]


def _allow_for_unseen(interval: Interval, subjects: int) -> Interval:
    """If no error was seen, no replicate has one. The same holds of successes."""
    low, high = interval
    unseen = unseen_share(subjects)
    return min(max(low, 0), 1 - _raised(1 - low, unseen)), _raised(high, unseen)


def _raised(limit: float, unseen: float) -> float:
    """Rises smoothly from `unseen` at 0 to 1 at 1. For independent images it is near Clopper and Pearson's limit."""
    return min(1.0, max(limit, math.sqrt(unseen**2 + (1 - unseen**2) * limit**2)))


def _extrapolate(bpcer: float, from_apcer: float, to_apcer: float) -> float:
    """Along the DET curve of two normal classes of equal spread, which is a line of slope -1 in normal deviates."""
    return max(bpcer, float(ndtr(ndtri(bpcer) + ndtri(from_apcer) - ndtri(to_apcer))))


def _with_av_rank(intervals: Mapping[str, Interval], estimate: float) -> dict[str, Interval]:
    """Its limits are the weighted means of those of its terms. Rounding must not put `estimate` outside them."""
    low = 0.0
    high = 0.0
    for name, weight in _AV_RANK_WEIGHTS.items():
        term_low, term_high = intervals[name]
        low += weight * term_low
        high += weight * term_high
    return {**intervals, AV_RANK: (min(low, estimate), max(high, estimate))}
