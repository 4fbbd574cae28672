"""A model in child processes: telling one that cannot start from images that fail, and feeding it batches."""

import io
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
from PIL import Image

from raypad._images.samples import ImageSample
from raypad._models.kinds.script import ScriptConfig
from raypad._models.kinds.service import ServiceConfig
from raypad._models.protocol import Outcome
from raypad._scoring.runners.attempts import MISSING, StartError, bisect
from raypad._scoring.runners.script import Script
from raypad._scoring.runners.service import Service
from raypad._scoring.runners.supervisor import Supervised
from raypad._scoring.runners.workspace import Workspace

_MOST_STRIKES = 8
_TIMEOUT_STRIKES = 4
_TRIAL_BATCH = 32
_MOST_FRUITLESS = 4


class Runner(Protocol):
    def __call__(self, samples: Sequence[ImageSample]) -> Sequence[Outcome]:
        """Raises BatchError where a batch fails as a whole, and StartError where nothing would succeed."""
        ...

    def close(self) -> str: ...


def runner_for(workspace: Workspace) -> Runner:
    match description := workspace.resolved.model.config:
        case ScriptConfig():
            return Script(workspace, description)
        case ServiceConfig():
            return Service(workspace, description)
        case _:
            return Supervised(workspace)


class IsolatedModel:
    """Scores undecoded photos. A model that is not yet `proven` starts with single images."""

    def __init__(self, workspace: Workspace, batch_size: int, *, proven: bool = False) -> None:
        self.workspace, self._batch_size = workspace, batch_size
        self._runner, self._proven = runner_for(workspace), proven

    def batches(self, samples: Sequence[ImageSample]) -> Iterator[list[Outcome]]:
        """Outcomes in the photos' order, a batch at a time."""
        done, size = 0, self._batch_size
        if samples and not self._proven:
            yield (first := self._prove(samples))
            # A small batch shows the model's pace, which then limits the time of the large ones.
            done, size = len(first), min(size, _TRIAL_BATCH)
        while done < len(samples):
            yield self._completed(samples[done : done + size])
            done, size = done + size, self._batch_size

    def __call__(self, samples: Sequence[ImageSample]) -> list[Outcome]:
        return [outcome for batch in self.batches(samples) for outcome in batch]

    def _prove(self, samples: Sequence[ImageSample]) -> list[Outcome]:
        """Bisecting the batches of a model that fails on everything would start it twice per image."""
        outcomes: list[Outcome] = []
        strikes = 0
        while not self._proven and strikes < _MOST_STRIKES and len(outcomes) < len(samples):
            outcomes += bisect(self._runner, [samples[len(outcomes)]])
            self._proven = outcomes[-1].score is not None
            strikes += _TIMEOUT_STRIKES if (outcomes[-1].failure or "").startswith("timed out") else 1
        if not self._proven and bisect(self._runner, [_test_card()])[0].score is None:
            raise StartError(f"It gave no score for any of {len(outcomes) + 1} images ({outcomes[-1].failure}).")
        self._proven = True
        return outcomes

    def _completed(self, samples: Sequence[ImageSample]) -> list[Outcome]:
        """A script may stop at an image and still exit with 0. Those after it get another try."""
        outcomes, fruitless = bisect(self._runner, samples), 0
        left = [at for at, outcome in enumerate(outcomes) if outcome.failure == MISSING]
        while left and len(samples) > 1 and fruitless < _MOST_FRUITLESS:
            for at, outcome in zip(left, bisect(self._runner, [samples[at] for at in left]), strict=True):
                outcomes[at] = outcome
            still = [at for at in left if outcomes[at].failure == MISSING]
            # The first in line had nothing before it to blame.
            fruitless, left = fruitless + 1 if still == left else 0, still[1:] if still[:1] == left[:1] else still
        return outcomes

    def close(self) -> None:
        self._runner.close()
        self.workspace.close()


def _test_card() -> ImageSample:
    """A sound image, for when the dataset's first few are at fault."""
    data = io.BytesIO()
    Image.fromarray(np.indices((480, 640, 3)).sum(0).astype(np.uint8)).save(data, "JPEG")
    return ImageSample(data.getvalue())
