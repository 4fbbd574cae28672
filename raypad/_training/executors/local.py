"""Training with one worker, in this process. The crops lie in a temporary file."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch

from raypad._models.training_record import Epoch
from raypad._runtime.nodes import this_machine
from raypad._runtime.options import Device
from raypad._training.batches import Batches
from raypad._training.crop_tally import CropTally
from raypad._training.cropping import CropBatch, CroppedExample, Cropper, read_examples
from raypad._training.executors.protocol import OnEpochs, OnImages
from raypad._training.loop import LoopConfig, Replica, run_epochs
from raypad._training.prefetch import map_ahead
from raypad._training.scaling import threads_on
from raypad._training.selection import Selection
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

        def cropped() -> Iterator[CroppedExample]:
            stored = (pair for unit, examples in selection.by_unit() for pair in read_examples(unit, examples))
            for example in map_ahead(lambda pair: cropper.crop(*pair), stored, threads=threads, ahead=2 * threads):
                tally.add([example.report])
                on_images(len(tally))
                yield example

        with on_disk(cropped()) as crops:
            yield LocalTrainingSet(tally, Batches.of(selection, crops.numbers, crops.fetcher()), self._replica)


@contextmanager
def on_disk(cropped: Iterator[CroppedExample]) -> Iterator[CropBatch]:
    """All that can be used, with the images mapped from a temporary file so that they need not fit in memory."""
    numbers = []
    targets = []
    image = None
    with tempfile.TemporaryFile(prefix="raypad-crops-", buffering=0) as file:
        for example in cropped:
            if example.image is None:
                continue
            image = np.ascontiguousarray(example.image)
            try:
                image.tofile(file)
            except OSError as error:
                folder = tempfile.gettempdir()
                raise RunError(f"Cannot keep the crops in {folder} ({error}). Give TMPDIR more room.") from None
            numbers.append(example.report.number)
            targets.append(example.target)

        if image is None:  # An empty file cannot be mapped.
            images = np.empty(0)
        else:
            images = np.memmap(file, image.dtype, mode="r", shape=(len(numbers), *image.shape))
        yield CropBatch(np.asarray(images), np.array(numbers), np.array(targets))


@dataclass
class LocalTrainingSet:
    tally: CropTally
    batches: Batches
    replica: Replica

    def fit(self, config: LoopConfig, on_images: OnImages, on_epochs: OnEpochs) -> None:
        callers_threads = torch.get_num_threads()
        torch.set_num_threads(self.replica.threads)
        try:
            run_epochs(config, self.replica, self.batches, _Callbacks(on_images, on_epochs))
        finally:
            torch.set_num_threads(callers_threads)


@dataclass(frozen=True)
class _Callbacks:
    on_images: OnImages
    on_epochs: OnEpochs

    def images_done(self, images: int) -> None:
        self.on_images(images)

    def epochs_done(self, history: Sequence[Epoch]) -> None:
        self.on_epochs(history)
