"""The task that finds the points of a curve around some crossings, within one range of the merged scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from raypad._metrics.curve import Counts, Crossings, Curve, Floats, union
from raypad._reduction.runs import SortedRun, count_to, merge_runs
from raypad._reduction.slices import View

# A bisection costs as much for each run as listing every point costs for this many scores.
LISTED_SCORES_PER_RUN = 10_000

_MAGNITUDE_BITS = np.int64(2**63 - 1)


@dataclass(frozen=True, kw_only=True)
class RangeQuery:
    """The crossings of one view that lie in one range, with what the task must know of the other ranges."""

    view: View
    crossings: Sequence[Crossings]
    attacks: int  # in all ranges
    bona_fide: int
    attacks_before: int  # in the ranges below this one
    bona_fide_before: int
    score_before: float  # the view's nearest score outside this range, or an infinity
    score_after: float


def answer_queries(runs_by_cell: Sequence[SortedRun], queries: Sequence[RangeQuery]) -> list[Curve]:
    """For each query, the points on both sides of its crossings."""
    curves = []
    for query in queries:
        attacks = [runs_by_cell[cell] for cell in query.view.attacks if len(runs_by_cell[cell])]
        bona_fide = [runs_by_cell[cell] for cell in query.view.bona_fide if len(runs_by_cell[cell])]
        runs = attacks + bona_fide
        if sum(map(len, runs)) <= LISTED_SCORES_PER_RUN * len(runs):
            curves.append(_points_by_listing(attacks, bona_fide, query))
        else:
            curves.append(_points_by_bisection(attacks, bona_fide, query))
    return curves


def _points_by_listing(attacks: Sequence[SortedRun], bona_fide: Sequence[SortedRun], query: RangeQuery) -> Curve:
    """For short runs: list every point that the range holds, and pick from those."""
    if len(attacks) > 1:
        attacks = [merge_runs(attacks)]
    if len(bona_fide) > 1:
        bona_fide = [merge_runs(bona_fide)]
    scores = np.unique(np.concatenate([run.scores for run in (*attacks, *bona_fide)]))
    last_accepted = np.concatenate([[query.score_before], scores])
    every_point = Curve(
        attacks=query.attacks,
        bona_fide=query.bona_fide,
        attacks_accepted=query.attacks_before + count_to(attacks, last_accepted, inclusive=True),
        bona_fide_accepted=query.bona_fide_before + count_to(bona_fide, last_accepted, inclusive=True),
        last_accepted=last_accepted,
        first_rejected=np.concatenate([scores, [query.score_after]]),
    )

    chosen: set[int] = set()
    for per_attack, per_bona_fide, goals in query.crossings:
        weighted = per_attack * every_point.attacks_accepted + per_bona_fide * every_point.bona_fide_accepted
        for first_past in weighted.searchsorted(goals).tolist():
            chosen.update((first_past - 1, first_past))
    return every_point.take(np.array(sorted(chosen)))


def _points_by_bisection(attacks: Sequence[SortedRun], bona_fide: Sequence[SortedRun], query: RangeQuery) -> Curve:
    """For long runs, which this way need no merging."""
    scores = np.unique(_crossing_scores(attacks, bona_fide, query))
    lower_scores, higher_scores = _neighbours([*attacks, *bona_fide], scores, query)

    def points_at(last_accepted: Floats, first_rejected: Floats) -> Curve:
        return Curve(
            attacks=query.attacks,
            bona_fide=query.bona_fide,
            attacks_accepted=query.attacks_before + count_to(attacks, last_accepted, inclusive=True),
            bona_fide_accepted=query.bona_fide_before + count_to(bona_fide, last_accepted, inclusive=True),
            last_accepted=last_accepted,
            first_rejected=first_rejected,
        )

    return union([points_at(lower_scores, scores), points_at(scores, higher_scores)])


def _crossing_scores(attacks: Sequence[SortedRun], bona_fide: Sequence[SortedRun], query: RangeQuery) -> Floats:
    """The score of each crossing, by bisecting the floats themselves, which takes at most 64 steps."""
    goal_counts = [len(crossings.goals) for crossings in query.crossings]
    per_attack = np.repeat([crossings.per_attack for crossings in query.crossings], goal_counts)
    per_bona_fide = np.repeat([crossings.per_bona_fide for crossings in query.crossings], goal_counts)
    goals = np.concatenate([crossings.goals for crossings in query.crossings])
    goals -= per_attack * query.attacks_before + per_bona_fide * query.bona_fide_before

    runs = [*attacks, *bona_fide]
    extremes = np.array([min(run.scores[0] for run in runs), max(run.scores[-1] for run in runs)])
    lowest, highest = _flip_negatives(extremes.view(np.int64)).tolist()
    low = np.full(len(goals), lowest)
    high = np.full(len(goals), highest)
    for _ in range((highest - lowest).bit_length()):
        # The mean of the two, without overflow.
        middle = (low & high) + ((low ^ high) >> 1)
        scores = _flip_negatives(middle).view(np.float64)
        weighted = per_attack * count_to(attacks, scores, inclusive=True)
        weighted += per_bona_fide * count_to(bona_fide, scores, inclusive=True)
        is_reached = weighted >= goals
        low = np.where(is_reached, low, middle + 1)
        high = np.where(is_reached, middle, high)
    # Adding 0.0 turns -0.0 into 0.0.
    return _flip_negatives(high).view(np.float64) + 0.0


def _flip_negatives(bits: Counts) -> Counts:
    """Between a float's bits and an integer of the same order, in either direction."""
    return bits ^ ((bits >> 63) & _MAGNITUDE_BITS)


def _neighbours(runs: Sequence[SortedRun], scores: Floats, query: RangeQuery) -> tuple[Floats, Floats]:
    """The nearest other score below each of `scores`, and the nearest above."""
    lower = np.full(len(scores), query.score_before)
    higher = np.full(len(scores), query.score_after)
    for run in runs:
        below = run.scores.searchsorted(scores) - 1
        above = run.scores.searchsorted(scores, "right")
        np.maximum(lower, run.scores[below], out=lower, where=below >= 0)
        np.minimum(higher, run.scores.take(above, mode="clip"), out=higher, where=above < len(run))
    return lower, higher
