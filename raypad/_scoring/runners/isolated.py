"""A model in child processes: feeding it batches, and telling whose fault a failure is."""

import io
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from raypad._images.samples import ImageSample
from raypad._models.programs import BatchError, ProgramConfig, Runner, StartError
from raypad._models.protocol import Outcome
from raypad._runtime.failures import FailureKind
from raypad._scoring.probe import MachineError
from raypad._scoring.runners.attempts import bisect
from raypad._scoring.runners.supervisor import Supervisor
from raypad._scoring.runners.workspace import Workspace

# A model that has not scored yet may fail on this many single images. A time-out counts as several.
_MOST_STRIKES = 8
_TIMEOUT_STRIKES = 4
_TRIAL_BATCH = 32
_MOST_FRUITLESS_RETRIES = 4

_FAULTS_OF_THE_FILE = (FailureKind.UNDECODABLE, FailureKind.TOO_LARGE)
_FAULTS_OF_A_PROCESS = (FailureKind.CRASHED, FailureKind.TIMED_OUT, FailureKind.OUT_OF_MEMORY)


def runner_for(workspace: Workspace) -> Runner:
    config = workspace.resolved.model.config
    if isinstance(config, ProgramConfig):
        workspace.prove()  # A supervised child does that itself.
        return config.runner(workspace)
    return Supervisor(workspace)


class IsolatedModel:
    """Scores undecoded images. Unless the model `has_scored` before, it starts with single ones.

    No failure is laid to an image or to the model until raypad's own probe has passed in the same place.
    """

    def __init__(self, workspace: Workspace, batch_size: int, *, has_scored: bool = False) -> None:
        self.workspace = workspace
        self._batch_size = batch_size
        self._has_scored = has_scored
        self._runner = runner_for(workspace)

    def __call__(self, samples: Sequence[ImageSample]) -> list[Outcome]:
        return [outcome for batch in self.batches(samples) for outcome in batch]

    def batches(self, samples: Sequence[ImageSample]) -> Iterator[list[Outcome]]:
        """Outcomes in the samples' order, a batch at a time."""
        done = 0
        size = self._batch_size
        if samples and not self._has_scored:
            first_outcomes = self._score_singly_until_one_works(samples)
            yield first_outcomes
            done = len(first_outcomes)
            # A small batch shows the model's speed, which then limits the time of the large ones.
            size = min(size, _TRIAL_BATCH)
        while done < len(samples):
            yield self._score_batch(samples[done : done + size])
            done += size
            size = self._batch_size

    def _score_singly_until_one_works(self, samples: Sequence[ImageSample]) -> list[Outcome]:
        """Bisecting the batches of a model that fails on everything would start it twice per image."""
        outcomes = []
        strikes = 0
        for sample in samples:
            (outcome,) = bisect(self._attempt, [sample])
            outcomes.append(outcome)
            if outcome.score is not None:
                break
            timed_out = FailureKind.of(outcome.failure) is FailureKind.TIMED_OUT
            strikes += _TIMEOUT_STRIKES if timed_out else 1
            if strikes >= _MOST_STRIKES:
                break

        if outcomes[-1].score is None and bisect(self._attempt, [_test_card()])[0].score is None:
            self._rule_out_the_machine(thoroughly=True)
            message = f"It gave no score for any of {len(outcomes) + 1} images ({outcomes[-1].failure})."
            raise StartError(message, "".join(self.workspace.logs[-1:]))
        self._has_scored = True
        return outcomes

    def _score_batch(self, samples: Sequence[ImageSample]) -> list[Outcome]:
        """A script may stop at an image and still exit with 0. Those after it get another try."""
        outcomes = bisect(self._attempt, samples)
        missing = [position for position, outcome in enumerate(outcomes) if _is_missing(outcome)]
        fruitless_retries = 0
        while missing and len(samples) > 1 and fruitless_retries < _MOST_FRUITLESS_RETRIES:
            retried = bisect(self._attempt, [samples[position] for position in missing])
            for position, outcome in zip(missing, retried, strict=True):
                outcomes[position] = outcome
            still_missing = [position for position in missing if _is_missing(outcomes[position])]
            fruitless_retries = fruitless_retries + 1 if still_missing == missing else 0
            if _is_missing(retried[0]):  # The first in line had nothing before it to blame.
                still_missing.pop(0)
            missing = still_missing
        return outcomes

    def _attempt(self, samples: Sequence[ImageSample]) -> Sequence[Outcome]:
        try:
            outcomes = self._runner(samples)
        except StartError:
            self._rule_out_the_machine(thoroughly=True)
            raise
        except BatchError:
            if len(samples) == 1:  # A larger batch is only halved.
                self._rule_out_the_machine()
            raise
        if _could_be_the_machine(outcomes):
            self._rule_out_the_machine()
        return outcomes

    def _rule_out_the_machine(self, *, thoroughly: bool = False) -> None:
        try:
            self.workspace.prove(thoroughly=thoroughly)
        except MachineError:
            self._runner.close()  # A greedy model may be what holds the memory, and must not stop the run.
            self.workspace.prove(thoroughly=thoroughly)

    def close(self) -> None:
        self._runner.close()
        self.workspace.close()


def _is_missing(outcome: Outcome) -> bool:
    return FailureKind.of(outcome.failure) is FailureKind.MISSING


def _could_be_the_machine(outcomes: Sequence[Outcome]) -> bool:
    """A program may turn any fault into an ordinary failure. If the machine's fault lasts, the last image has it."""
    kinds = [FailureKind.of(outcome.failure) for outcome in outcomes]
    if any(kind in _FAULTS_OF_A_PROCESS for kind in kinds):
        return True
    return outcomes[-1].failure is not None and kinds[-1] not in _FAULTS_OF_THE_FILE


def _test_card() -> ImageSample:
    """A sound image, for when the dataset's first few are at fault."""
    gradient = np.indices((480, 640, 3)).sum(0).astype(np.uint8)
    data = io.BytesIO()
    Image.fromarray(gradient).save(data, "JPEG")
    return ImageSample(data.getvalue())
