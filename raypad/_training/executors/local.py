"""Training with one worker, in this process. The crops lie in a temporary file."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from raypad._images.samples import ImageSample
from raypad._models.training_record import Epoch
from raypad._runtime.nodes import this_machine
from raypad._runtime.options import Device
from raypad._store.plan import Unit
from raypad._training.crop_tally import CropTally
from raypad._training.cropping import CropBatch, CroppedExample, Cropper, read_examples
from raypad._training.executors.protocol import OnEpochs, OnImages
from raypad._training.loop import LoopConfig, Replica, run_epochs
from raypad._training.prefetch import map_ahead
from raypad._training.scaling import threads_on
from raypad._training.selection import Selection, TrainingExample
from raypad._training.tasks import TrainingTask
from raypad.errors import RunError


class LocalTraining:
    def __init__(self, device: Device) -> None:
        # torch's own number follows OMP_NUM_THREADS, but knows nothing of a container's quota.
        threads = min(torch.get_num_threads(), threads_on(this_machine(), device, workers_here=1))
        self._replica = Replica(torch.device("cuda:0" if device == "cuda" else "cpu"), threads)

    @contextmanager
    def crop(self, selection: Selection, task: TrainingTask, on_images: OnImages) -> Iterator["LocalTrainingSet"]:
        cropper = Cropper(task)
        tally = CropTally()
        threads = self._replica.threads

        def cropped(examples: Mapping[int, Sequence[TrainingExample]]) -> Iterator[CroppedExample]:
            stored = _read(selection.units, examples)
            for example in map_ahead(lambda pair: cropper.crop(*pair), stored, threads=threads, ahead=2 * threads):
                tally.add([example.report])
                on_images(len(tally))
                yield example

        with tempfile.TemporaryDirectory(prefix="raypad-crops-") as folder:
            training = _on_disk(cropped(selection.train), Path(folder, "training"), task.model.size)
            validation = _on_disk(cropped(selection.validation), Path(folder, "validation"), task.model.size)
            yield LocalTrainingSet(training, validation, tally, self._replica)


def _read(
    units: Sequence[Unit], examples: Mapping[int, Sequence[TrainingExample]]
) -> Iterator[tuple[TrainingExample, ImageSample]]:
    for index, unit_examples in examples.items():
        yield from read_examples(units[index], unit_examples)


def _on_disk(cropped: Iterator[CroppedExample], path: Path, size: int) -> CropBatch:
    """All that can be used, with the images mapped from a file so that they need not fit in memory."""
    numbers = []
    targets = []
    with path.open("wb", buffering=0) as file:
        for example in cropped:
            if example.image is None:
                continue
            try:
                np.ascontiguousarray(example.image).tofile(file)
            except OSError as error:
                raise RunError(f"Cannot keep the crops in {path.parent} ({error}). Give TMPDIR more room.") from None
            numbers.append(example.report.number)
            targets.append(example.target)

    shape = (len(numbers), size, size, 3)
    # An empty file cannot be mapped.
    images = np.memmap(path, np.uint8, mode="r", shape=shape) if numbers else np.empty(shape, np.uint8)
    return CropBatch(np.asarray(images), np.array(numbers), np.array(targets))


class LocalTrainingSet:
    def __init__(self, training: CropBatch, validation: CropBatch, tally: CropTally, replica: Replica) -> None:
        self.tally = tally
        self.training_images = len(training.numbers)
        self.validation_images = len(validation.numbers)
        self._training = training
        self._validation = validation
        self._replica = replica

    def fit(self, config: LoopConfig, on_images: OnImages, on_epochs: OnEpochs) -> None:
        batches = _LocalBatches(self._training, self._validation, config)
        callers_threads = torch.get_num_threads()
        torch.set_num_threads(self._replica.threads)
        try:
            run_epochs(config, self._replica, batches, _Callbacks(on_images, on_epochs))
        finally:
            torch.set_num_threads(callers_threads)


@dataclass(frozen=True)
class _LocalBatches:
    training_crops: CropBatch
    validation_crops: CropBatch
    config: LoopConfig

    def training(self, epoch: int) -> Iterator[CropBatch]:
        size = self.config.batch_size
        order = np.random.default_rng((self.config.seed, epoch)).permutation(len(self.training_crops.numbers))
        for step in range(self.config.steps_per_epoch):
            yield self.training_crops.take(order[step * size : (step + 1) * size])

    def validation(self) -> Iterator[CropBatch]:
        size = self.config.batch_size
        rows = np.arange(len(self.validation_crops.numbers))
        for start in range(0, len(rows), size):
            yield self.validation_crops.take(rows[start : start + size])


@dataclass(frozen=True)
class _Callbacks:
    on_images: OnImages
    on_epochs: OnEpochs

    def images_done(self, images: int) -> None:
        self.on_images(images)

    def epochs_done(self, history: Sequence[Epoch]) -> None:
        self.on_epochs(history)
