"""Refusing samples of low `quality`: more attempts fail to be acquired, and fewer of the rest fail to match."""

import numpy as np

from raypad._matching.comparisons import distances_of, is_genuine
from raypad._matching.thresholds import MatchThreshold
from raypad._metrics.curve import Counts, Floats
from raypad._reduction.scores import Part, Scores, table_of
from raypad._runtime.workers import Workers
from raypad.matching_results import QualityStep

_FLOOR_COUNT = 11


def quality_trade_off(scores: Scores, threshold: MatchThreshold, workers: Workers) -> list[QualityStep]:
    """The rates of genuine attempts at each of several floors, below which a sample is refused."""
    floors = _even_floors(scores, workers)
    if not len(floors):
        return []
    handles = [workers.submit(_count_attempts, part, floors, threshold) for part in scores.parts]
    counts = np.sum([workers.get(handle) for handle in handles], axis=0)

    steps = []
    for floor, (attempts, acquired, false_non_matches) in zip(floors.tolist(), counts.tolist(), strict=True):
        fta = (attempts - acquired) / attempts
        fnmr = false_non_matches / acquired if acquired else None
        steps.append(QualityStep(quality=floor, fta=fta, fnmr=fnmr))
    return steps


def _even_floors(scores: Scores, workers: Workers) -> Floats:
    """From the lowest quality of a genuine attempt to the highest. There are none if no such attempt has a quality."""
    handles = [workers.submit(_quality_extremes, part) for part in scores.parts]
    extremes = []
    for handle in handles:
        extremes += workers.get(handle)
    if not extremes:
        return np.empty(0)
    lowest = min(extremes)
    highest = max(extremes)
    # Rounded, so that a quality of 0.3 passes the floor that would otherwise be 0.30000000000000004.
    inner_floors = [float(f"{floor:.6g}") for floor in np.linspace(lowest, highest, _FLOOR_COUNT)[1:-1]]
    return np.unique([lowest, *inner_floors, highest])


def _quality_extremes(part: Part) -> list[float]:
    table = table_of(part)
    quality = table["quality"].to_numpy()[is_genuine(table)]
    quality = quality[np.isfinite(quality)]
    return [quality.min(), quality.max()] if len(quality) else []


def _count_attempts(part: Part, floors: Floats, threshold: MatchThreshold) -> Counts:
    """A row for each floor: the genuine attempts, those that are acquired, and the false non-matches among those."""
    table = table_of(part)
    genuine = is_genuine(table)
    distances = distances_of(table, threshold.higher)[genuine]
    quality = table["quality"].to_numpy()[genuine]
    has_score = np.isfinite(distances)
    is_non_match = ~threshold.accepts(distances)

    counts = []
    for floor in floors:
        is_refused = quality < floor  # A sample with no quality is NaN here, and passes every floor.
        is_acquired = has_score & ~is_refused
        counts.append((len(distances), np.sum(is_acquired), np.sum(is_acquired & is_non_match)))
    return np.array(counts)
