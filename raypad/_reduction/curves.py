"""The locate stage: the few points of each view's curve that its rates need, and the rates read off them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from raypad._metrics.curve import Crossings, Curve, Floats, operating_crossings, plateau_crossings, plot_crossings
from raypad._metrics.rates import OperatingPoint, Questions
from raypad._metrics.thresholds import threshold_at
from raypad._reduction.locate import FollowUp
from raypad._reduction.merge import Merged
from raypad._reduction.slices import View
from raypad._reduction.tasks import with_progress

_VIEWS_AT_ONCE = 2000
LONG_FROM_VIEWS = 6000


@dataclass(frozen=True)
class LocatedCurve:
    """Some points of a view's curve, and the operating points among them, by the name of their rate."""

    curve: Curve
    answers: Mapping[str, OperatingPoint]

    def thresholds(self, higher: str) -> dict[str, float]:
        """Of each operating point, on the user's scale."""
        return {name: threshold_at(self.curve, answer.point, higher) for name, answer in self.answers.items()}

    def scores_near_answers(self) -> Floats:
        """The thresholds, on raypad's scale, of each operating point and of the next point that was located."""
        pairs = [self.curve.first_rejected[answer.point : answer.point + 2] for answer in self.answers.values()]
        return np.concatenate(pairs)


def bin_edges(overall: LocatedCurve, curves: Collection[LocatedCurve]) -> Floats:
    """For the bootstrap of large inputs: along the whole overall curve, and at every operating point of `curves`."""
    near_answers = [located.scores_near_answers() for located in curves]
    return np.concatenate([overall.curve.first_rejected, *near_answers])


def locate_curves(
    merged: Merged, views: Sequence[View], questions: Questions, plotted: Collection[View]
) -> dict[View, LocatedCurve]:
    """The curves of `plotted` views also get enough points for a figure."""
    curves = _locate_in_batches(merged, views, questions, plotted)
    is_long = len(views) >= LONG_FROM_VIEWS
    located = {}
    for view, curve in with_progress(curves, "Finding operating points", len(views), "curves", is_long=is_long):
        located[view] = LocatedCurve(curve, questions.answer(curve))
    return located


def _locate_in_batches(
    merged: Merged, views: Sequence[View], questions: Questions, plotted: Collection[View]
) -> Iterator[tuple[View, Curve]]:
    """First the operating points, and then the flat stretches that they lie on, where ties are settled."""
    for start in range(0, len(views), _VIEWS_AT_ONCE):
        crossings = {}
        follow_ups: dict[View, FollowUp] = {}
        for view in views[start : start + _VIEWS_AT_ONCE]:
            attacks, bona_fide = merged.totals(view)
            crossings[view] = operating_crossings(attacks, bona_fide, questions.aps, questions.bpcers)
            follow_ups[view] = _plateau_and_plot_crossings if view in plotted else plateau_crossings
        yield from merged.locate(crossings, follow_ups).items()


def _plateau_and_plot_crossings(curve: Curve) -> list[Crossings]:
    return plateau_crossings(curve) + plot_crossings(curve.attacks, curve.bona_fide)
