"""The rule that an image fails only when it fails alone."""

import time
from collections.abc import Sequence

from raypad._images.samples import ImageSample
from raypad._models.programs import BatchError
from raypad._models.protocol import Outcome, Scorer


def bisect(attempt: Scorer, samples: Sequence[ImageSample]) -> list[Outcome]:
    """Halve a batch that fails until each part succeeds or is a single image."""
    started = time.monotonic()
    try:
        outcomes = attempt(samples)
    except BatchError as error:
        if len(samples) > 1:
            middle = len(samples) // 2
            return bisect(attempt, samples[:middle]) + bisect(attempt, samples[middle:])
        outcomes = [Outcome(failure=str(error))]
    seconds_per_image = (time.monotonic() - started) / len(samples)
    return [outcome._replace(seconds=outcome.seconds or seconds_per_image) for outcome in outcomes]


def one_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"
