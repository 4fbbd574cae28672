"""Telling a dataset's old images from its new ones. An image is old if an earlier run saw its bytes in that dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from raypad._pipeline.execution import ScoredPlan
from raypad._pipeline.monitoring.past_runs import PastRun
from raypad._reduction.combining import combine_like
from raypad._reduction.compare import reduce_models
from raypad._reduction.reduce import Extras, FixedThreshold
from raypad._reduction.rows import NoRowsError
from raypad._reduction.scores import Scores
from raypad._runtime.workers import Handle
from raypad._store import format1
from raypad._store.image_index import ImageIndex
from raypad._store.plan import Dataset
from raypad._store.table_folders import retrying
from raypad.results import Result


@dataclass(frozen=True)
class Part:
    """Some of a dataset's images: for each bucket of its rows, which of them."""

    dataset: Dataset
    masks: Sequence[Handle]
    images: int


@dataclass(frozen=True)
class Split:
    old: Part
    new: Part


class Splitter:
    """Splits each dataset once for each earlier run, however many models ask."""

    def __init__(self, scored_plan: ScoredPlan) -> None:
        self._scored_plan = scored_plan
        self._splits: dict[tuple[str, str], Split | None] = {}

    def split(self, dataset: Dataset, past_run: PastRun) -> Split | None:
        """None if the store no longer knows which images that run saw."""
        key = (dataset.name, past_run.name)
        if key not in self._splits:
            self._splits[key] = retrying(partial(self._split, dataset, past_run))
        return self._splits[key]

    def _split(self, dataset: Dataset, past_run: PastRun) -> Split | None:
        plan = self._scored_plan.plan
        usage = past_run.usage
        index = ImageIndex(plan.store).tables()
        if dataset.name not in usage.shards:
            # It may be one of that run's datasets under another name, whose old images must not pass for new ones.
            unit_ids = set(usage.units)
        elif usage.units_by_dataset is None:
            remembered = format1.Remembered(plan.store, plan.options._renames())
            unit_ids = set(format1.units_of_run(usage, dataset.name, remembered))
        else:
            unit_ids = set(usage.units_by_dataset[dataset.name])

        lacking = unit_ids.difference(*(table.unit_rows for table in index))
        if lacking and usage.units_by_dataset is None:
            index += format1.index_units(plan.store, lacking, usage.models)
        if unit_ids.difference(*(table.unit_rows for table in index)):
            return None

        workers = self._scored_plan.workers
        are_old = self._scored_plan.stored.rows(dataset).among(unit_ids, index)
        are_new = [workers.submit(_opposite, mask) for mask in are_old]
        old_images = sum(workers.get(workers.submit(_count, mask)) for mask in are_old)
        return Split(old=Part(dataset, are_old, old_images), new=Part(dataset, are_new, dataset.rows - old_images))

    def result_on(self, part: Part, result: Result, thresholds: Mapping[str, FixedThreshold]) -> Result | None:
        """The rates of a result's model on a part, or None if it has no rows.

        `thresholds` take the place of any of the same name that would be fitted to the part.
        """
        if not part.images:
            return None
        plan = self._scored_plan.plan
        request = replace(plan.request, bootstrap=0)
        workers = self._scored_plan.workers

        def scores_of(model: str) -> Scores:
            return self._scored_plan.scores(model, part.dataset, request, plan.labels, only=part.masks)

        try:
            scores = combine_like(result, scores_of, request, workers)
            (reduction,) = reduce_models([scores], request, workers, Extras(), {result.model: thresholds})
        except NoRowsError:
            return None
        return reduction.result


def _opposite(mask: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.invert(mask)


def _count(mask: pa.ChunkedArray) -> int:
    return int(pc.sum(mask).as_py() or 0)
