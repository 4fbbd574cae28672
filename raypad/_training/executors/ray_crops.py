"""The crops of a training in Ray's object store, in blocks of consecutive numbers.

Numbers are spread over all units, so this is a shuffle: tasks crop the units and part the crops into buckets, and
other tasks cut each bucket into blocks.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import ray

from raypad._runtime.workers import Handle, OnRay
from raypad._store.plan import Unit
from raypad._training.batches import BLOCK_NUMBERS
from raypad._training.crop_tally import CropTally
from raypad._training.cropping import CropBatch, Cropper, batch_of, joined, read_examples
from raypad._training.executors.protocol import OnImages
from raypad._training.selection import Selection, TrainingExample
from raypad._training.tasks import TrainingTask

# A task holds this many crops in memory.
_BUCKET_NUMBERS = 16 * BLOCK_NUMBERS


@dataclass(frozen=True)
class StoredCrops:
    """`blocks` has a handle to each block, by its index. `usable` are the numbers that they hold, in order."""

    blocks: Mapping[int, Handle]
    usable: np.ndarray

    def fetch(self, numbers: np.ndarray) -> CropBatch:
        indices = np.unique(numbers // BLOCK_NUMBERS).tolist()
        blocks: list[CropBatch] = ray.get([self.blocks[index] for index in indices])
        wanted = joined([block.take(np.isin(block.numbers, numbers)) for block in blocks])
        return wanted.fetcher()(numbers)


def crop_on_ray(selection: Selection, task: TrainingTask, tally: CropTally, on_images: OnImages) -> StoredCrops:
    workers = OnRay()
    stored_task = workers.put(task)
    outcomes = []
    parts_by_bucket = defaultdict(list)
    for unit, examples in selection.by_unit(most=_BUCKET_NUMBERS):
        buckets = sorted({example.number // _BUCKET_NUMBERS for example in examples})
        outcome, *parts = workers.scatter(1 + len(buckets), _crop_into_buckets, unit, examples, buckets, stored_task)
        outcomes.append(outcome)
        for bucket, part in zip(buckets, parts, strict=True):
            parts_by_bucket[bucket].append(part)

    usable = []
    for outcome in outcomes:
        reports, numbers = workers.get(outcome)
        tally.add(reports)
        usable += numbers
        on_images(len(tally))

    blocks_by_bucket = defaultdict(set)
    for number in usable:
        blocks_by_bucket[number // _BUCKET_NUMBERS].add(number // BLOCK_NUMBERS)
    blocks: dict[int, Handle] = {}
    for bucket, bucket_blocks in blocks_by_bucket.items():
        indices = sorted(bucket_blocks)
        handles = workers.scatter(len(indices), _cut_into_blocks, indices, *parts_by_bucket[bucket])
        blocks.update(zip(indices, handles, strict=True))
    # Once training has begun, its workers may leave these tasks no CPU.
    ray.wait(list(blocks.values()), num_returns=len(blocks), fetch_local=False)
    return StoredCrops(blocks, np.sort(usable))


def _crop_into_buckets(
    unit: Unit, examples: Sequence[TrainingExample], buckets: Sequence[int], task: TrainingTask
) -> list[Any]:
    """First the examples' reports with the usable numbers, and then each bucket's crops."""
    cropper = Cropper(task)
    cropped = [cropper.crop(example, sample) for example, sample in read_examples(unit, examples)]
    reports = [example.report for example in cropped]
    usable = [example.report.number for example in cropped if example.image is not None]

    by_bucket = defaultdict(list)
    for example in cropped:
        by_bucket[example.report.number // _BUCKET_NUMBERS].append(example)
    return [(reports, usable), *(batch_of(by_bucket[bucket]) for bucket in buckets)]


def _cut_into_blocks(indices: Sequence[int], *parts: CropBatch | None) -> list[CropBatch]:
    bucket = joined([part for part in parts if part is not None])
    return [bucket.take(bucket.numbers // BLOCK_NUMBERS == index) for index in indices]
