"""Points of a DET (detection error trade-off) curve, as counts, and how to say which of them a rate needs.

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


class Crossings(NamedTuple):
    """For each goal, the lowest score whose acceptance makes a weighted count of accepted images reach that goal."""

    per_attack: int
    per_bona_fide: int
    goals: Sequence[int]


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

    def bona_fide_rejected(self, point: int) -> int:
        return self.bona_fide - int(self.bona_fide_accepted[point])

    def apcer(self, point: int) -> Fraction:
        return Fraction(int(self.attacks_accepted[point]), self.attacks)

    def bpcer(self, point: int) -> Fraction:
        return Fraction(self.bona_fide_rejected(point), self.bona_fide)

    def accepts_failures(self, point: int) -> bool:
        """Images that failed rank above all scores. Only the last point accepts them, and no threshold does."""
        return bool(self.last_accepted[point] == np.inf)

    def take(self, points: NDArray[np.intp]) -> "Curve":
        return Curve(
            attacks=self.attacks,
            bona_fide=self.bona_fide,
            attacks_accepted=self.attacks_accepted[points],
            bona_fide_accepted=self.bona_fide_accepted[points],
            last_accepted=self.last_accepted[points],
            first_rejected=self.first_rejected[points],
        )


def union(curves: Sequence[Curve]) -> Curve:
    """The points of several parts of one curve, in order and each once."""
    joined = Curve(
        attacks=curves[0].attacks,
        bona_fide=curves[0].bona_fide,
        attacks_accepted=np.concatenate([curve.attacks_accepted for curve in curves]),
        bona_fide_accepted=np.concatenate([curve.bona_fide_accepted for curve in curves]),
        last_accepted=np.concatenate([curve.last_accepted for curve in curves]),
        first_rejected=np.concatenate([curve.first_rejected for curve in curves]),
    )
    _, points = np.unique(joined.attacks_accepted + joined.bona_fide_accepted, return_index=True)
    return joined.take(points)


def _at_counts(attack_counts: Iterable[int], bona_fide_counts: Iterable[int]) -> list[Crossings]:
    """Where the number of accepted images of one class reaches each of its counts."""
    return [
        Crossings(per_attack=1, per_bona_fide=0, goals=sorted(set(attack_counts))),
        Crossings(per_attack=0, per_bona_fide=1, goals=sorted(set(bona_fide_counts))),
    ]


def operating_crossings(attacks: int, bona_fide: int, aps: Iterable[Ap], bpcers: Iterable[Fraction]) -> list[Crossings]:
    """Both ends of the curve, the EER, and where each limit on APCER or BPCER is passed."""
    ends = Crossings(per_attack=1, per_bona_fide=1, goals=[1, attacks + bona_fide])
    # APCER >= BPCER, with both sides multiplied by the sizes of both classes.
    eer = Crossings(per_attack=bona_fide, per_bona_fide=attacks, goals=[attacks * bona_fide])
    too_many_attacks = [attacks // ap + 1 for ap in aps]
    enough_bona_fide = [bona_fide - int(bona_fide * limit) for limit in bpcers]
    return [ends, eer, *_at_counts(too_many_attacks, enough_bona_fide)]


def plateau_crossings(curve: Curve) -> list[Crossings]:
    """Both ends of each flat stretch that a point of `curve` lies on. Ties between points are settled there.

    The points around these crossings include both points of any crossing that `curve` came from.
    """
    attack_counts = curve.attacks_accepted.tolist()
    bona_fide_counts = curve.bona_fide_accepted.tolist()
    return _at_counts(
        attack_counts + [count + 1 for count in attack_counts],
        bona_fide_counts + [count + 1 for count in bona_fide_counts],
    )


def plot_crossings(attacks: int, bona_fide: int) -> list[Crossings]:
    """Even steps along both normal-deviate axes, out to the single last image of each tail."""
    return _at_counts(_plot_counts(attacks), _plot_counts(bona_fide))


def _plot_counts(total: int) -> list[int]:
    edge = ndtri(0.5 / total)
    shares = ndtr(np.linspace(edge, -edge, _PLOT_STEPS))
    counts: list[int] = np.ceil(total * shares).astype(np.int64).tolist()
    return counts
