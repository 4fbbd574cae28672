"""What refusing samples of low `quality` costs in acquisitions, and gains in false non-matches."""

import numpy as np
import pyarrow as pa

from raypad._matching.comparisons import Cut, costs_of, is_genuine
from raypad._metrics.curve import Counts, Floats
from raypad._reduction.scores import Scores, Stored, table_of
from raypad._runtime.workers import Workers
from raypad.matching_results import QualityStep

_STEPS = 11


def _extremes(part: Stored | pa.Table) -> list[float]:
    table = table_of(part)
    known = (quality := table["quality"].to_numpy()[is_genuine(table)])[np.isfinite(quality)]
    return [known.min(), known.max()] if len(known) else []


def _count(part: Stored | pa.Table, floors: Floats, cut: Cut) -> Counts:
    """For each floor: attempts, those acquired, and false non-matches. A sample with no quality passes any."""
    table = table_of(part)
    genuine = is_genuine(table)
    costs, quality = costs_of(table, cut.higher)[genuine], table["quality"].to_numpy()[genuine]
    kept = [np.isfinite(costs) & ~(quality < floor) for floor in floors]
    return np.array([(len(costs), each.sum(), (each & ~cut.matches(costs)).sum()) for each in kept])


def trade_off(scores: Scores, cut: Cut, workers: Workers) -> list[QualityStep]:
    ends = [end for handle in [workers.submit(_extremes, part) for part in scores.parts] for end in workers.get(handle)]
    if not ends:
        return []
    floors = np.unique(
        [min(ends), *(float(f"{each:.6g}") for each in np.linspace(min(ends), max(ends), _STEPS)[1:-1]), max(ends)]
    )
    counts = np.sum(
        [workers.get(each) for each in [workers.submit(_count, part, floors, cut) for part in scores.parts]], axis=0
    )
    return [
        QualityStep(quality=floor, fta=(attempts - acquired) / attempts, fnmr=missed / acquired if acquired else None)
        for floor, (attempts, acquired, missed) in zip(floors.tolist(), counts.tolist(), strict=True)
    ]
