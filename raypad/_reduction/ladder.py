"""A ladder of thresholds along the whole curve, at which every slice is counted, for the page's reader to choose from.

Each lies strictly between two neighbouring scores, so it is no image's score, and has as few digits as it can.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

import numpy as np

from raypad._metrics.curve import Counts, Curve
from raypad._metrics.keys import ThresholdKey, ThresholdKind
from raypad._metrics.packed_counts import pack
from raypad._metrics.rates import Questions
from raypad._metrics.round_numbers import roundest_between
from raypad._metrics.thresholds import cut_for
from raypad._reduction.curves import locate_curves
from raypad._reduction.merge import Merged
from raypad._reduction.slices import SliceCells, View

# With the result's named thresholds.
MOST_THRESHOLDS = 200

# The limits on APCER or on BPCER that readers ask for. The ladder has the very best threshold for each.
_TARGETS = tuple(Fraction(percent) / 100 for percent in ("0.01", "0.1", "0.2", "0.5", 1, 2, 3, 4, 5, 10, 15, 20))
# A threshold from other images must stay near where they put it, however wide the gap that it falls into here.
_NEAR = 0.01


@dataclass(frozen=True)
class Ladder:
    """`thresholds` are on the user's scale. `accepted` has a row for each of them, and a column for each cell."""

    thresholds: list[float]
    accepted: Counts

    def of_slice(self, cells: SliceCells) -> dict[str, list[int]]:
        """As `SliceDetail.accepted`."""
        return {label: pack(self.accepted[:, own].sum(axis=1).tolist()) for label, own in cells.present.items()}


def build_ladder(merged: Merged, view: View, plotted: Curve, named: Mapping[str, float], higher: str) -> Ladder:
    """`view` is that of all images, and `plotted` its curve. The ladder repeats none of the `named` thresholds."""
    room = max(0, MOST_THRESHOLDS - len(named))
    cuts = _target_cuts(merged, view)[:room]
    cuts += _round_cuts(plotted, room - len(cuts))
    named_cuts = [cut_for(threshold, higher) for threshold in named.values()]
    gaps = merged.gaps(np.array([*named_cuts, *cuts]))

    new_gaps = set(gaps) - set(gaps[: len(named)])
    roundest = [roundest_between(*gap) for gap in sorted(new_gaps)]
    rungs = [cut for cut in roundest if cut is not None]
    return Ladder([_on_users_scale(cut, higher) for cut in rungs], merged.below(np.array(rungs)))


def _target_cuts(merged: Merged, view: View) -> list[float]:
    questions = Questions(aps=tuple(1 / target for target in _TARGETS), bpcers=_TARGETS, convention="raypad")
    located = locate_curves(merged, [view], questions, plotted=())[view]
    return sorted({float(located.curve.first_rejected[answer.point]) for answer in located.answers.values()})


def _round_cuts(plotted: Curve, count: int) -> Iterator[float]:
    """The plotted points are evenly spread. They are cut into `count` stretches, and each gives its roundest number."""
    # No threshold accepts the images that failed.
    starts = plotted.last_accepted[plotted.last_accepted < np.inf]
    chosen = np.unique(np.linspace(0, len(starts) - 1, count).round().astype(int))
    bounds = [*starts[chosen].tolist(), math.inf]
    for low, high in pairwise(bounds):
        cut = roundest_between(low, high)
        if cut is not None:
            yield cut


def stand_ins(merged: Merged, named: Mapping[str, float], higher: str) -> dict[str, float]:
    """For each threshold, a round number that is no score and gives the same counts, if there is one."""
    finite = {name: threshold for name, threshold in named.items() if math.isfinite(threshold)}
    gaps = merged.gaps(np.array([cut_for(threshold, higher) for threshold in finite.values()]))
    found = {}
    for (name, threshold), (low, high) in zip(finite.items(), gaps, strict=True):
        if ThresholdKey.parse(name).kind is ThresholdKind.FITTED:
            cut = roundest_between(low, high)
        else:
            cut = _roundest_beside(_on_users_scale(threshold, higher), low, high)
        if cut is not None:
            found[name] = _on_users_scale(cut, higher)
    return found


def _roundest_beside(score: float, low: float, high: float) -> float | None:
    """Near the score and in the gap from `low` to `high`, on the side that has more room."""
    reach = _NEAR * abs(score)
    if score - low > high - score:
        return roundest_between(max(low, score - reach), score)
    return roundest_between(score, min(high, score + reach))


def _on_users_scale(number: float, higher: str) -> float:
    """From raypad's scale, or back to it. Subtracting from 0.0 never gives -0.0."""
    return number if higher == "attack" else 0.0 - number
