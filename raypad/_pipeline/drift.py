"""Whether fast mode moves a verdict: its scores against reference mode's, on a sample."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from raypad._store.plan import UnitHead
from raypad._store.score_tables import ScoreStore, ScoreTable
from raypad.results import Drift, Result

Tables = Mapping[str, ScoreTable]


def measure(store: ScoreStore, result: Result, sample: Sequence[UnitHead], fast: Tables, reference: Tables) -> Drift:
    ours = np.concatenate([_scores(store, fast[head.whole.fingerprint])[: head.rows] for head in sample])
    theirs = np.concatenate([_scores(store, reference[head.fingerprint]) for head in sample])
    return compare(ours, theirs, [each.value for each in result.thresholds.values() if each.value is not None])


def _scores(store: ScoreStore, table: ScoreTable) -> np.ndarray:
    outcomes = store.read(table)
    return np.array([outcome.score for outcome in outcomes], float)


def compare(fast: np.ndarray, reference: np.ndarray, thresholds: Iterable[float]) -> Drift:
    """A failure is NaN. An image that fails in one mode only counts as changed."""
    one_failed, both = np.isnan(fast) != np.isnan(reference), ~np.isnan(fast + reference)
    fast, reference, changed = fast[both], reference[both], 0
    for threshold in thresholds:
        # A threshold is some image's own score, which the least rounding would carry over. So it goes mid-gap.
        below, above = fast[fast < threshold], fast[fast >= threshold]
        if len(below) and len(above):
            threshold = below.max() / 2 + above.min() / 2
        if len(below) or not (fast == threshold).any():  # Under the lowest score there is no gap.
            changed = max(changed, int(((fast >= threshold) != (reference >= threshold)).sum()))
    differences = np.abs(fast - reference)
    return Drift(
        images=len(both),
        changed=changed + int(one_failed.sum()),
        mean_difference=differences.sum() / max(1, len(differences)),
        largest_difference=differences.max(initial=0),
    )
