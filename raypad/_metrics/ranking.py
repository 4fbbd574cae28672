"""Putting models in order, and saying which gaps between them are real."""

from collections.abc import Sequence
from fractions import Fraction

from raypad._metrics.bootstrap import spread
from raypad._metrics.curve import Floats
from raypad._metrics.rates import AV_RANK_WEIGHTS, av_rank
from raypad.results import Comparison, Result, Slice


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


def comparable(a: Result, b: Result) -> bool:
    """Whether both are about the same images. A model that did not start has seen none, and is last among any."""
    prints = {a.images.fingerprint, b.images.fingerprint} - {""}
    return a.dataset == b.dataset and len(prints) < 2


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
