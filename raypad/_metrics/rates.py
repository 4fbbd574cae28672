"""EER and operating points in exact fractions, by raypad's definitions and by two other tools'."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from raypad._metrics.curve import Ap, Curve
from raypad._metrics.keys import EER, RateKey

AV_RANK_WEIGHTS = {10: Fraction(2, 10), 20: Fraction(3, 10), 100: Fraction(5, 10)}
AV_RANK_WEIGHTS_BY_RATE = {str(RateKey.bpcer_at(ap)): weight for ap, weight in AV_RANK_WEIGHTS.items()}


class OperatingPoint(NamedTuple):
    """A rate, and the point of the curve whose threshold goes with it."""

    rate: Fraction
    point: int


def av_rank(rates: Mapping[str, Fraction]) -> Fraction:
    """The 2024 competition's weighted mean of BPCER10, BPCER20 and BPCER100."""
    terms = [weight * rates[name] for name, weight in AV_RANK_WEIGHTS_BY_RATE.items()]
    return sum(terms[1:], terms[0])


def _around_eer(curve: Curve) -> tuple[int, int]:
    """The last point with APCER < BPCER, and the next."""
    weighted = curve.attacks_accepted * curve.bona_fide + curve.bona_fide_accepted * curve.attacks
    after = int(weighted.searchsorted(curve.attacks * curve.bona_fide))
    return after - 1, after


def _scaled_gap(curve: Curve, point: int) -> int:
    """|APCER - BPCER| times the sizes of both classes, which makes it a whole number."""
    scaled_apcer = int(curve.attacks_accepted[point]) * curve.bona_fide
    scaled_bpcer = curve.bona_fide_rejected(point) * curve.attacks
    return abs(scaled_apcer - scaled_bpcer)


def _mean_error(curve: Curve, point: int) -> OperatingPoint:
    return OperatingPoint((curve.apcer(point) + curve.bpcer(point)) / 2, point)


def _last_within_apcer(curve: Curve, ap: Ap) -> int:
    most_accepted = curve.attacks // ap
    return int(curve.attacks_accepted.searchsorted(most_accepted, "right")) - 1


def _first_within_bpcer(curve: Curve, limit: Fraction) -> int:
    fewest_accepted = curve.bona_fide - int(curve.bona_fide * limit)
    return int(curve.bona_fide_accepted.searchsorted(fewest_accepted))


def _eer(curve: Curve) -> OperatingPoint:
    """Where the straight line between two points meets APCER = BPCER, with the nearer of the two."""
    before, after = _around_eer(curve)
    gap_before = _scaled_gap(curve, before)
    gap_after = _scaled_gap(curve, after)
    # Each point's APCER counts by the other one's distance from the diagonal.
    weighted_attacks = int(curve.attacks_accepted[before]) * gap_after + int(curve.attacks_accepted[after]) * gap_before
    rate = Fraction(weighted_attacks, curve.attacks * (gap_before + gap_after))
    return OperatingPoint(rate, before if gap_before <= gap_after else after)


def _bpcer_at(curve: Curve, ap: Ap) -> OperatingPoint:
    """Of the points with the lowest BPCER within the limit, the one with the lowest APCER."""
    most_bona_fide = curve.bona_fide_accepted[_last_within_apcer(curve, ap)]
    point = int(curve.bona_fide_accepted.searchsorted(most_bona_fide))
    return OperatingPoint(curve.bpcer(point), point)


def _apcer_at(curve: Curve, limit: Fraction) -> OperatingPoint:
    """Of the points with the lowest APCER within the limit, the one with the lowest BPCER."""
    fewest_attacks = curve.attacks_accepted[_first_within_bpcer(curve, limit)]
    point = int(curve.attacks_accepted.searchsorted(fewest_attacks, "right")) - 1
    return OperatingPoint(curve.apcer(point), point)


def _bob_eer(curve: Curve) -> OperatingPoint:
    return _mean_error(curve, _eer(curve).point)


def _bob_bpcer_at(curve: Curve, ap: Ap) -> OperatingPoint:
    """bob sets its threshold at an attack's score, so bona fide just beyond that attack are rejected."""
    point = _last_within_apcer(curve, ap)
    if accepted := curve.attacks_accepted[point]:
        point = int(curve.attacks_accepted.searchsorted(accepted))
    return OperatingPoint(curve.bpcer(point), point)


def _bob_apcer_at(curve: Curve, limit: Fraction) -> OperatingPoint:
    point = _first_within_bpcer(curve, limit)
    return OperatingPoint(curve.apcer(point), point)


# pyeer's curve lacks point 0, which accepts nothing, and it measures closeness in floating point.


def _pyeer_eer(curve: Curve) -> OperatingPoint:
    before, after = _around_eer(curve)
    if _scaled_gap(curve, after) == 0:
        return _mean_error(curve, after)
    if before == 0:
        return OperatingPoint(Fraction(1), len(curve) - 1)
    return min(_mean_error(curve, after), _mean_error(curve, before), key=lambda candidate: candidate.rate)


def _pyeer_bpcer_at(curve: Curve, ap: Ap) -> OperatingPoint:
    """Of equally close points, the last."""
    distances = np.abs(curve.attacks_accepted[1:] / curve.attacks - float(1 / ap))
    point = len(curve) - 1 - int(distances[::-1].argmin())
    return OperatingPoint(curve.bpcer(point), point)


def _pyeer_apcer_at(curve: Curve, limit: Fraction) -> OperatingPoint:
    """Of equally close points, the first."""
    bpcers = (curve.bona_fide - curve.bona_fide_accepted[1:]) / curve.bona_fide
    point = 1 + int(np.abs(bpcers - float(limit)).argmin())
    return OperatingPoint(curve.apcer(point), point)


@dataclass(frozen=True)
class Convention:
    """One tool's way to read each kind of rate off a curve."""

    eer: Callable[[Curve], OperatingPoint]
    bpcer_at: Callable[[Curve, Ap], OperatingPoint]
    apcer_at: Callable[[Curve, Fraction], OperatingPoint]


CONVENTIONS = {
    "raypad": Convention(_eer, _bpcer_at, _apcer_at),
    "bob": Convention(_bob_eer, _bob_bpcer_at, _bob_apcer_at),
    "pyeer": Convention(_pyeer_eer, _pyeer_bpcer_at, _pyeer_apcer_at),
}


@dataclass(frozen=True)
class Questions:
    """The rates to find on each curve: the EER, BPCER_AP for each of `aps`, and the APCER at each of `bpcers`.

    `aps` includes those of AV_rank.
    """

    aps: tuple[Ap, ...]
    bpcers: tuple[Fraction, ...]
    convention: str

    @cached_property
    def aps_by_rate(self) -> dict[str, Ap]:
        return {str(RateKey.bpcer_at(ap)): ap for ap in self.aps}

    @cached_property
    def rates_by_rising_ap(self) -> list[str]:
        return sorted(self.aps_by_rate, key=self.aps_by_rate.__getitem__)

    def answer(self, curve: Curve) -> dict[str, OperatingPoint]:
        """Each rate by its name."""
        convention = CONVENTIONS[self.convention]
        answers = {EER: convention.eer(curve)}
        for name, ap in self.aps_by_rate.items():
            answers[name] = convention.bpcer_at(curve, ap)
        for limit in self.bpcers:
            answers[str(RateKey.apcer_at(limit))] = convention.apcer_at(curve, limit)
        return answers
