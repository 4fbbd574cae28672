"""Scoring several units as one shuffled whole, so that a batch's make-up gives no label away."""

import os
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from raypad._images.perturbations import Steps, perturbed
from raypad._images.samples import ImageSample
from raypad._models.protocol import Outcome
from raypad._scoring.runners.isolated import IsolatedModel
from raypad._scoring.unit_scores import UnitScores


@dataclass(frozen=True)
class _WaitingImage:
    sample: ImageSample
    unit: UnitScores
    model: str
    row: int


class ShuffledBatches:
    """For one model, whose fingerprints differ in the `steps` that are done to its images.

    The images wait in a file with no name, which vanishes with this process.
    """

    def __init__(self, steps: Mapping[str, Steps]) -> None:
        self._steps = steps
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        self._units: list[UnitScores] = []
        self._waiting: list[_WaitingImage] = []

    def add(self, unit: UnitScores) -> None:
        """A unit that cannot be read to its end is left out whole."""
        images = []
        for sample, row in zip(unit.samples(), unit.wanted_rows, strict=True):
            for model in unit.models:
                if not unit.lacks(model, row):
                    continue
                given = perturbed(sample, self._steps[model]) if self._steps[model] else sample
                if given is not sample and given.failure:
                    unit.record(model, row, Outcome(failure=given.failure))
                else:
                    images.append(_WaitingImage(self._spooled(given), unit, model, row))
        self._spool.flush()
        self._waiting += images
        self._units.append(unit)

    def _spooled(self, sample: ImageSample) -> ImageSample:
        read_back = partial(os.pread, self._spool.fileno(), len(sample.view), self._spool.tell())
        self._spool.write(sample.view)
        return ImageSample(read_back, quad=sample.quad, name=sample.name)

    def score(self, isolated: IsolatedModel) -> Iterator[float]:
        """Yield the share that is done after each batch."""
        secrets.SystemRandom().shuffle(self._waiting)
        done = 0
        for outcomes in isolated.batches([image.sample for image in self._waiting]):
            batch = self._waiting[done : done + len(outcomes)]
            for image, outcome in zip(batch, outcomes, strict=True):
                image.unit.record(image.model, image.row, outcome)
            done += len(outcomes)
            yield done / len(self._waiting)

    def commit(self) -> None:
        for unit in self._units:
            for model in unit.models:
                unit.commit(model)

    def close(self) -> None:
        self._spool.close()
