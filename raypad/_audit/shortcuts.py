"""Shortcuts, which are findings, and beside them the cues that may be real evidence of an attack."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypad._audit.images import LABEL, Rows, each_dataset, rows_of_dataset
from raypad._datasets.tables.columns import as_text, hashes
from raypad._metrics.hashing import Hashes
from raypad._reduction.shortcuts import CUE_NAMES, ShortcutTest, file_cues, shortcut_tests, subjects_of
from raypad._store.image_columns import numbers
from raypad._store.image_index import IMAGE
from raypad._store.measure_tables import BRIGHTNESS, SATURATION, SHARPNESS, TINT, UNREADABLE, WARMTH
from raypad.audit_results import Cue, Finding

ERROR_FROM_AUC = 0.9
MOST_PER_CLASS = 2000

_EVIDENCE = {"sharpness": [SHARPNESS], "colour": [BRIGHTNESS, SATURATION, WARMTH, TINT]}


def examine_shortcuts(all_images: pa.Table, pictures: Rows) -> tuple[dict[str, list[Cue]], list[Finding]]:
    """Each dataset's cues by its name, and the findings. Unreadable images are left out."""
    picture_hashes = _picture_hashes(all_images, pictures)
    cues = {}
    findings: list[Finding] = []
    for dataset, images in each_dataset(all_images):
        labels = pc.if_else(pc.is_null(images[UNREADABLE]), images[LABEL], None)
        subjects = subjects_of(images, picture_hashes[rows_of_dataset(all_images, dataset)])
        evidence = {name: [numbers(images, column) for column in columns] for name, columns in _EVIDENCE.items()}
        of_files = shortcut_tests(file_cues(images), labels, subjects, most_per_class=MOST_PER_CLASS)
        of_pixels = shortcut_tests(evidence, labels, subjects, most_per_class=MOST_PER_CLASS)
        cues[dataset] = [*_cues(of_files), *_cues(of_pixels)]
        findings += _findings(dataset, of_files)
    return cues, findings


def _picture_hashes(images: pa.Table, pictures: Rows) -> Hashes:
    """From their content, so that the folds do not depend on the order of the rows."""
    least = hashes(as_text(images[IMAGE]))
    np.minimum.at(least, pictures, least.copy())
    return least[pictures]


def _cues(tests: Sequence[ShortcutTest]) -> Iterator[Cue]:
    for test in tests:
        for name, prediction in test.by_cue.items():
            yield Cue(
                name=name,
                species=test.species,
                may_be_evidence=name in _EVIDENCE,
                auc=prediction.auc,
                beats_chance=prediction.beats_chance,
                images=test.images,
                subjects=test.subjects,
            )


def _findings(dataset: str, tests: Sequence[ShortcutTest]) -> Iterator[Finding]:
    if reason := _why_untested(tests):
        message = f"{dataset} was not tested for shortcuts, since {reason}"
        yield Finding(check="untested", severity="warning", message=message, datasets=[dataset])
    for test in tests:
        if not test.shortcuts:
            continue
        auc = max(test.shortcuts.values())
        yield Finding(
            check="shortcut",
            severity="error" if auc >= ERROR_FROM_AUC else "warning",
            message=f"In {dataset}, {test.clause()}. {test.remedy()}",
            datasets=[dataset],
            kind=next(iter(test.shortcuts)),
            auc=auc,
        )
        if test.species is None and auc >= ERROR_FROM_AUC:
            return  # Each species would repeat it.


def _why_untested(tests: Sequence[ShortcutTest]) -> str | None:
    if not tests:
        return "it lacks readable images of bona fide or of attacks. To audit it with another, give both one NAME."
    pooled = tests[0]
    cue, best = max(pooled.by_cue.items(), key=lambda item: item[1].auc)
    if best.beats_chance is not None:
        return None
    reason = f"its subjects are too few to tell one from chance ({pooled.subjects:,})."
    if best.auc >= ERROR_FROM_AUC:
        reason += f" Even so, look at {CUE_NAMES[cue]}, with an AUC of {best.auc:.2f}."
    return reason
