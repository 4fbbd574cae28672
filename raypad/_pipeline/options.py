"""The options that `evaluate`, `sweep` and `rescore` share."""

from raypad._runtime.options import Location, Many, RunOptions, Share, option
from raypad._scoring.options import ScoringOptions


class ModelOptions(RunOptions, ScoringOptions):
    """What every command that scores images takes."""

    model: Many[Location] = option((), "[NAME=]FOLDER", "A model of your own: a folder with model.yaml, or a glob.")
    submission: Many[Location] = option((), "[NAME=]FOLDER", "A stranger's folder or zip. It always runs confined.")
    describe: Many[Location] = option((), "[NAME=]FILE", "A model.yaml to use for a submission, in place of its own.")
    out: Location = option(..., "STORE", "Where score tables and runs go: a path or a URI.")
    dev: Location | None = option(None, "DATASET", "Choose thresholds on this set, and carry them over.")
    max_failures: Share = option(0.01, "RATE", "Exit 3 if a model fails on a larger share of the images.")
    max_drift: Share = option(0.01, "RATE", "Exit 3 if fast mode changes the verdict on a larger share of a sample.")
