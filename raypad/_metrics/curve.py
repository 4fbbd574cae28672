"""Points of a DET curve, as counts, and how to say which of them a rate needs.

A curve has a point per distinct score, which for a billion scores fits nowhere. But each rate depends on a few
points only. A crossing names such a place without seeing the scores, the merge finds the two points around it,
and the definitions in `rates` give the same answer on those points as on the whole curve.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

Floats = NDArray[np.float64]
Counts = NDArray[np.int64]
Ap = int | Fraction  # one over a limit on APCER

_PLOT_STEPS = 120


class Crossing(NamedTuple):
    """The lowest score whose acceptance makes `per_attack * attacks + per_bona_fide * bona_fide` reach `goal`."""

    per_attack: int
    per_bona_fide: int
    goal: int


@dataclass(frozen=True)
class Curve:
    """Some or all points of one curve, from accepting least to accepting most.

    A point accepts every score up to `last_accepted`, and rejects every score from `first_rejected`.
    """

    attacks: int
    bona_fide: int
    attacks_accepted: Counts
    bona_fide_accepted: Counts
    last_accepted: Floats
    first_rejected: Floats

    def __len__(self) -> int:
        return len(self.attacks_accepted)

    def apcer(self, point: int) -> Fraction:
        return Fraction(int(self.attacks_accepted[point]), self.attacks)

    def bpcer(self, point: int) -> Fraction:
        return 1 - Fraction(int(self.bona_fide_accepted[point]), self.bona_fide)


def union(curves: Sequence[Curve]) -> Curve:
    """The points of several parts of one curve, each once."""
    attacks = np.concatenate([curve.attacks_accepted for curve in curves])
    bona_fide = np.concatenate([curve.bona_fide_accepted for curve in curves])
    _, kept = np.unique(attacks + bona_fide, return_index=True)
    last = np.concatenate([curve.last_accepted for curve in curves])
    first = np.concatenate([curve.first_rejected for curve in curves])
    return Curve(curves[0].attacks, curves[0].bona_fide, attacks[kept], bona_fide[kept], last[kept], first[kept])


def _at_counts(attacks: Iterable[int], bona_fide: Iterable[int]) -> list[Crossing]:
    return [Crossing(1, 0, count) for count in set(attacks)] + [Crossing(0, 1, count) for count in set(bona_fide)]


def operating_crossings(attacks: int, bona_fide: int, aps: Iterable[Ap], bpcers: Iterable[Fraction]) -> list[Crossing]:
    """Both ends of the curve, the EER, and where each limit on APCER or BPCER is passed."""
    return [
        Crossing(1, 1, 1),
        Crossing(1, 1, attacks + bona_fide),
        Crossing(bona_fide, attacks, attacks * bona_fide),
        *_at_counts((attacks // ap + 1 for ap in aps), (bona_fide - int(bona_fide * limit) for limit in bpcers)),
    ]


def plateau_crossings(curve: Curve) -> list[Crossing]:
    """Both ends of each flat stretch that a point of `curve` lies on. Ties between points are settled there."""
    attacks, bona_fide = curve.attacks_accepted.tolist(), curve.bona_fide_accepted.tolist()
    return _at_counts(
        (count + step for count in attacks for step in (0, 1)), (count + step for count in bona_fide for step in (0, 1))
    )


def plot_crossings(attacks: int, bona_fide: int) -> list[Crossing]:
    """Even steps along both normal-deviate axes, out to the single last image of each tail."""

    def ladder(total: int) -> list[int]:
        edge = ndtri(0.5 / total)
        return [int(count) for count in np.ceil(total * ndtr(np.linspace(edge, -edge, _PLOT_STEPS)))]

    return _at_counts(ladder(attacks), ladder(bona_fide))
