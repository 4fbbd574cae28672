"""Identification: searching a gallery of people for the one whom a probe shows.

A search is all the comparisons of one `probe`. Its mate is the probe's own subject, and it is mated if that person is
in the gallery.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa

from raypad._matching.comparisons import distances_of, is_genuine
from raypad._matching.grouping import group_keys, group_sizes, group_starts
from raypad._matching.thresholds import MatchThreshold
from raypad._metrics.curve import Floats
from raypad._reduction.scores import Scores
from raypad._runtime.options import Higher
from raypad._runtime.workers import Workers
from raypad.matching_results import Identification, OpenSet

_CMC_RANKS = 50


@dataclass(frozen=True)
class _Searches:
    """A value for each search. The mate's distance and rank are infinite if it is absent or has no score."""

    gallery_size: np.ndarray
    is_mated: np.ndarray
    best_distance: Floats
    mate_distance: Floats
    mate_rank: Floats


@dataclass
class _SearchCounts:
    """Numbers of searches, which add up over parts."""

    mated: int = 0
    non_mated: int = 0
    largest_gallery: int = 0
    # By rank: the mate is within it.
    within_rank: Counter[int] = field(default_factory=Counter)
    # By threshold and rank: the mate is within the rank, and matches.
    identified: Counter[tuple[str, int]] = field(default_factory=Counter)
    # By threshold: there is no mate, and yet somebody matches.
    false_alarms: Counter[str] = field(default_factory=Counter)

    def add(self, other: Self) -> None:
        self.mated += other.mated
        self.non_mated += other.non_mated
        self.largest_gallery = max(self.largest_gallery, other.largest_gallery)
        self.within_rank += other.within_rank
        self.identified += other.identified
        self.false_alarms += other.false_alarms


def identify(
    scores: Scores, thresholds: Mapping[str, MatchThreshold], ranks: Sequence[int], workers: Workers
) -> Identification | None:
    """None if no probe was compared with more than one person. `scores` are partitioned by person."""
    handles = [workers.submit(_count_searches, part, scores.higher, thresholds, ranks) for part in scores.parts]
    counts = _SearchCounts()
    for handle in handles:
        counts.add(workers.get(handle))
    if counts.largest_gallery <= 1:
        return None

    cmc = []
    if counts.mated:
        last_rank = min(counts.largest_gallery, _CMC_RANKS)
        cmc = [counts.within_rank[rank] / counts.mated for rank in range(1, last_rank + 1)]
    return Identification(
        mated=counts.mated,
        non_mated=counts.non_mated,
        cmc=cmc,
        at={name: _open_set_errors(counts, name, ranks) for name in thresholds},
    )


def _open_set_errors(counts: _SearchCounts, threshold: str, ranks: Sequence[int]) -> OpenSet:
    fpir = counts.false_alarms[threshold] / counts.non_mated if counts.non_mated else None
    fnir = {}
    if counts.mated:
        for rank in ranks:
            missed = counts.mated - counts.identified[threshold, rank]
            fnir[rank] = missed / counts.mated
    return OpenSet(fpir=fpir, fnir=fnir)


def _count_searches(
    table: pa.Table, higher: Higher, thresholds: Mapping[str, MatchThreshold], ranks: Sequence[int]
) -> _SearchCounts:
    if not len(table):
        return _SearchCounts()
    searches = _searches_in(table, higher)
    counts = _SearchCounts(
        mated=int(np.sum(searches.is_mated)),
        non_mated=int(np.sum(~searches.is_mated)),
        largest_gallery=int(searches.gallery_size.max()),
    )
    for rank in range(1, _CMC_RANKS + 1):
        counts.within_rank[rank] = int(np.sum(searches.mate_rank <= rank))
    for name, threshold in thresholds.items():
        anyone_matches = threshold.accepts(searches.best_distance)
        mate_matches = threshold.accepts(searches.mate_distance)
        counts.false_alarms[name] = int(np.sum(anyone_matches & ~searches.is_mated))
        for rank in ranks:
            counts.identified[name, rank] = int(np.sum(mate_matches & (searches.mate_rank <= rank)))
    return counts


def _searches_in(table: pa.Table, higher: Higher) -> _Searches:
    search_keys = group_keys(table, "probe_subject", "probe")
    person_keys = group_keys(table, "reference_subject")
    order = np.lexsort([person_keys, search_keys])

    # From comparisons to candidates: a person with several references is one candidate, at their best score.
    candidate_starts = np.union1d(group_starts(search_keys[order]), group_starts(person_keys[order]))
    candidate_rows = order[candidate_starts]
    distances = np.minimum.reduceat(distances_of(table, higher)[order], candidate_starts)
    is_mate = is_genuine(table)[candidate_rows]

    # From candidates to searches. Everyone who ties with the mate ranks before it.
    search_starts = group_starts(search_keys[candidate_rows])
    gallery_size = group_sizes(search_starts, len(candidate_rows))
    mate_distance = np.minimum.reduceat(np.where(is_mate, distances, np.inf), search_starts)
    is_as_close_as_mate = distances <= mate_distance.repeat(gallery_size)
    mate_rank = np.add.reduceat(is_as_close_as_mate, search_starts)
    return _Searches(
        gallery_size=gallery_size,
        is_mated=np.logical_or.reduceat(is_mate, search_starts),
        best_distance=np.minimum.reduceat(distances, search_starts),
        mate_distance=mate_distance,
        mate_rank=np.where(np.isfinite(mate_distance), mate_rank, np.inf),
    )
