"""The options that `evaluate`, `sweep` and `rescore` share."""

from typing import Annotated

from pydantic import AfterValidator

from raypad._images.perturbations import parse_steps
from raypad._runtime.options import Location, Many, RunOptions, Share, option
from raypad._scoring.options import ScoringOptions


def _check_steps(text: str) -> str:
    parse_steps(text)
    return text


_Steps = Annotated[str, AfterValidator(_check_steps)]


class ModelOptions(RunOptions, ScoringOptions):
    """What every command that scores images takes."""

    model: Many[Location] = option(
        (),
        "[NAME=]MODEL",
        "A model of your own: a folder, a YAML file, hf://ORG/NAME, models:/NAME/VERSION, or a glob.",
    )
    submission: Many[Location] = option((), "[NAME=]FOLDER", "A stranger's folder or zip. It always runs confined.")
    describe: Many[Location] = option((), "[NAME=]FILE", "A model.yaml to use for a submission, in place of its own.")
    out: Location = option(..., "STORE", "Where score tables and runs go: a path or a URI.")
    dev: Location | None = option(None, "DATASET", "Choose thresholds on this set, and carry them over.")
    perturb: Many[_Steps] = option(
        (),
        "STEP=LEVEL[,...]",
        "Also score images after these steps: jpeg, resize, square, blur, noise, brightness.",
    )
    reencode: _Steps | None = option(
        None, "STEP=LEVEL[,...]", "Give submissions every image after these steps, as in jpeg=95, with no metadata."
    )
    max_failures: Share = option(0.01, "RATE", "Exit 3 if a model fails on a larger share of the images.")
    max_drift: Share = option(0.01, "RATE", "Exit 3 if fast mode changes the verdict on a larger share of a sample.")
