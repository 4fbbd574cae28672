"""What a finder makes of a photo."""

import math
from typing import NamedTuple

import numpy as np

# A finder that is less sure than this has its corners passed over, and the model sees the whole frame.
LEAST_CONFIDENCE = 0.5


class Detection(NamedTuple):
    """`quad` has the card's corners in the photo's pixels, or is None where the finder sees no card.

    `confidence` is the chance that the corners are right, and 0 only where there are none. It is None for the corners
    that come with a dataset, and from a finder that does not judge its own work.
    """

    quad: np.ndarray | None
    confidence: float | None = None

    @property
    def is_doubtful(self) -> bool:
        return self.quad is not None and self.confidence is not None and self.confidence < LEAST_CONFIDENCE

    @property
    def shown_confidence(self) -> float | None:
        """Rounded down to two digits, so that a doubtful one never reads as enough."""
        return None if self.confidence is None else math.floor(round(self.confidence * 100, 9)) / 100
