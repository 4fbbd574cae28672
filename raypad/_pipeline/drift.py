"""Drift: whether fast mode changes a verdict. Its scores are compared with reference mode's on a sample."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from raypad._pipeline.execution import ScoredPlan
from raypad._store.image_rows import POSITION, first_positions
from raypad._store.lookup import FOUND
from raypad._store.plan import Dataset
from raypad.results import Drift, Result


def with_drift(result: Result, dataset: Dataset, scored_plan: ScoredPlan) -> Result:
    """The result with its drift, unless its model was run in reference mode anyway."""
    reference_model = scored_plan.plan.reference_models.get(result.model)
    if reference_model is None:
        return result
    reference = scored_plan.scored[reference_model.fingerprint]
    if reference.model_status.broken:
        notes = [*result.notes, "Its drift is unknown: reference mode did not start."]
        return result.model_copy(update={"notes": notes})

    fast_scores, reference_scores = _sample(scored_plan, dataset, result.model)
    thresholds = [threshold.value for threshold in result.thresholds.values() if threshold.value is not None]
    return result.model_copy(update={"drift": compare(fast_scores, reference_scores, thresholds)})


def _sample(scored_plan: ScoredPlan, dataset: Dataset, model: str) -> tuple[np.ndarray, np.ndarray]:
    """Both modes' scores of the drawn images. Where reference mode has scored others instead, those stand in."""
    plan = scored_plan.plan
    starts = dict(zip((unit.id for unit in dataset.units), first_positions(dataset.units), strict=False))
    drawn = np.concatenate([starts[head.whole.id] + np.arange(head.rows) for head in dataset.drift_sample])

    fast = scored_plan.stored.complete(plan.models[model], dataset)
    reference = scored_plan.stored.with_outcomes(plan.reference_models[model], dataset)
    workers = scored_plan.workers
    handles = [workers.submit(_scored_in_both, *pair, drawn) for pair in zip(fast, reference, strict=True)]
    sample = _drawn_first(pa.concat_tables([workers.get(handle) for handle in handles]), drawn)
    return sample["fast"].to_numpy(), sample["reference"].to_numpy()


def _scored_in_both(fast: pa.Table, reference: pa.Table, drawn: np.ndarray) -> pa.Table:
    both = pa.table({POSITION: fast[POSITION], "fast": fast["score"], "reference": reference["score"]})
    return _drawn_first(both.filter(reference[FOUND]), drawn)


def _drawn_first(rows: pa.Table, drawn: np.ndarray) -> pa.Table:
    """As many rows as were drawn."""
    positions = rows[POSITION].to_numpy()
    order = np.lexsort([positions, ~np.isin(positions, drawn)])
    return rows.take(order[: len(drawn)])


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
