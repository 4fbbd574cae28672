"""The rule that an image fails only when it fails alone."""

import time
from collections.abc import Sequence

from raypad._images.samples import ImageSample
from raypad._models.protocol import Outcome, Scorer

MISSING = "missing: the output has no row for it"


class BatchError(Exception):
    """A batch gave no scores. For a batch of one, the message is the image's failure reason."""


class StartError(Exception):
    """A model cannot be loaded or started. `log` is what its own code printed."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


def bisect(attempt: Scorer, samples: Sequence[ImageSample]) -> list[Outcome]:
    """Halve a batch that fails until each part succeeds or is a single image."""
    started = time.monotonic()
    try:
        outcomes = attempt(samples)
    except BatchError as error:
        if len(samples) > 1:
            return bisect(attempt, samples[: len(samples) // 2]) + bisect(attempt, samples[len(samples) // 2 :])
        outcomes = [Outcome(failure=str(error))]
    share = (time.monotonic() - started) / len(samples)
    return [outcome._replace(seconds=outcome.seconds or share) for outcome in outcomes]


def batch_seconds(image_seconds: float, images: int) -> float:
    """A batch that takes longer is only halved, so this can be far under the sum of its images' limits."""
    return image_seconds * (1 + (images - 1) / 10)


def one_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"
