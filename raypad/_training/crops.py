"""Decoding and aligning every example once, with Ray Data. Epochs then read the crops from the object store."""

import pickle
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import ray.data

from raypad._datasets.packing import digest
from raypad._images.aligning import crop, given_corners
from raypad._images.learned_finder import Finder
from raypad._images.samples import ImageSample, decode_on_cpu
from raypad._scoring.tasks import Job
from raypad._scoring.unit_rows import UnitRows
from raypad._store.plan import Unit
from raypad._training.selection import TrainingExample
from raypad._training.tasks import TrainingTask

_BLOCK_ROWS = 64


def crops(
    units: Sequence[Unit], examples: Mapping[int, list[TrainingExample]], course: TrainingTask, training_progress: Any
) -> Any:
    """Columns `image` (size x size x RGB), `number` and `target`. The journal hears of every image."""
    rows = [{"task": pickle.dumps((units[at], chosen))} for at, chosen in examples.items()]
    tasks: Any = ray.data.from_items(rows, override_num_blocks=len(rows))
    how = course.model.size, course.model.align, course.finder, not course.class_weights
    return tasks.map_batches(_crop, batch_size=1, fn_args=(training_progress, *how)).materialize()


def _crop(
    batch: Mapping[str, Any], training_progress: Any, size: int, align: bool, weights: Any, quads: bool
) -> Iterator[dict[str, np.ndarray]]:
    finder = Finder(weights) if weights else None
    for unit, examples in map(pickle.loads, batch["task"]):
        wanted, held = {example.row: example for example in examples}, []
        for row, photo in enumerate(UnitRows(Job(unit, ()), ()).samples()):
            if example := wanted.get(row):
                decode_on_cpu(photo)
                made = None if photo.failure else crop(photo, size, align, finder=finder)
                told = training_progress.cropped.remote(
                    example.number, digest(photo.data), photo.name, photo.failure, made and made.whole_frame
                )
                if made and (target := _quad(photo) if quads else example.target) is not None:
                    held.append((made.pixels.permute(1, 2, 0).numpy(), example.number, target))
            if len(held) == _BLOCK_ROWS or (held and row == unit.rows - 1):
                yield dict(zip(("image", "number", "target"), map(np.stack, zip(*held, strict=True)), strict=True))
                held = []
        ray.get(told)


def _quad(photo: ImageSample) -> np.ndarray | None:
    quad = given_corners(photo)
    return None if quad is None else (quad / photo.pixels.shape[1::-1]).astype(np.float32)
