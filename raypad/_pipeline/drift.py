"""Drift: whether fast mode changes a verdict. Its scores are compared with reference mode's on a sample."""

from collections.abc import Iterable

import numpy as np

from raypad._pipeline.execution import ScoredPlan
from raypad._store.plan import Dataset
from raypad._store.score_tables import ScoreStore, ScoreTable
from raypad.results import Drift, Result


def with_drift(result: Result, dataset: Dataset, scored_plan: ScoredPlan) -> Result:
    """The result with its drift, unless its model was run in reference mode anyway."""
    reference_model = scored_plan.plan.reference_models.get(result.model)
    if reference_model is None:
        return result
    fast = scored_plan.of_model(result.model)
    reference = scored_plan.scored[reference_model.fingerprint]
    if reference.model_status.broken:
        notes = [*result.notes, "Its drift is unknown: reference mode did not start."]
        return result.model_copy(update={"notes": notes})

    score_store = scored_plan.plan.score_store
    fast_scores = []
    reference_scores = []
    for head in dataset.drift_sample:
        scores_of_whole_unit = _scores(score_store, fast.tables[head.whole.fingerprint])
        fast_scores.append(scores_of_whole_unit[: head.rows])
        reference_scores.append(_scores(score_store, reference.tables[head.fingerprint]))
    thresholds = [threshold.value for threshold in result.thresholds.values() if threshold.value is not None]
    drift = compare(np.concatenate(fast_scores), np.concatenate(reference_scores), thresholds)
    return result.model_copy(update={"drift": drift})


def _scores(score_store: ScoreStore, table: ScoreTable) -> np.ndarray:
    return np.array([outcome.score for outcome in score_store.read(table)], float)


def compare(fast: np.ndarray, reference: np.ndarray, thresholds: Iterable[float]) -> Drift:
    """The two modes' scores of the same images. A failure is NaN, and one in a single mode is a changed verdict."""
    images = len(fast)
    failed_in_one = np.isnan(fast) != np.isnan(reference)
    scored_in_both = ~np.isnan(fast) & ~np.isnan(reference)
    fast = fast[scored_in_both]
    reference = reference[scored_in_both]

    most_changed = max((_changed_verdicts(fast, reference, threshold) for threshold in thresholds), default=0)
    differences = np.abs(fast - reference)
    return Drift(
        images=images,
        changed=most_changed + int(failed_in_one.sum()),
        mean_difference=differences.sum() / max(1, len(differences)),
        largest_difference=differences.max(initial=0),
    )


def _changed_verdicts(fast: np.ndarray, reference: np.ndarray, threshold: float) -> int:
    """A threshold is some image's own score, which the least rounding would carry across it. So it is moved mid-gap."""
    below = fast[fast < threshold]
    above = fast[fast >= threshold]
    if len(below) and len(above):
        threshold = below.max() / 2 + above.min() / 2
    elif (above == threshold).any():
        return 0  # It is the lowest score, under which there is no gap.
    return int(((fast >= threshold) != (reference >= threshold)).sum())
