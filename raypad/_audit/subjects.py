"""Subjects that are on both sides of a split."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from raypad._audit.images import folded_codes
from raypad._audit.named_images import named_groups
from raypad._audit.places import datasets_of, groups_by_places, is_leak, listed_places, place_codes
from raypad._runtime.console import counted
from raypad.audit_results import Finding


def subject_findings(images: pa.Table) -> Iterator[Finding]:
    subjects, names = folded_codes(images["subject"])
    places_of_rows, all_places = place_codes(images)
    subjects_and_places = np.unique(subjects * len(all_places) + places_of_rows)
    place_counts = np.bincount(subjects_and_places // len(all_places), minlength=len(names))
    is_spread = (place_counts > 1) & np.array(list(map(bool, names)))

    for places, groups in groups_by_places(images, subjects, np.flatnonzero(is_spread[subjects])).items():
        if not is_leak(places):
            continue
        datasets = datasets_of(places)
        message = (
            f"Each of {listed_places(places)} has images of the same {counted(len(groups), 'subject')}. "
            "A model may know the card, and not the attack. Keep each subject on one side."
        )
        # Datasets that have nothing to do with each other may both count their subjects from 1.
        are_numbered = all(names[subjects[group[0]]].isdigit() for group in groups)
        may_be_chance = are_numbered and len(datasets) == len(places)
        if may_be_chance:
            message += " Their names are bare numbers, so ignore this if each dataset numbers its own."
        details = named_groups(images, groups)
        yield Finding(
            check="subject",
            severity="warning" if may_be_chance else "error",
            message=message,
            datasets=datasets,
            images=[image.filename for image in details],
            details=details,
        )
