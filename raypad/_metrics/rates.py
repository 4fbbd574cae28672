"""EER and operating points in exact fractions, by raypad's definitions and by two other tools'."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from raypad._metrics.curve import Ap, Curve

AV_RANK_WEIGHTS = {10: Fraction(2, 10), 20: Fraction(3, 10), 100: Fraction(5, 10)}


class Found(NamedTuple):
    """A rate, and the point of the curve whose threshold goes with it."""

    rate: Fraction
    point: int


def av_rank(rates: Mapping[str, Fraction]) -> Fraction:
    return sum((weight * rates[f"bpcer{ap}"] for ap, weight in AV_RANK_WEIGHTS.items()), Fraction())


def _around_eer(curve: Curve) -> tuple[int, int]:
    """The last point with APCER < BPCER, and the next."""
    weighted = curve.attacks_accepted * curve.bona_fide + curve.bona_fide_accepted * curve.attacks
    after = int(weighted.searchsorted(curve.attacks * curve.bona_fide))
    return after - 1, after


def _gap(curve: Curve, point: int) -> Fraction:
    return abs(curve.apcer(point) - curve.bpcer(point))


def _mean(curve: Curve, point: int) -> Found:
    return Found((curve.apcer(point) + curve.bpcer(point)) / 2, point)


def _last_within(curve: Curve, ap: Ap) -> int:
    return int(curve.attacks_accepted.searchsorted(curve.attacks // ap, "right")) - 1


def _first_within(curve: Curve, limit: Fraction) -> int:
    return int(curve.bona_fide_accepted.searchsorted(curve.bona_fide - int(curve.bona_fide * limit)))


def _eer(curve: Curve) -> Found:
    before, after = _around_eer(curve)
    share = _gap(curve, before) / (_gap(curve, before) + _gap(curve, after))
    rate = curve.apcer(before) + (curve.apcer(after) - curve.apcer(before)) * share
    return Found(rate, before if share <= Fraction(1, 2) else after)


def _bpcer_at(curve: Curve, ap: Ap) -> Found:
    point = int(curve.bona_fide_accepted.searchsorted(curve.bona_fide_accepted[_last_within(curve, ap)]))
    return Found(curve.bpcer(point), point)


def _apcer_at(curve: Curve, limit: Fraction) -> Found:
    point = int(curve.attacks_accepted.searchsorted(curve.attacks_accepted[_first_within(curve, limit)], "right")) - 1
    return Found(curve.apcer(point), point)


def _bob_eer(curve: Curve) -> Found:
    return _mean(curve, _eer(curve).point)


def _bob_bpcer_at(curve: Curve, ap: Ap) -> Found:
    """bob sets its threshold at an attack's score, so bona fide just beyond that attack are rejected."""
    point = _last_within(curve, ap)
    if accepted := curve.attacks_accepted[point]:
        point = int(curve.attacks_accepted.searchsorted(accepted))
    return Found(curve.bpcer(point), point)


def _bob_apcer_at(curve: Curve, limit: Fraction) -> Found:
    point = _first_within(curve, limit)
    return Found(curve.apcer(point), point)


# pyeer's curve lacks the point that accepts nothing, and it measures closeness in floating point.


def _pyeer_eer(curve: Curve) -> Found:
    before, after = _around_eer(curve)
    if _gap(curve, after) == 0:
        return _mean(curve, after)
    if before == 0:
        return Found(Fraction(1), len(curve) - 1)
    return min(_mean(curve, after), _mean(curve, before), key=lambda found: found.rate)


def _pyeer_bpcer_at(curve: Curve, ap: Ap) -> Found:
    point = len(curve) - 1 - int(np.abs(curve.attacks_accepted[:0:-1] / curve.attacks - float(1 / ap)).argmin())
    return Found(curve.bpcer(point), point)


def _pyeer_apcer_at(curve: Curve, limit: Fraction) -> Found:
    point = 1 + int(np.abs((curve.bona_fide - curve.bona_fide_accepted[1:]) / curve.bona_fide - float(limit)).argmin())
    return Found(curve.apcer(point), point)


@dataclass(frozen=True)
class Convention:
    eer: Callable[[Curve], Found]
    bpcer_at: Callable[[Curve, Ap], Found]
    apcer_at: Callable[[Curve, Fraction], Found]


CONVENTIONS = {
    "raypad": Convention(_eer, _bpcer_at, _apcer_at),
    "bob": Convention(_bob_eer, _bob_bpcer_at, _bob_apcer_at),
    "pyeer": Convention(_pyeer_eer, _pyeer_bpcer_at, _pyeer_apcer_at),
}


@dataclass(frozen=True)
class Questions:
    """The rates to find on each curve. `aps` includes those of AV_rank."""

    aps: tuple[Ap, ...]
    bpcers: tuple[Fraction, ...]
    convention: str

    def answer(self, curve: Curve) -> dict[str, Found]:
        rules = CONVENTIONS[self.convention]
        return {
            "eer": rules.eer(curve),
            **{f"bpcer{ap}": rules.bpcer_at(curve, ap) for ap in self.aps},
            **{f"apcer_at_bpcer{float(limit)}": rules.apcer_at(curve, limit) for limit in self.bpcers},
        }
