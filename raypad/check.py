"""`raypad check`: the four-image validation of a submission, for teams and organisers."""

import io
import math
import shlex
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Literal

from raypad._datasets.synthetic.scenes import LABELS, specimen
from raypad._images.samples import ImageSample
from raypad._models.folder import content_digest, open_model
from raypad._models.programs import BatchError, ProgramConfig, Runner, StartError
from raypad._models.protocol import Outcome, Profile
from raypad._runtime import files
from raypad._runtime.console import say
from raypad._runtime.failures import FailureKind
from raypad._runtime.names import named
from raypad._runtime.options import Location, option
from raypad._scoring.options import LimitOptions
from raypad._scoring.runners.isolated import runner_for
from raypad._scoring.runners.workspace import Workspace
from raypad._store.fingerprints import ResolvedModel

__all__ = ["CheckConfig", "Checked", "Verdict", "check"]

_REMEDIES: dict[FailureKind | None, str] = {
    FailureKind.TIMED_OUT: "Make it faster, or ask the organiser for a longer --start-timeout or --image-timeout.",
    FailureKind.OUT_OF_MEMORY: "Make it smaller, or ask the organiser for a larger --memory-gb.",
    FailureKind.CRASHED: "See its log. It has no network, and can write only to --output, $HOME and /tmp.",
    FailureKind.MISSING: "Write a row for every file of the list, with the filename as the list gives it.",
    FailureKind.REPEATED: "Write one row per file.",
    FailureKind.NOT_FINITE: "Give every image a finite number.",
    FailureKind.REFUSED: "See its log, and check route and field in model.yaml.",
}
_FORM = "A script writes filename,score,class to --output. A service answers JSON with a score."


class CheckConfig(LimitOptions):
    """Try a submission on four images, exactly as it will be run."""

    submission: Location = option(..., "SUBMISSION", "A team's folder or zip.")
    describe: Location | None = option(None, "FILE", "A model.yaml to use in place of its own.")
    image: tuple[Location, ...] = option((), "FILE", "Use these images, else four drawn specimens.")
    device: Literal["cpu", "cuda"] = option("cpu", "", "Where it runs.")


@dataclass(frozen=True)
class Verdict:
    """`detail` says what was seen and, on a failure, the remedy."""

    question: str
    passed: bool
    detail: str


@dataclass(frozen=True)
class Checked:
    """The verdicts end at the first that leaves nothing to judge. `log` is what the submission printed."""

    verdicts: list[Verdict]
    log: str

    @property
    def passed(self) -> bool:
        return all(verdict.passed for verdict in self.verdicts)


def check(config: CheckConfig) -> Checked:
    ((name, uri),) = named([config.submission]).items()
    model = open_model(name, uri, content_digest, trusted=False, described=config.describe)
    samples = _samples(config.image)
    program = model.config if isinstance(model.config, ProgramConfig) else None
    how = shlex.join(program.command) if program else model.config.kind
    say(f"Checking {name} ({how}). A new environment takes minutes to build.")

    try:
        workspace = Workspace(ResolvedModel(model, Profile.reference(config.device), config._limits(trusted=False)))
    except StartError as error:
        verdict = Verdict("Does it build?", False, f"{error} See its log; the packages must exist for Linux.")
        return Checked([verdict], error.log)
    environment = program.environment if program else None
    verdicts = [Verdict("Does it build?", True, environment or "It uses raypad's Python.")]

    with closing(workspace), closing(runner_for(workspace)) as runner:
        try:
            verdicts += _verdicts(runner, samples, workspace)
        except StartError as error:
            verdicts.append(Verdict("Does it start?", False, f"{error} {_REMEDIES[FailureKind.CRASHED]}"))
            workspace.logs.append(error.log)
        if not all(verdict.passed for verdict in verdicts):
            runner.close()
            workspace.prove()  # A machine's fault is no verdict on the submission.
    return Checked(verdicts, "\n".join(dict.fromkeys(workspace.logs)))


def _samples(images: Sequence[str]) -> list[ImageSample]:
    if images:
        return [ImageSample(files.read_given(image), name=image) for image in images]
    return [_drawn(label) for label in LABELS]


def _drawn(label: str) -> ImageSample:
    picture, _ = specimen("Arvenia", LABELS.index(label), label)
    data = io.BytesIO()
    picture.save(data, "JPEG", quality=92)
    return ImageSample(data.getvalue(), name=label)


def _verdicts(runner: Runner, samples: Sequence[ImageSample], workspace: Workspace) -> Iterator[Verdict]:
    outcomes = _run(runner, samples)
    yield _form_verdict(samples, outcomes, workspace)
    if any(outcome.failure for outcome in outcomes):
        return

    difference = _first_difference(samples, outcomes, _run(runner, samples))
    yield _verdict("Does it repeat itself?", difference, "Use evaluation mode, and no random augmentation.")

    # In another order too, so that a score cannot follow the number of calls.
    alone_backwards = [_run(runner, [sample])[0] for sample in reversed(samples)]
    difference = _first_difference(samples, outcomes, alone_backwards[::-1])
    yield _verdict("Is a score the same alone as in a batch?", difference, "Do not normalise across the batch.")

    is_constant = len({outcome.score for outcome in outcomes}) == 1
    problem = "Constant scores are listed as N/A." if is_constant else None
    remedy = "Check that the weights load, and that no error is swallowed."
    yield _verdict("Does it give more than one value?", problem, remedy)


def _verdict(question: str, problem: str | None, remedy: str) -> Verdict:
    if problem:
        return Verdict(question, False, f"{problem} {remedy}")
    return Verdict(question, True, "")


def _run(runner: Runner, batch: Sequence[ImageSample]) -> Sequence[Outcome]:
    try:
        return runner(batch)
    except BatchError as error:
        return [Outcome(failure=str(error))] * len(batch)


def _form_verdict(samples: Sequence[ImageSample], outcomes: Sequence[Outcome], workspace: Workspace) -> Verdict:
    question = "Does it answer in the right form?"
    for outcome in outcomes:
        if outcome.failure:
            return _verdict(question, f"{outcome.failure}.", _REMEDIES.get(FailureKind.of(outcome.failure), _FORM))
    if workspace.notes:
        return _verdict(question, " ".join(dict.fromkeys(workspace.notes)), _REMEDIES[FailureKind.REPEATED])
    scores = [f"{sample.name} {outcome.score:.4g}" for sample, outcome in zip(samples, outcomes, strict=True)]
    direction = workspace.resolved.model.config.higher.replace("_", " ")
    return Verdict(question, True, f"{', '.join(scores)}; higher is {direction}.")


def _first_difference(
    samples: Sequence[ImageSample], before: Sequence[Outcome], after: Sequence[Outcome]
) -> str | None:
    for sample, first, second in zip(samples, before, after, strict=True):
        if first.score is None or second.score is None or not _is_close(first.score, second.score):
            return f"{sample.name} got {first.score}, then {second.failure or second.score}."
    return None


def _is_close(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=1e-3, abs_tol=1e-5)
