"""What tasks and workers tell the driver while they run. A retried one tells it again, which changes nothing."""

from raypad._models.training_record import Epoch


class TrainingProgress:
    """Runs as a Ray actor beside the driver."""

    def __init__(self) -> None:
        self._digests: dict[int, str] = {}
        self._failures: dict[int, str] = {}
        self._whole_frames: set[int] = set()
        self._trained = 0
        self._history: list[Epoch] = []

    def cropped(self, number: int, digest: str, name: str, failure: str | None, whole_frame: bool | None) -> None:
        self._digests[number] = digest
        if failure:
            self._failures[number] = name
        if whole_frame:
            self._whole_frames.add(number)

    def trained(self, images: int, history: list[Epoch]) -> None:
        self._trained, self._history = images, history

    def images_cropped(self) -> int:
        return len(self._digests)

    def training(self) -> tuple[int, list[Epoch]]:
        return self._trained, self._history

    def images(self) -> tuple[list[str], list[str], int]:
        """Every image's digest, the names of those that did not decode, and how many had no card found."""
        return list(self._digests.values()), sorted(self._failures.values()), len(self._whole_frames)
