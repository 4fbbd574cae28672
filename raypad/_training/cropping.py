"""Decoding and aligning the training images. This is done once, and every epoch then reads the crops."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from raypad._datasets.packing import digest
from raypad._datasets.reader import read_samples
from raypad._images.aligning import given_corners
from raypad._images.samples import Crop, ImageSample, decode_on_cpu
from raypad._models.cropper import finder_for, network_inputs
from raypad._store.plan import Unit
from raypad._training.crop_tally import CropReport
from raypad._training.finder import laid_down
from raypad._training.selection import TrainingExample
from raypad._training.tasks import TargetKind, TrainingTask

# A class's index, or a card's corners in shares of the frame.
Target = int | np.ndarray


class CropBatch(NamedTuple):
    """Examples side by side: their images (N x size x size x RGB, uint8), their numbers and their targets."""

    images: np.ndarray
    numbers: np.ndarray
    targets: np.ndarray

    def take(self, rows: np.ndarray) -> "CropBatch":
        """The rows with these indices, or under this mask."""
        return CropBatch(self.images[rows], self.numbers[rows], self.targets[rows])

    def fetcher(self) -> Callable[[np.ndarray], "CropBatch"]:
        """A function from numbers to their examples, in that order."""
        order = np.argsort(self.numbers)
        return lambda numbers: self.take(order[np.searchsorted(self.numbers, numbers, sorter=order)])


def joined(batches: Sequence[CropBatch]) -> CropBatch:
    return CropBatch(*(np.concatenate(arrays) for arrays in zip(*batches, strict=True)))


@dataclass(frozen=True)
class CroppedExample:
    """It has no `image` and no `target` if it cannot be used: it did not decode, or lacks the corners to learn."""

    report: CropReport
    image: np.ndarray | None = None
    target: Target | None = None


def read_examples(unit: Unit, examples: Sequence[TrainingExample]) -> Iterator[tuple[TrainingExample, ImageSample]]:
    """Each of a unit's examples with its image, which is not decoded yet."""
    by_row = {example.row: example for example in examples}
    for row, sample in enumerate(read_samples(unit.shard, unit.groups, unit.columns)):
        if row in by_row:
            yield by_row[row], sample


def batch_of(cropped: Sequence[CroppedExample]) -> CropBatch | None:
    """Those that can be used, or None if there are none."""
    images = []
    numbers = []
    targets = []
    for example in cropped:
        if example.image is not None and example.target is not None:
            images.append(example.image)
            numbers.append(example.report.number)
            targets.append(example.target)
    if not images:
        return None
    return CropBatch(np.stack(images), np.array(numbers), np.array(targets))


class Cropper:
    """Makes the network's input from an example, as scoring will. Threads may share one."""

    def __init__(self, task: TrainingTask) -> None:
        self._task = task
        self._finder = finder_for(task.model, task.finder)

    def picture(self, sample: ImageSample) -> Crop | None:
        """None for an image that does not decode."""
        decode_on_cpu(sample)
        if sample.failure:
            return None
        return network_inputs([sample], self._task.model, self._finder)[0]

    def crop(self, example: TrainingExample, sample: ImageSample) -> CroppedExample:
        cropped = self.picture(sample)
        if cropped is None:
            return CroppedExample(_report(example, sample, whole_frame=False))

        report = _report(example, sample, whole_frame=bool(cropped.whole_frame))
        image = cropped.pixels.permute(1, 2, 0).numpy()
        if self._task.targets is TargetKind.CORNERS:
            return _with_corners(report, image, sample)
        return CroppedExample(report, image=image, target=example.target)


def _report(example: TrainingExample, sample: ImageSample, *, whole_frame: bool) -> CropReport:
    return CropReport(
        number=example.number,
        target=example.target,
        filename=sample.name,
        digest=digest(sample.data),
        decoded=not sample.failure,
        whole_frame=whole_frame,
    )


def _with_corners(report: CropReport, image: np.ndarray, sample: ImageSample) -> CroppedExample:
    corners = given_corners(sample)
    if corners is None:
        return CroppedExample(report)
    height, width = sample.pixels.shape[:2]
    shares = np.asarray(corners / (width, height), np.float32)
    if height > width:
        image, shares = laid_down(image, shares)
    return CroppedExample(report, image=image, target=shares)
