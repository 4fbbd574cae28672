"""Putting models in order, and saying which gaps between them are real."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from raypad._metrics.bootstrap import spread
from raypad._metrics.curve import Floats
from raypad._metrics.detail import Detail, SliceDetail
from raypad._metrics.keys import AV_RANK, OVERALL, RateKey, SliceKey
from raypad._metrics.rates import AV_RANK_WEIGHTS, av_rank
from raypad.results import Comparison, Result, Slice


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
        rates: Slice | None = result.overall
        slice_detail = detail.overall
        if key != OVERALL:
            breakdown, value = key
            rates = result.by.get(breakdown, {}).get(value)
            slice_detail = detail.by.get(breakdown, {}).get(value, SliceDetail())
        replicates = {AV_RANK: np.array(slice_detail.av_rank, float)}
        return cls(result, rates, replicates, slice_detail.subjects)

    @cached_property
    def exact_av_rank(self) -> Fraction | None:
        """The pooled AV_rank as a fraction, so that rounding neither makes nor breaks a tie."""
        if self.rates is None or self.rates.pooled is None:
            return None
        bpcers = {}
        for ap in AV_RANK_WEIGHTS:
            name = str(RateKey.bpcer_at(ap))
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
    interval = spread(gap, replicate_gaps, subjects=min(first.subjects, second.subjects))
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


def exact_av_rank(rates: Slice) -> Fraction | None:
    if rates.pooled is None:
        return None
    points = {f"bpcer{ap}": rates.pooled.points[f"bpcer{ap}"] for ap in AV_RANK_WEIGHTS}
    return av_rank({name: Fraction(point.bona_fide_rejected, rates.bona_fide) for name, point in points.items()})


def ranks(results: Sequence[Result], slices: Sequence[Slice | None]) -> list[int | None]:
    """The rank of each result on its slice, among those with the same dataset and images."""
    values = [exact_av_rank(each) if each else None for each in slices]

    def rank(result: Result, own: Fraction | None) -> int | None:
        if result.baseline or (own is None and not result.unranked):
            return None
        rivals = [
            value
            for other, value in zip(results, values, strict=True)
            if value is not None and not other.baseline and not other.unranked and comparable(result, other)
        ]
        return 1 + sum(own is None or bool(result.unranked) or value < own for value in rivals)

    return list(map(rank, results, values))


def listing_order(result: Result, rates: Slice | None) -> tuple[bool, bool, Fraction]:
    """A sort key: ranked models, then N/A ones, then baselines."""
    value = exact_av_rank(rates) if rates else None
    return result.baseline, bool(result.unranked), Fraction(2) if value is None else value


def difference(
    a: Result, b: Result, rate: str, estimate: float, replicates: Floats, subjects: int
) -> Comparison | None:
    """`estimate` and `replicates` are a's values minus b's."""
    if (interval := spread(estimate, replicates, subjects)) is None:
        return None
    return Comparison(
        dataset=a.dataset,
        model=a.model,
        other=b.model,
        rate=rate,
        difference=estimate,
        interval=interval,
        significant=interval[0] > 0 or interval[1] < 0,
    )
