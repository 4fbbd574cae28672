"""The task that finds the points of a curve around some crossings, within one range of the merged scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from raypad._metrics.curve import Counts, Crossings, Curve, Floats, union
from raypad._reduction.runs import SortedRun, count_to, merge_runs
from raypad._reduction.slices import View

# A bisection costs as much for each run as listing every point costs for this many scores.
LISTED_SCORES_PER_RUN = 10_000
_MOST_RUNS_COUNTED_APART = 6

_MAGNITUDE_BITS = np.int64(2**63 - 1)

# From the points around some crossings to the crossings that are wanted next.
FollowUp = Callable[[Curve], Sequence[Crossings]]


@dataclass(frozen=True, kw_only=True)
class RangeQuery:
    """The crossings of one view that lie in one range, with what the task must know of the other ranges."""

    view: View
    crossings: Sequence[Crossings]
    follow_up: FollowUp | None  # only where this range is the only one
    attacks: int  # in all ranges
    bona_fide: int
    attacks_before: int  # in the ranges below this one
    bona_fide_before: int
    score_before: float  # the view's nearest score outside this range, or an infinity
    score_after: float


def answer_queries(runs_by_cell: Sequence[SortedRun], queries: Sequence[RangeQuery]) -> list[Curve]:
    """For each query, the points on both sides of its crossings, or of those that follow up on them."""
    curves = []
    for query in queries:
        attacks = [runs_by_cell[cell] for cell in query.view.attacks if len(runs_by_cell[cell])]
        bona_fide = [runs_by_cell[cell] for cell in query.view.bona_fide if len(runs_by_cell[cell])]
        runs = attacks + bona_fide
        points_around: Callable[[Sequence[Crossings]], Curve]
        if sum(map(len, runs)) <= LISTED_SCORES_PER_RUN * len(runs):
            points_around = partial(_pick_points, _every_point(attacks, bona_fide, query))
        else:
            points_around = partial(_bisect_points, attacks, bona_fide, query)

        curve = points_around(query.crossings)
        if query.follow_up:
            curve = points_around(query.follow_up(curve))
        curves.append(curve)
    return curves


def _points_between(
    last_accepted: Floats,
    first_rejected: Floats,
    attacks: Sequence[SortedRun],
    bona_fide: Sequence[SortedRun],
    query: RangeQuery,
) -> Curve:
    return Curve(
        attacks=query.attacks,
        bona_fide=query.bona_fide,
        attacks_accepted=query.attacks_before + count_to(attacks, last_accepted, inclusive=True),
        bona_fide_accepted=query.bona_fide_before + count_to(bona_fide, last_accepted, inclusive=True),
        last_accepted=last_accepted,
        first_rejected=first_rejected,
    )


def _every_point(attacks: Sequence[SortedRun], bona_fide: Sequence[SortedRun], query: RangeQuery) -> Curve:
    """For short runs: all the points that the range holds."""
    scores = np.unique(np.concatenate([run.scores for run in (*attacks, *bona_fide)]))
    scores = np.concatenate([[query.score_before], scores, [query.score_after]])
    if len(attacks) + len(bona_fide) > _MOST_RUNS_COUNTED_APART:
        attacks = [merge_runs(attacks)]
        bona_fide = [merge_runs(bona_fide)]
    return _points_between(scores[:-1], scores[1:], attacks, bona_fide, query)


def _pick_points(every_point: Curve, crossings: Sequence[Crossings]) -> Curve:
    chosen: set[int] = set()
    point_count = len(every_point)
    for per_attack, per_bona_fide, goals in crossings:
        weighted = per_attack * every_point.attacks_accepted + per_bona_fide * every_point.bona_fide_accepted
        for first_past in weighted.searchsorted(goals).tolist():
            if 0 < first_past < point_count:
                chosen.update((first_past - 1, first_past))
    return every_point.take(np.array(sorted(chosen)))


def _bisect_points(
    attacks: Sequence[SortedRun], bona_fide: Sequence[SortedRun], query: RangeQuery, crossings: Sequence[Crossings]
) -> Curve:
    """For long runs, which this way need no merging."""
    scores = np.unique(_crossing_scores(attacks, bona_fide, query, crossings))
    lower_scores, higher_scores = _neighbours([*attacks, *bona_fide], scores, query)
    points_before = _points_between(lower_scores, scores, attacks, bona_fide, query)
    points_after = _points_between(scores, higher_scores, attacks, bona_fide, query)
    return union([points_before, points_after])


def _crossing_scores(
    attacks: Sequence[SortedRun], bona_fide: Sequence[SortedRun], query: RangeQuery, crossings: Sequence[Crossings]
) -> Floats:
    """The score of each crossing, by bisecting the floats themselves, which takes at most 64 steps."""
    rows = []
    for attack_weight, bona_fide_weight, weighted_goals in crossings:
        reached_before = attack_weight * query.attacks_before + bona_fide_weight * query.bona_fide_before
        reached_at_last = attack_weight * query.attacks + bona_fide_weight * query.bona_fide
        for goal in weighted_goals:
            if 0 < goal <= reached_at_last:
                rows.append((attack_weight, bona_fide_weight, goal - reached_before))
    per_attack, per_bona_fide, goals = np.array(rows).T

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
