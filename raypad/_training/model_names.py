"""Naming a model before it is trained, with no need for torch."""

import hashlib
import re
from pathlib import PurePosixPath

from raypad._images import finders
from raypad._models.methods import NAMES
from raypad._runtime import files
from raypad._training.options import LEARN_FINDER, JobOptions, Schedule, ThresholdOptions
from raypad._training.selection import Selection

# The options that may name a file, each with the words that it takes in place of one.
_WORDS_BY_FILE_OPTION = {"method": NAMES, "weights": ("imagenet", "random"), "finder": (LEARN_FINDER, *finders.NAMES)}


def model_title(schedule: Schedule) -> str:
    """For results. It is fit to be the NAME of a `NAME=FOLDER`."""
    method = PurePosixPath(files.redacted(schedule.method)).stem if schedule.method else None
    title = "-".join(part for part in (method, schedule.architecture) if part)
    return re.sub(r"[^\w.-]", "-", title)


def model_fingerprint(job: JobOptions, selection: Selection, *, images: str, workers: int) -> str:
    """It stands for all that shapes the model. `images` is a fingerprint of the selected images' contents."""
    options = job.model_dump(include={*Schedule.model_fields, *ThresholdOptions.model_fields})
    options["finder"] = job._finder_name or job.finder
    for name, words in _WORDS_BY_FILE_OPTION.items():
        if options[name] and options[name] not in words:
            options[name] = hashlib.sha256(files.read_given(options[name])).hexdigest()
    sides = [
        [(example.number, example.target) for examples in side.values() for example in examples]
        for side in (selection.train, selection.validation)
    ]
    return files.fingerprint(options, images, selection.classes, sides, job.seed, workers)
