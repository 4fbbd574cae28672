"""Searches: all the comparisons of one `probe`."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from raypad._matching.comparisons import Cut, costs_of, is_genuine
from raypad._matching.grouping import key_of, starts_of
from raypad._reduction.scores import Scores
from raypad._runtime.options import Higher
from raypad._runtime.workers import Workers
from raypad.matching_results import Identification, OpenSet

_CMC_RANKS = 50


def _count(
    table: pa.Table, higher: Higher, cuts: Mapping[str, Cut], ranks: Sequence[int]
) -> Counter[tuple[object, ...]]:
    if not len(table):
        return Counter()
    search, person, costs = (
        key_of(table, "probe_subject", "probe"),
        key_of(table, "reference_subject"),
        costs_of(table, higher),
    )
    # A person with several references is one candidate, at their best score.
    order = np.lexsort([person, search])
    firsts = np.union1d(starts_of(search[order]), starts_of(person[order]))
    costs, genuine, search = (
        np.minimum.reduceat(costs[order], firsts),
        is_genuine(table)[order][firsts],
        search[order][firsts],
    )

    starts = starts_of(search)
    sizes, mated = np.diff(starts, append=len(search)), np.logical_or.reduceat(genuine, starts)
    mate, best = np.minimum.reduceat(np.where(genuine, costs, np.inf), starts), np.minimum.reduceat(costs, starts)
    rank = np.where(np.isfinite(mate), np.add.reduceat(costs <= mate.repeat(sizes), starts), np.inf)
    counts: dict[tuple[object, ...], int] = {
        ("mated",): mated.sum(),
        ("non_mated",): (~mated).sum(),
        ("searches",): (sizes > 1).sum(),
    }
    counts |= {("within", r): (rank <= r).sum() for r in range(1, _CMC_RANKS + 1)}
    counts |= {("gallery", int(sizes.max())): 1}
    for name, cut in cuts.items():
        counts["alarms", name] = (~mated & cut.matches(best)).sum()
        counts |= {("found", name, r): ((rank <= r) & cut.matches(mate)).sum() for r in ranks}
    return Counter({key: int(count) for key, count in counts.items()})


def identify(scores: Scores, cuts: Mapping[str, Cut], ranks: Sequence[int], workers: Workers) -> Identification | None:
    """`scores` are gathered by person. None if no probe was compared with more than one person."""
    handles = [workers.submit(_count, part, scores.higher, cuts, ranks) for part in scores.parts]
    counts = sum(map(workers.get, handles), Counter[tuple[object, ...]]())
    if not counts["searches",]:
        return None
    mated, others = counts["mated",], counts["non_mated",]
    gallery = max(int(str(key[1])) for key in counts if key[0] == "gallery")
    return Identification(
        mated=mated,
        non_mated=others,
        cmc=[counts["within", r] / mated for r in range(1, min(gallery, _CMC_RANKS) + 1) if mated],
        at={
            name: OpenSet(
                fpir=counts["alarms", name] / others if others else None,
                fnir={r: (mated - counts["found", name, r]) / mated for r in ranks if mated},
            )
            for name in cuts
        },
    )
