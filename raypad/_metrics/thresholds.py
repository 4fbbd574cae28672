"""Fixed thresholds: moving them between the user's scale and raypad's, and the rates they give.

On raypad's scale a higher score always means attack, so the scores of a model that says otherwise are negated.
"""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal

from raypad._metrics.curve import Curve
from raypad._metrics.intervals import binomial_interval
from raypad.results import AtThreshold, Point, Proportion, Result, Threshold


class WithheldThreshold(Threshold):
    """In a public report, one whose number would give away an image's score."""


def threshold_at(curve: Curve, point: int, higher: str) -> float:
    """The score, on the user's scale, at which `score >= threshold` gives this point. It may be infinite."""
    if higher == "attack":
        return float(curve.first_rejected[point])
    # Subtracting from 0.0 never gives -0.0.
    return 0.0 - float(curve.last_accepted[point])


def cut_for(threshold: float, higher: str) -> float:
    """The value on raypad's scale below which a user's threshold accepts."""
    if higher == "attack":
        return threshold
    return math.nextafter(-threshold, math.inf)


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _infinity(value: float) -> Literal["+inf", "-inf"] | None:
    if math.isfinite(value):
        return None
    return "+inf" if value > 0 else "-inf"


def describe_threshold(value: float, source: str) -> Threshold:
    """A threshold as results store it. `threshold_value` gives the number back."""
    return Threshold(value=_finite(value), infinity=_infinity(value), source=source)


def threshold_value(result: Result, name: str) -> float:
    """One of a result's thresholds as a number, which may be infinite. A model's own decisions have none.

    One that is withheld is NaN.
    """
    threshold = result.thresholds[name]
    if isinstance(threshold, WithheldThreshold):
        return math.nan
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
    """The point's threshold, with the errors that applying it gives."""
    threshold = threshold_at(curve, point, higher)
    if curve.accepts_failures(point):
        point -= 1
    attacks_accepted = int(curve.attacks_accepted[point])
    bona_fide_rejected = curve.bona_fide_rejected(point)
    return Point(
        threshold=_finite(threshold),
        infinity=_infinity(threshold),
        apcer=attacks_accepted / curve.attacks,
        bpcer=bona_fide_rejected / curve.bona_fide,
        attacks_accepted=attacks_accepted,
        bona_fide_rejected=bona_fide_rejected,
    )


# A record is frozen, so thousands of small slices can share the few that they need.
@lru_cache(maxsize=16_384)
def proportion(errors: int, total: int) -> Proportion:
    interval = binomial_interval(errors, total) if total else None
    return Proportion(errors=errors, total=total, interval=interval)


def at_threshold(bona_fide: tuple[int, int], species: Mapping[str, tuple[int, int]]) -> AtThreshold:
    """A slice's rates at one threshold, from two numbers for each label: its accepted images, and all of them."""
    bona_fide_accepted, bona_fide_total = bona_fide
    rejected = proportion(bona_fide_total - bona_fide_accepted, bona_fide_total)
    species_counts = {name: proportion(accepted, total) for name, (accepted, total) in species.items()}
    pooled = proportion(
        errors=sum(counts.errors for counts in species_counts.values()),
        total=sum(counts.total for counts in species_counts.values()),
    )

    species_apcers = {name: accepted / total for name, (accepted, total) in species.items()}
    worst_apcer = max(species_apcers.values(), default=None)
    apcer = _rate(pooled)
    bpcer = _rate(rejected)
    return AtThreshold(
        apcer=apcer,
        worst_apcer=worst_apcer,
        bpcer=bpcer,
        acer=_mean(worst_apcer, bpcer),
        hter=_mean(apcer, bpcer),
        species=species_apcers,
        attacks=pooled,
        bona_fide=rejected,
        species_counts=species_counts,
    )


def _rate(counts: Proportion) -> float | None:
    return counts.errors / counts.total if counts.total else None


def _mean(apcer: float | None, bpcer: float | None) -> float | None:
    if apcer is None or bpcer is None:
        return None
    return (apcer + bpcer) / 2
