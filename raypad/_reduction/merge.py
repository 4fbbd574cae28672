"""The merge: the parts' runs are cut at the same scores into ranges, and a task merges each range.

The driver holds counts for each range and cell, and never a run. Those tell it which range to ask about a point.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import groupby
from typing import NamedTuple

import numpy as np

from raypad._metrics.curve import Counts, Crossings, Curve, Floats, union
from raypad._reduction.locate import FollowUp, RangeQuery, answer_queries
from raypad._reduction.rows import Cell
from raypad._reduction.runs import SortedRun, count_to, half_wins, merge_runs
from raypad._reduction.slices import View
from raypad._reduction.tasks import with_progress
from raypad._runtime.workers import Handle, Workers, scatter_each

RANGE_SCORES = 4_000_000
# With more, a part's share of a range falls under 100 KB, and Ray passes objects that small through the driver.
_MOST_RANGES = 128
_SAMPLES_PER_RANGE = 1024
_LONG_FROM_RANGES = 8


def sample_stride() -> int:
    """One distinct score in this many makes a sample that is large enough for `choose_splitters`."""
    return max(1, RANGE_SCORES // _SAMPLES_PER_RANGE)


def choose_splitters(sample: Floats, distinct: int) -> Floats:
    """The scores that cut `distinct` ones, of which `sample` is an even sample, into ranges of about equal size."""
    range_count = min(_MOST_RANGES, (distinct + RANGE_SCORES - 1) // RANGE_SCORES)
    positions = np.arange(1, range_count) * len(sample) // range_count
    return np.unique(np.sort(sample)[positions])


def _cut_part(runs: Mapping[Cell, SortedRun], splitters: Floats) -> list[dict[Cell, SortedRun]]:
    """A part's runs within each range."""
    ranges: list[dict[Cell, SortedRun]] = [{} for _ in range(len(splitters) + 1)]
    for cell, run in runs.items():
        for runs_in_range, piece in zip(ranges, run.split(splitters), strict=True):
            if len(piece):
                runs_in_range[cell] = piece
    return ranges


class _RangeSummary(NamedTuple):
    """Of one range: the images and the extreme scores of each cell, and `runs.half_wins` of each view."""

    counts: list[int]
    lowest: list[float]
    highest: list[float]
    half_wins: list[int]


def _merge_range(
    cells: Sequence[Cell], views: Sequence[View], *parts: Mapping[Cell, SortedRun]
) -> tuple[list[SortedRun], _RangeSummary]:
    runs = [merge_runs([part[cell] for part in parts if cell in part]) for cell in cells]
    wins = []
    # The views of one slice follow each other, and share their bona fide.
    for bona_fide_cells, sharing_views in groupby(views, lambda view: view.bona_fide):
        bona_fide = merge_runs([runs[cell] for cell in bona_fide_cells])
        wins_by_cell: dict[int, int] = {}  # A cell is in the pooled view, and in that of its species.
        for view in sharing_views:
            for cell in view.attacks:
                if cell not in wins_by_cell:
                    wins_by_cell[cell] = half_wins(runs[cell], bona_fide)
            wins.append(sum(wins_by_cell[cell] for cell in view.attacks))
    summary = _RangeSummary(
        counts=[int(run.counts.sum(dtype=np.int64)) for run in runs],
        lowest=[run.scores[0] if len(run) else np.inf for run in runs],
        highest=[run.scores[-1] if len(run) else -np.inf for run in runs],
        half_wins=wins,
    )
    return runs, summary


def _count_below(runs: Sequence[SortedRun], cuts: Floats) -> Counts:
    """A row for each cut, and a column for each cell."""
    return np.array([count_to([run], cuts, inclusive=False) for run in runs]).T


def _nearest_scores(runs: Sequence[SortedRun], cuts: Floats) -> tuple[Floats, Floats]:
    """The highest score under each cut, and the lowest that is not under it. An infinity stands for none."""
    under = np.full(len(cuts), -np.inf)
    over = np.full(len(cuts), np.inf)
    for run in runs:
        if len(run):
            positions = run.scores.searchsorted(cuts)
            np.maximum(under, run.scores[positions - 1], out=under, where=positions > 0)
            np.minimum(over, run.scores.take(positions, mode="clip"), out=over, where=positions < len(run))
    return under, over


