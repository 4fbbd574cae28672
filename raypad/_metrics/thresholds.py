"""Fixed thresholds: moving them between the user's scale and raypad's, and the rates they give."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import product

from scipy.special import betaincinv

from raypad._metrics.curve import Curve
from raypad.results import AtThreshold, Differential, Point, Proportion

TAIL = 0.025  # of a 95% interval


def threshold_at(curve: Curve, point: int, higher: str) -> float:
    """The score, on the user's scale, at which `score >= threshold` gives this point. It may be infinite."""
    return float(curve.first_rejected[point] if higher == "attack" else 0.0 - curve.last_accepted[point])


def cut_for(threshold: float, higher: str) -> float:
    """The value on raypad's scale below which a user's threshold accepts."""
    return threshold if higher == "attack" else math.nextafter(-threshold, math.inf)


def finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def describe_point(curve: Curve, point: int, higher: str) -> Point:
    return Point(
        threshold=finite(threshold_at(curve, point, higher)),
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
