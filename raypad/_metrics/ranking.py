"""Putting models in order, and saying which gaps between them are real."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from raypad._metrics.curve import Floats
from raypad._metrics.detail import Detail, SliceDetail
from raypad._metrics.intervals import percentile_interval
from raypad._metrics.keys import AV_RANK, OVERALL, SliceKey
from raypad._metrics.rates import AV_RANK_WEIGHTS_BY_RATE, av_rank
from raypad.results import Comparison, Result, Slice


def has_scores(result: Result) -> bool:
    """False for a model that did not start."""
    return bool(result.overall.labels)


def rates_of_slice(result: Result, key: SliceKey) -> Slice | None:
    """None if the result lacks the slice."""
    if key == OVERALL:
        return result.overall
    breakdown, value = key
    return result.by.get(breakdown, {}).get(value)


def detail_of_slice(detail: Detail, key: SliceKey) -> SliceDetail:
    """It is empty if the result lacks the slice."""
    if key == OVERALL:
        return detail.overall
    breakdown, value = key
    return detail.by.get(breakdown, {}).get(value, SliceDetail())


@dataclass(frozen=True)
class Contender:
    """One result on one slice, with what it takes to rank it and to compare it with another.

    `rates` is None if the result lacks the slice. `replicates` holds the bootstrap's values of pooled rates, by name,
    and `subjects` counts the independent subjects of the smaller class.
    """

    result: Result
    rates: Slice | None
    replicates: Mapping[str, Floats]
    subjects: int

    @classmethod
    def on_slice(cls, result: Result, detail: Detail, key: SliceKey = OVERALL) -> Self:
        """From what a run stores, which has the replicates of AV_rank alone."""
        slice_detail = detail_of_slice(detail, key)
        replicates = {AV_RANK: np.array(slice_detail.av_rank, float)}
        return cls(result, rates_of_slice(result, key), replicates, slice_detail.subjects)

    @cached_property
    def exact_av_rank(self) -> Fraction | None:
        """The pooled AV_rank as a fraction, so that rounding neither makes nor breaks a tie."""
        if self.rates is None or self.rates.pooled is None:
            return None
        bpcers = {}
        for name in AV_RANK_WEIGHTS_BY_RATE:
            bpcers[name] = Fraction(self.rates.pooled.points[name].bona_fide_rejected, self.rates.bona_fide)
        return av_rank(bpcers)


class Placing(NamedTuple):
    """The rank of the contender at `position` among those given. A baseline has none, nor has a slice with no rates."""

    position: int
    rank: int | None


def rank_contenders(contenders: Sequence[Contender]) -> list[Placing]:
    """The leaderboard: ranked models from best to worst, then those that show as N/A, then baselines.

    A model is ranked among those that saw the same images. Equals share a rank, and N/A models share the last.
    """
    order = sorted(range(len(contenders)), key=lambda position: _listing_order(contenders[position]))
    return [Placing(position, _rank(contenders[position], contenders)) for position in order]


def _listing_order(contender: Contender) -> tuple[bool, bool, bool, Fraction]:
    value = contender.exact_av_rank
    return contender.result.baseline, bool(contender.result.unranked), value is None, value or Fraction(0)


def _rank(contender: Contender, contenders: Sequence[Contender]) -> int | None:
    if contender.result.baseline:
        return None
    rival_values = []
    for other in contenders:
        is_ranked = not other.result.baseline and not other.result.unranked
        if is_ranked and other.exact_av_rank is not None and comparable(contender.result, other.result):
            rival_values.append(other.exact_av_rank)

    if contender.result.unranked:
        return 1 + len(rival_values)
    if contender.exact_av_rank is None:
        return None
    better_values = [value for value in rival_values if value < contender.exact_av_rank]
    return 1 + len(better_values)


def comparable(first: Result, second: Result) -> bool:
    """Whether both are about the same images. A model that did not start has seen none, and is last among any."""
    fingerprints = {first.images.fingerprint, second.images.fingerprint} - {""}
    return first.dataset == second.dataset and len(fingerprints) < 2


def paired_gap(first: Contender, second: Contender, rate: str = AV_RANK) -> Comparison | None:
    """The first one's pooled rate minus the second one's, or None where the two cannot be paired.

    The bootstrap's weights are hashed, so runs with one seed pair up as if they were one run.
    """
    if first.result.unranked or second.result.unranked:
        return None
    if not comparable(first.result, second.result) or first.result.resampling != second.result.resampling:
        return None
    if not (first.rates and first.rates.pooled and second.rates and second.rates.pooled):
        return None

    gap = first.rates.pooled.values()[rate] - second.rates.pooled.values()[rate]
    replicate_gaps = first.replicates[rate] - second.replicates[rate]
    interval = percentile_interval(gap, replicate_gaps, subjects=min(first.subjects, second.subjects))
    if interval is None:
        return None
    low, high = interval
    return Comparison(
        dataset=first.result.dataset,
        model=first.result.model,
        other=second.result.model,
        rate=rate,
        difference=gap,
        interval=interval,
        significant=low > 0 or high < 0,
    )
