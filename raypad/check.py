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
from raypad._models.protocol import Outcome, Profile
from raypad._runtime import files
from raypad._runtime.console import say
from raypad._runtime.names import named
from raypad._runtime.options import Location, option
from raypad._scoring.options import LimitOptions
from raypad._scoring.runners.attempts import BatchError, StartError
from raypad._scoring.runners.isolated import Runner, runner_for
from raypad._scoring.runners.workspace import Workspace
from raypad._store.fingerprints import ResolvedModel

__all__ = ["CheckConfig", "Checked", "Verdict", "check"]

_REMEDIES = {
    "timed out": "Make it faster, or ask the organiser for a longer --start-timeout or --image-timeout.",
    "out of memory": "Make it smaller, or ask the organiser for a larger --memory-gb.",
    "crashed": "See its log. It has no network, and can write only to --output, $HOME and /tmp.",
    "missing": "Write a row for every file of the list, with the filename as the list gives it.",
    "repeated": "Write one row per file.",
    "not finite": "Give every image a finite number.",
    "refused": "See its log, and check route and field in model.yaml.",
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
    samples = [ImageSample(files.read_given(file), name=file) for file in config.image] or list(map(_drawn, LABELS))
    how = shlex.join(getattr(model.config, "command", ())) or model.config.kind
    say(f"Checking {name} ({how}). A new environment takes minutes to build.")
    try:
        workspace = Workspace(ResolvedModel(model, Profile.reference(config.device), config._limits(trusted=False)))
    except StartError as error:
        return Checked(
            [Verdict("Does it build?", False, f"{error} See its log; the packages must exist for Linux.")], error.log
        )
    verdicts = [
        Verdict("Does it build?", True, getattr(model.config, "environment", None) or "It uses raypad's Python.")
    ]
    with closing(workspace), closing(runner_for(workspace)) as runner:
        try:
            verdicts += _verdicts(runner, samples, workspace)
        except StartError as error:
            verdicts.append(Verdict("Does it start?", False, f"{error} {_REMEDIES['crashed']}"))
            workspace.logs.append(error.log)
    return Checked(verdicts, "\n".join(dict.fromkeys(workspace.logs)))


def _drawn(label: str) -> ImageSample:
    data = io.BytesIO()
    specimen("Arvenia", LABELS.index(label), label)[0].save(data, "JPEG", quality=92)
    return ImageSample(data.getvalue(), name=label)


def _verdicts(runner: Runner, samples: Sequence[ImageSample], workspace: Workspace) -> Iterator[Verdict]:
    def run(batch: Sequence[ImageSample]) -> Sequence[Outcome]:
        try:
            return runner(batch)
        except BatchError as error:
            return [Outcome(failure=str(error))] * len(batch)

    def agreeing(question: str, others: Sequence[Outcome], remedy: str) -> Verdict:
        for sample, a, b in zip(samples, first, others, strict=True):
            if a.score is None or b.score is None or not math.isclose(a.score, b.score, rel_tol=1e-3, abs_tol=1e-5):
                return Verdict(question, False, f"{sample.name} got {a.score}, then {b.failure or b.score}. {remedy}")
        return Verdict(question, True, "")

    first, question = run(samples), "Does it answer in the right form?"
    if failure := next((outcome.failure for outcome in first if outcome.failure), None):
        yield Verdict(question, False, f"{failure}. {_REMEDIES.get(failure.partition(':')[0], _FORM)}")
        return
    scores = ", ".join(f"{sample.name} {outcome.score:.4g}" for sample, outcome in zip(samples, first, strict=True))
    direction = workspace.resolved.model.config.higher.replace("_", " ")
    faults = " ".join(dict.fromkeys(workspace.notes))
    yield Verdict(
        question, not faults, f"{faults} {_REMEDIES['repeated']}" if faults else f"{scores}; higher is {direction}."
    )
    yield agreeing("Does it repeat itself?", run(samples), "Use evaluation mode, and no random augmentation.")
    alone = [outcome for sample in reversed(samples) for outcome in run([sample])][::-1]
    yield agreeing("Is a score the same alone as in a batch?", alone, "Do not normalise across the batch.")
    varied = len({outcome.score for outcome in first}) > 1
    remedy = "Constant scores are listed as N/A. Check that the weights load, and that no error is swallowed."
    yield Verdict("Does it give more than one value?", varied, "" if varied else remedy)
