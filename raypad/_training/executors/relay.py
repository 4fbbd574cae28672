"""A Ray actor beside the driver. Workers tell it how far they are, and the driver asks it."""

from collections.abc import Sequence

from raypad._models.training_record import Epoch


class TrainingRelay:
    def __init__(self) -> None:
        self._images_trained = 0
        self._history: Sequence[Epoch] = []

    def set_images_trained(self, images: int) -> None:
        self._images_trained = images

    def set_history(self, history: Sequence[Epoch]) -> None:
        self._history = history

    def training_progress(self) -> tuple[int, Sequence[Epoch]]:
        return self._images_trained, self._history
