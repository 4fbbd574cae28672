"""Fixed thresholds: moving them between the user's scale and raypad's, and the rates they give."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Literal

from scipy.special import betaincinv

from raypad._metrics.curve import Curve
from raypad.results import AtThreshold, Differential, Point, Proportion, Result, Threshold

TAIL = 0.025  # of a 95% interval


def threshold_at(curve: Curve, point: int, higher: str) -> float:
    """The score, on the user's scale, at which `score >= threshold` gives this point. It may be infinite."""
    return float(curve.first_rejected[point] if higher == "attack" else 0.0 - curve.last_accepted[point])


def cut_for(threshold: float, higher: str) -> float:
    """The value on raypad's scale below which a user's threshold accepts."""
    return threshold if higher == "attack" else math.nextafter(-threshold, math.inf)


def finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _infinity(value: float) -> Literal["+inf", "-inf"] | None:
    if math.isfinite(value):
        return None
    return "+inf" if value > 0 else "-inf"


def describe_threshold(value: float, source: str) -> Threshold:
    """A threshold as results store it. `threshold_value` gives the number back."""
    return Threshold(value=finite(value), infinity=_infinity(value), source=source)


def threshold_value(result: Result, name: str) -> float:
    """One of a result's thresholds as a number, which may be infinite. A model's own decisions have none."""
    threshold = result.thresholds[name]
    if threshold.value is not None:
        return threshold.value
    if threshold.infinity is not None:
        return float(threshold.infinity)

    # The first release stored no sign. Where higher means attack, an operating point is never -inf.
    if result.higher == "attack":
        return math.inf
    # Otherwise +inf accepts no image, and -inf every image that has a score.
    counts = result.overall.at[name]
    accepted = counts.attacks.errors + counts.bona_fide.total - counts.bona_fide.errors
    return -math.inf if accepted else math.inf


def describe_point(curve: Curve, point: int, higher: str) -> Point:
    threshold = threshold_at(curve, point, higher)
    return Point(
        threshold=finite(threshold),
        infinity=_infinity(threshold),
        apcer=float(curve.apcer(point)),
        bpcer=float(curve.bpcer(point)),
        attacks_accepted=int(curve.attacks_accepted[point]),
        bona_fide_rejected=curve.bona_fide - int(curve.bona_fide_accepted[point]),
    )


def binomial_interval(errors: int, total: int) -> tuple[float, float]:
    """Clopper and Pearson's."""
    low = float(betaincinv(errors, total - errors + 1, TAIL)) if errors else 0.0
    high = float(betaincinv(errors + 1, total - errors, 1 - TAIL)) if errors < total else 1.0
    return low, high


def proportion(errors: int, total: int) -> Proportion:
    return Proportion(errors=errors, total=total, interval=binomial_interval(errors, total) if total else None)


def at_threshold(bona_fide: tuple[int, int], species: Mapping[str, tuple[int, int]]) -> AtThreshold:
    """Rates from the numbers of images (accepted, in all) of each label."""
    genuine = proportion(bona_fide[1] - bona_fide[0], bona_fide[1])
    pooled = proportion(sum(accepted for accepted, _ in species.values()), sum(n for _, n in species.values()))
    apcers = {name: accepted / total for name, (accepted, total) in species.items()}
    apcer = pooled.errors / pooled.total if pooled.total else None
    bpcer = genuine.errors / genuine.total if genuine.total else None
    worst = max(apcers.values(), default=None)
    return AtThreshold(
        apcer=apcer,
        worst_apcer=worst,
        bpcer=bpcer,
        acer=None if worst is None or bpcer is None else (worst + bpcer) / 2,
        hter=None if apcer is None or bpcer is None else (apcer + bpcer) / 2,
        species=apcers,
        attacks=pooled,
        bona_fide=genuine,
        species_counts={name: proportion(*counts) for name, counts in species.items()},
    )


def differential(slices: Iterable[AtThreshold]) -> Differential | None:
    """FDR and GARBE, with both kinds of error weighted alike. Each kind is compared among the slices that have it."""
    slices = list(slices)
    apcers = [each.apcer for each in slices if each.apcer is not None]
    bpcers = [each.bpcer for each in slices if each.bpcer is not None]
    if len(apcers) < 2 or len(bpcers) < 2:
        return None
    spread = max(apcers) - min(apcers) + max(bpcers) - min(bpcers)
    return Differential(fdr=1 - spread / 2, garbe=(_gini(apcers) + _gini(bpcers)) / 2)


def _gini(rates: Sequence[float]) -> float:
    total = math.fsum(rates)
    gaps = math.fsum(abs(a - b) for a, b in product(rates, rates))
    return gaps / (2 * (len(rates) - 1) * total) if total else 0.0
