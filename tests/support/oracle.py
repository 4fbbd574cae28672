"""The definitions of the rates, by brute force in exact fractions. Nothing here comes from raypad's own code.

Scores are on raypad's scale, where a higher one means attack, and a failed image has the score `FAILED`.
"""

import math
from fractions import Fraction
from typing import NamedTuple

FAILED = math.inf


class ErrorRates(NamedTuple):
    apcer: Fraction
    bpcer: Fraction


def curve(bona_fide, attacks):
    """The errors of rejecting from each distinct score upwards, and last those of accepting everything."""
    points = []
    for threshold in sorted({*bona_fide, *attacks}):
        attacks_accepted = sum(score < threshold for score in attacks)
        bona_fide_rejected = sum(score >= threshold for score in bona_fide)
        points.append(
            ErrorRates(Fraction(attacks_accepted, len(attacks)), Fraction(bona_fide_rejected, len(bona_fide)))
        )
    points.append(ErrorRates(apcer=Fraction(1), bpcer=Fraction(0)))
    return points


def eer(points):
    """Where the curve, drawn with straight lines, meets APCER = BPCER."""
    start = [point for point in points if point.apcer < point.bpcer][-1]
    end = points[points.index(start) + 1]
    # The line through both points crosses the diagonal at their determinant over the line's run plus its fall.
    determinant = start.bpcer * end.apcer - start.apcer * end.bpcer
    return determinant / ((end.apcer - start.apcer) + (start.bpcer - end.bpcer))


def eer_point(points):
    """The point whose threshold goes with the EER: the nearest to the diagonal, and of equals the lower APCER."""
    return min(points, key=lambda point: (abs(point.apcer - point.bpcer), point.apcer))


def bpcer_point(points, ap):
    """The lowest BPCER with an APCER of at most 1/`ap`, and of equals the lowest APCER."""
    allowed = [point for point in points if point.apcer * ap <= 1]
    return min(allowed, key=lambda point: (point.bpcer, point.apcer))


def bpcer_at(points, ap):
    return bpcer_point(points, ap).bpcer


def apcer_at(points, bpcer):
    """The lowest APCER with a BPCER of at most `bpcer`."""
    return min(point.apcer for point in points if point.bpcer <= bpcer)


def auc(bona_fide, attacks):
    """The chance that an attack scores above a bona fide image, with a tie as half."""
    wins = 0
    ties = 0
    for attack_score in attacks:
        wins += sum(attack_score > score for score in bona_fide)
        ties += sum(attack_score == score for score in bona_fide)
    return (wins + Fraction(ties, 2)) / (len(attacks) * len(bona_fide))


def headline_rates(bona_fide, attack_groups):
    """EER, the three BPCER_AP and AV_rank, as floats. With several groups, each rate is that of the worst one."""
    curves = [curve(bona_fide, attacks) for attacks in attack_groups]
    rates = {"eer": max(eer(points) for points in curves)}
    for ap in (10, 20, 100):
        rates[f"bpcer{ap}"] = max(bpcer_at(points, ap) for points in curves)
    rates["av_rank"] = (2 * rates["bpcer10"] + 3 * rates["bpcer20"] + 5 * rates["bpcer100"]) / 10
    return {name: float(rate) for name, rate in rates.items()}
