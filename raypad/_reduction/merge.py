"""The merge and locate stages. The driver holds counts per range and cell, and never a run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from raypad._metrics.curve import Counts, Crossing, Curve, Floats, union
from raypad._reduction import runs
from raypad._reduction.rows import Cell
from raypad._reduction.runs import SortedRun
from raypad._runtime.workers import Handle, Workers

RANGE_SCORES = 4_000_000
# With more, a part's share of a range falls under 100 KB, and Ray passes objects that small through the driver.
_MOST_RANGES = 128


class View(NamedTuple):
    """The cells, by number, that make the two classes of one curve."""

    bona_fide: tuple[int, ...]
    attacks: tuple[int, ...]


def choose_splitters(samples: Floats, distinct: int) -> Floats:
    count = min(_MOST_RANGES, -(-distinct // RANGE_SCORES))
    return np.unique(np.sort(samples)[np.arange(1, count) * len(samples) // count])


def _cut(part: Mapping[Cell, SortedRun], splitters: Floats) -> list[dict[Cell, SortedRun]]:
    pieces = {cell: run.split(splitters) for cell, run in part.items()}
    return [{cell: cut[at] for cell, cut in pieces.items() if len(cut[at])} for at in range(len(splitters) + 1)]


class _Summary(NamedTuple):
    """Of one range: images and extreme scores per cell, and `half_wins` per view."""

    counts: list[int]
    lowest: list[float]
    highest: list[float]
    half_wins: list[int]


def _merge_range(
    cells: Sequence[Cell], views: Sequence[View], *pieces: Mapping[Cell, SortedRun]
) -> tuple[list[SortedRun], _Summary]:
    merged = [runs.merge_runs([piece[cell] for piece in pieces if cell in piece]) for cell in cells]
    wins, genuine, genuine_cells = [], None, None
    for view in views:
        if genuine is None or view.bona_fide != genuine_cells:
            genuine, genuine_cells = runs.merge_runs([merged[cell] for cell in view.bona_fide]), view.bona_fide
        wins.append(sum(runs.half_wins(merged[cell], genuine) for cell in view.attacks))
    return merged, _Summary(
        [int(run.counts.sum(dtype=np.int64)) for run in merged],
        [run.scores[0] if len(run) else np.inf for run in merged],
        [run.scores[-1] if len(run) else -np.inf for run in merged],
        wins,
    )


@dataclass(frozen=True)
class _Query:
    """Crossings that lie in one range, with what the task must know of the other ranges."""

    view: View
    crossings: Counts
    totals: tuple[int, int]
    earlier: tuple[int, int]
    score_before: float
    score_after: float


def _locate(merged: Sequence[SortedRun], queries: Sequence[_Query]) -> list[Curve]:
    return [_points_around(merged, query) for query in queries]


def _points_around(merged: Sequence[SortedRun], query: _Query) -> Curve:
    genuine, attacks = ([merged[cell] for cell in cells if len(merged[cell])] for cells in query.view)
    crossings = query.crossings.copy()
    crossings[:, 2] -= crossings[:, :2] @ query.earlier
    scores = np.unique(runs.find_crossings(attacks, genuine, crossings))
    lower, higher = runs.neighbours([*attacks, *genuine], scores, query.score_before, query.score_after)

    def accepted(of: Sequence[SortedRun], earlier: int) -> Counts:
        return earlier + np.concatenate([runs.count_to(of, scores, inclusive=after) for after in (False, True)])

    return Curve(
        *query.totals,
        accepted(attacks, query.earlier[0]),
        accepted(genuine, query.earlier[1]),
        np.concatenate([lower, scores]),
        np.concatenate([scores, higher]),
    )


def _count_below(merged: Sequence[SortedRun], cuts: Floats) -> Counts:
    return np.array([runs.count_to([run], cuts, inclusive=False) for run in merged]).T


class Merged:
    """All scores in order, held by the workers as ranges. Equal scores share a range."""

    def __init__(
        self, parts: list[Handle], cells: Sequence[Cell], splitters: Floats, views: Sequence[View], workers: Workers
    ) -> None:
        """Empties `parts`, so that each is freed once it is cut. `views` are those whose AUC will be asked."""
        self._workers, self._splitters = workers, splitters
        cut = [workers.scatter(len(splitters) + 1, _cut, parts.pop(), splitters) for _ in range(len(parts))]
        shared = workers.put(cells), workers.put(views)
        merged = [workers.scatter(2, _merge_range, *shared, *pieces) for pieces in zip(*cut, strict=True)]
        del cut
        self._ranges = [handle for handle, _ in merged]
        summaries: list[_Summary] = [workers.get(summary) for _, summary in merged]
        self._lowest = np.array([summary.lowest for summary in summaries])
        self._highest = np.array([summary.highest for summary in summaries])
        # Row r counts the ranges before r; the last row counts all.
        self._earlier = np.cumsum([[0] * len(cells), *(summary.counts for summary in summaries)], axis=0)
        self._half_wins = {view: sum(each.half_wins[at] for each in summaries) for at, view in enumerate(views)}

    def _running(self, view: View) -> tuple[Counts, Counts]:
        return self._earlier[:, view.attacks].sum(1), self._earlier[:, view.bona_fide].sum(1)

    def totals(self, view: View) -> tuple[int, int]:
        """The numbers of attacks and of bona fide."""
        attacks, bona_fide = self._running(view)
        return int(attacks[-1]), int(bona_fide[-1])

    def auc(self, views: Sequence[View]) -> Fraction:
        """Of the attacks of `views` together, against the bona fide that they share."""
        half_wins = pairs = 0
        for view in views:
            attacks, bona_fide = self._running(view)
            half_wins += self._half_wins[view] + 2 * int(np.diff(attacks) @ bona_fide[:-1])
            pairs += int(attacks[-1]) * int(bona_fide[-1])
        return Fraction(half_wins, 2 * pairs)

    def locate(self, asked: Mapping[View, Sequence[Crossing]]) -> dict[View, Curve]:
        """The points on both sides of each crossing. A range answers all its queries in one task."""
        queries: defaultdict[int, list[_Query]] = defaultdict(list)
        for view, listed in asked.items():
            crossings, (attacks, bona_fide) = np.array(listed), self._running(view)
            reached = crossings[:, :2] @ np.stack([attacks, bona_fide]) >= crossings[:, 2:]
            # A goal of zero, or one that is never met, comes out as -1.
            holder = reached.argmax(1) - 1
            cells = view.attacks + view.bona_fide
            for at in np.unique(holder[holder >= 0]).tolist():
                before = self._highest[:at, cells].max(initial=-np.inf)
                after = self._lowest[at + 1 :, cells].min(initial=np.inf)
                earlier = int(attacks[at]), int(bona_fide[at])
                queries[at].append(_Query(view, crossings[holder == at], self.totals(view), earlier, before, after))
        answers = {at: self._workers.submit(_locate, self._ranges[at], each) for at, each in queries.items()}
        found = defaultdict(list)
        for at, answer in answers.items():
            for query, points in zip(queries[at], self._workers.get(answer), strict=True):
                found[query.view].append(points)
        return {view: union(points) for view, points in found.items()}

    def below(self, cuts: Floats) -> Counts:
        """How many scores of each cell lie under each cut: a row per cut."""
        holder = self._splitters.searchsorted(cuts, "right")
        answers = {
            at: self._workers.submit(_count_below, self._ranges[at], cuts[holder == at]) for at in set(holder.tolist())
        }
        counts = self._earlier[holder]
        for at, answer in answers.items():
            counts[holder == at] += self._workers.get(answer)
        return counts