class Merged:
    """All scores in order, held by the workers as ranges. Equal scores share a range."""

    def __init__(
        self, parts: list[Handle], *, cells: Sequence[Cell], splitters: Floats, views: Sequence[View], workers: Workers
    ) -> None:
        """Empties `parts`, so that each is freed once it is cut. `views` are those whose AUC will be asked."""
        self._workers = workers
        self._splitters = splitters
        self._ranges: list[Handle] = []
        summaries: list[_RangeSummary] = []
        range_count = len(splitters) + 1
        merges = self._start_merges(parts, cells, views)
        is_long = range_count >= _LONG_FROM_RANGES
        for runs, summary in with_progress(merges, "Sorting scores", range_count, "ranges", is_long=is_long):
            self._ranges.append(runs)
            summaries.append(workers.get(summary))

        # These have a row for each range, and a column for each cell.
        self._lowest = np.array([summary.lowest for summary in summaries])
        self._highest = np.array([summary.highest for summary in summaries])
        counts = [summary.counts for summary in summaries]
        # Row r counts the images in the ranges before r, and one more row counts them all.
        self._counts_before = np.cumsum([[0] * len(cells), *counts], axis=0)
        self._running_counts: dict[tuple[int, ...], list[int]] = {}
        wins_within_ranges = zip(*(summary.half_wins for summary in summaries), strict=True)
        self._half_wins = dict(zip(views, map(sum, wins_within_ranges), strict=True))

    def _start_merges(
        self, parts: list[Handle], cells: Sequence[Cell], views: Sequence[View]
    ) -> Iterator[list[Handle]]:
        cut_parts = []
        while parts:
            cut_parts.append(self._workers.scatter(len(self._splitters) + 1, _cut_part, parts.pop(), self._splitters))
        shared = [self._workers.put(cells), self._workers.put(views)]
        calls = [[*shared, *pieces] for pieces in zip(*cut_parts, strict=True)]
        return scatter_each(self._workers, 2, _merge_range, calls)

    def _running(self, cells: tuple[int, ...]) -> list[int]:
        """How many images of these cells come before each range, and then all of them."""
        if cells not in self._running_counts:
            self._running_counts[cells] = self._counts_before[:, cells].sum(axis=1).tolist()
        return self._running_counts[cells]

    def totals(self, view: View) -> tuple[int, int]:
        """The numbers of attacks and of bona fide."""
        return self._running(view.attacks)[-1], self._running(view.bona_fide)[-1]

    def auc(self, views: Sequence[View]) -> Fraction:
        """Of the attacks of `views` together, against the bona fide that they share."""
        total_half_wins = 0
        pairs = 0
        for view in views:
            attacks = self._running(view.attacks)
            bona_fide = self._running(view.bona_fide)
            pairs += attacks[-1] * bona_fide[-1]
            total_half_wins += self._half_wins[view]
            # An attack also beats all bona fide of the ranges below its own.
            for index in range(len(self._ranges)):
                total_half_wins += 2 * (attacks[index + 1] - attacks[index]) * bona_fide[index]
        return Fraction(total_half_wins, 2 * pairs)

    def locate(
        self, crossings: Mapping[View, Sequence[Crossings]], follow_ups: Mapping[View, FollowUp]
    ) -> dict[View, Curve]:
        """Two rounds: the points around each view's crossings, then those around what its follow-up makes of them."""
        if len(self._ranges) == 1:
            # One task has all that both rounds need.
            queries = [self._query(view, 0, crossings[view], follow_ups[view]) for view in crossings]
            return self._answer({0: queries})
        curves = self._answer(self._queries_by_range(crossings))
        next_crossings = {view: follow_ups[view](curve) for view, curve in curves.items()}
        return self._answer(self._queries_by_range(next_crossings))

    def _queries_by_range(self, crossings: Mapping[View, Sequence[Crossings]]) -> dict[int, list[RangeQuery]]:
        queries = defaultdict(list)
        for view, view_crossings in crossings.items():
            for index, held in self._crossings_by_range(view, view_crossings).items():
                queries[index].append(self._query(view, index, held, follow_up=None))
        return queries

    def _answer(self, queries: Mapping[int, Sequence[RangeQuery]]) -> dict[View, Curve]:
        """A range answers all its queries in one task."""
        answers = {
            index: self._workers.submit(answer_queries, self._ranges[index], queries[index]) for index in queries
        }

        pieces = defaultdict(list)
        for index, answer in answers.items():
            for query, points in zip(queries[index], self._workers.get(answer), strict=True):
                pieces[query.view].append(points)
        return {view: curves[0] if len(curves) == 1 else union(curves) for view, curves in pieces.items()}

    def _crossings_by_range(self, view: View, crossings: Sequence[Crossings]) -> dict[int, list[Crossings]]:
        """Goals of zero, and those that are never reached, lie in no range."""
        running = list(zip(self._running(view.attacks), self._running(view.bona_fide), strict=True))
        by_range = defaultdict(list)
        for per_attack, per_bona_fide, goals in crossings:
            weighted = [per_attack * attacks + per_bona_fide * bona_fide for attacks, bona_fide in running]
            goals_by_range = defaultdict(list)
            for goal in goals:
                if 0 < goal <= weighted[-1]:
                    goals_by_range[bisect_left(weighted, goal) - 1].append(goal)
            for index, held_goals in goals_by_range.items():
                by_range[index].append(Crossings(per_attack, per_bona_fide, held_goals))
        return by_range

    def _query(self, view: View, index: int, crossings: Sequence[Crossings], follow_up: FollowUp | None) -> RangeQuery:
        cells = view.attacks + view.bona_fide
        attacks = self._running(view.attacks)
        bona_fide = self._running(view.bona_fide)
        is_first = index == 0
        is_last = index == len(self._ranges) - 1
        return RangeQuery(
            view=view,
            crossings=crossings,
            follow_up=follow_up,
            attacks=attacks[-1],
            bona_fide=bona_fide[-1],
            attacks_before=attacks[index],
            bona_fide_before=bona_fide[index],
            score_before=-np.inf if is_first else self._highest[:index, cells].max(),
            score_after=np.inf if is_last else self._lowest[index + 1 :, cells].min(),
        )

    def below(self, cuts: Floats) -> Counts:
        """How many images score under each cut: a row for each cut, and a column for each cell."""
        range_of_cut, answers = self._ask_about(cuts, _count_below)
        counts = self._counts_before[range_of_cut]
        for index, answer in answers.items():
            counts[range_of_cut == index] += self._workers.get(answer)
        return counts

    def gaps(self, cuts: Floats) -> list[tuple[float, float]]:
        """For each cut, the highest score under it and the lowest that is not. An infinity stands for none."""
        range_of_cut, answers = self._ask_about(cuts, _nearest_scores)
        gaps = np.empty((len(cuts), 2))
        for index, answer in answers.items():
            under, over = self._workers.get(answer)
            gaps[range_of_cut == index, 0] = np.maximum(under, self._highest[:index].max(initial=-np.inf))
            gaps[range_of_cut == index, 1] = np.minimum(over, self._lowest[index + 1 :].min(initial=np.inf))
        return [(under, over) for under, over in gaps.tolist()]

    def _ask_about(
        self, cuts: Floats, question: Callable[[Sequence[SortedRun], Floats], object]
    ) -> tuple[Counts, dict[int, Handle]]:
        """The range that holds each cut, and what each such range answers about its own."""
        range_of_cut = self._splitters.searchsorted(cuts, "right")
        answers = {}
        for index in set(range_of_cut.tolist()):
            answers[index] = self._workers.submit(question, self._ranges[index], cuts[range_of_cut == index])
        return range_of_cut, answers
