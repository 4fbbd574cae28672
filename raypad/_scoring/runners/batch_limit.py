"""How many images fit in memory at once, as learned from the batches that did not."""

_NO_LIMIT = 1 << 30
_SUCCESSES_BEFORE_GROWING = 32


class BatchLimit:
    """It halves after a batch that does not fit, and doubles after many that do, since other actors come and go."""

    def __init__(self) -> None:
        self.images = _NO_LIMIT
        self._successes = 0
        self._one_image_failed = False

    def note_failure(self, images: int) -> None:
        self.images = max(1, images // 2)
        self._successes = 0
        self._one_image_failed = images == 1

    def note_success(self) -> None:
        self._successes += 1
        if self._one_image_failed:  # That image explains the failures before it, so they say nothing of the others.
            self.images = _NO_LIMIT
            self._one_image_failed = False
        elif self._successes >= _SUCCESSES_BEFORE_GROWING:
            self.images = min(2 * self.images, _NO_LIMIT)
            self._successes = 0
