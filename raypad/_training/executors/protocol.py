"""What the training stage needs of an executor."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from raypad._models.training_record import Epoch
from raypad._training.batches import Batches
from raypad._training.crop_tally import CropTally
from raypad._training.loop import LoopConfig
from raypad._training.selection import Selection
from raypad._training.tasks import TrainingTask

# Takes the number of images that are done so far.
OnImages = Callable[[int], None]
# Takes all the epochs that are finished and saved so far.
OnEpochs = Callable[[Sequence[Epoch]], None]


class TrainingSet(Protocol):
    """The crops of a selection, kept wherever the executor's workers can read them."""

    tally: CropTally
    batches: Batches

    def fit(self, config: LoopConfig, on_images: OnImages, on_epochs: OnEpochs) -> None:
        """Run the training loop on every worker, until the checkpoint holds the last epoch."""


class TrainingExecutor(Protocol):
    def crop(
        self, selection: Selection, task: TrainingTask, on_images: OnImages
    ) -> AbstractContextManager[TrainingSet]:
        """Decode and align each image once. The crops are kept until the context ends."""
