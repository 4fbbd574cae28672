"""Checking an export: its folder and the model's own are loaded as raypad loads any, and score the same photos."""

from collections.abc import Iterable, Iterator
from itertools import cycle, islice

import numpy as np

from raypad._datasets.reader import read_samples
from raypad._datasets.synthetic.scenes import LABELS, specimen
from raypad._images.samples import ImageSample, decode_on_cpu
from raypad._models.export_record import ExportCheck, ModelThreshold
from raypad._models.protocol import Scorer
from raypad._runtime.console import counted, progress, some
from raypad._scoring.runners.attempts import one_line
from raypad._store.plan import Dataset
from raypad.errors import InputError

# A graph may have kept the size of the batch that it was made with, which is none of these.
_BATCH_SIZES = (3, 1, 4)
_DRAWN_IMAGES = 8
_DRAWN = "drawn specimens"


def check_export(
    own: Scorer,
    exported: Scorer,
    dataset: Dataset | None,
    *,
    count: int,
    tolerance: float,
    threshold: ModelThreshold | None,
) -> ExportCheck:
    """On up to `count` images of the dataset, or with none on drawn cards."""
    images = dataset.name if dataset else _DRAWN
    count = min(count, dataset.rows if dataset else _DRAWN_IMAGES)
    samples = _spread_over(dataset, count) if dataset else _drawn(count)
    own_scores: list[float | None] = []
    exported_scores: list[float | None] = []
    problem = None
    with progress("Checking", count) as show:
        for batch in _batches(samples):
            own_scores += _own_scores(own, batch)
            try:
                exported_scores += [outcome.score for outcome in exported(batch)]
            except Exception as error:  # ONNX Runtime's errors share no other base.
                exported_scores += [None] * len(batch)
                problem = problem or f"It fails on a batch of {len(batch)}: {one_line(error)}"
            show(len(own_scores))
    if not own_scores:
        raise InputError(f"No image of {images} that was tried can be decoded. Give another --dataset.")

    expected = np.array(own_scores, np.float64)
    found = np.array(exported_scores, np.float64)
    differences = np.abs(found - expected) / np.maximum(1, np.abs(expected))
    is_unscored = np.isnan(differences)
    largest = None if is_unscored.all() else float(np.nanmax(differences))
    if is_unscored.any():
        problem = problem or f"{counted(is_unscored.sum(), 'image')} got no finite score from the model or its export."
    if largest is not None and largest > tolerance:
        problem = (
            problem or f"Its scores differ from raypad's by up to {largest:.2g}; --tolerance allows {tolerance:g}."
        )
    return ExportCheck(
        passed=problem is None,
        images=images,
        count=len(expected),
        largest_difference=largest,
        tolerance=tolerance,
        changed_verdicts=_changed_verdicts(expected, found, threshold.value) if threshold else None,
        problem=problem,
    )


def _own_scores(own: Scorer, batch: list[ImageSample]) -> list[float | None]:
    try:
        return [outcome.score for outcome in own(batch)]
    except MemoryError:
        raise
    except Exception as error:  # A model's own code may raise anything.
        names = some([sample.name for sample in batch], len(batch))
        raise InputError(f"The model itself fails on {names}. Mend it first. {one_line(error)}") from None


def _changed_verdicts(expected: np.ndarray, found: np.ndarray, threshold: float) -> int:
    """They fail no check: a threshold is some image's own score, which the least rounding may carry across it."""
    return int(((expected >= threshold) != (found >= threshold)).sum())


def _spread_over(dataset: Dataset, count: int) -> Iterator[ImageSample]:
    """The first few of several units, since a folder's first photos may all be of one kind."""
    units = dataset.units[:: max(1, len(dataset.units) // count)]
    rows_left = sum(unit.rows for unit in units)
    for unit in units:
        share = min(unit.rows, round(count * unit.rows / rows_left))
        if share:
            yield from read_samples(unit.shard, unit.groups, unit.columns, limit=share)
        count -= share
        rows_left -= unit.rows


def _drawn(count: int) -> Iterator[ImageSample]:
    for subject, label in zip(range(count), cycle(LABELS)):
        picture, _ = specimen("Arvenia", subject, label)
        yield ImageSample(b"", name=label, pixels=np.array(picture))


def _batches(samples: Iterable[ImageSample]) -> Iterator[list[ImageSample]]:
    decoded = _decodable(samples)
    for size in cycle(_BATCH_SIZES):
        batch = list(islice(decoded, size))
        if not batch:
            return
        yield batch


def _decodable(samples: Iterable[ImageSample]) -> Iterator[ImageSample]:
    for sample in samples:
        if sample.needs_decoding:
            decode_on_cpu(sample)
        if not sample.failure:
            yield sample
