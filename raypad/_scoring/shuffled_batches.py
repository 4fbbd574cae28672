"""Scoring several units as one shuffled whole, so that a batch's make-up gives no label away."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from raypad._images.samples import ImageSample
from raypad._scoring.runners.isolated import IsolatedModel
from raypad._scoring.unit_scores import UnitScores


@dataclass(frozen=True)
class _WaitingImage:
    sample: ImageSample
    unit: UnitScores
    row: int


class ShuffledBatches:
    """For one model. The images wait in a file with no name, which vanishes with this process."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        self._units: list[UnitScores] = []
        self._waiting: list[_WaitingImage] = []

    def add(self, unit: UnitScores) -> None:
        """A unit that cannot be read to its end is left out whole."""
        samples = [self._spooled(sample) for sample in unit.samples()]
        images = [_WaitingImage(sample, unit, row) for sample, row in zip(samples, unit.wanted_rows, strict=True)]
        self._spool.flush()
        self._waiting += images
        self._units.append(unit)

    def _spooled(self, sample: ImageSample) -> ImageSample:
        read_back = partial(os.pread, self._spool.fileno(), len(sample.view), self._spool.tell())
        self._spool.write(sample.view)
        return ImageSample(read_back, quad=sample.quad, name=sample.name)

    def score(self, isolated: IsolatedModel) -> Iterator[int]:
        """Yield the number of images done after each batch."""
        secrets.SystemRandom().shuffle(self._waiting)
        done = 0
        for outcomes in isolated.batches([image.sample for image in self._waiting]):
            batch = self._waiting[done : done + len(outcomes)]
            for image, outcome in zip(batch, outcomes, strict=True):
                image.unit.record(self._model, image.row, outcome)
            done += len(outcomes)
            yield done

    def commit(self) -> None:
        for unit in self._units:
            unit.commit(self._model)

    def close(self) -> None:
        self._spool.close()
