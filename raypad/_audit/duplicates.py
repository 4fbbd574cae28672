"""Pictures that occur more than once: in one place, on both sides of a split, or under two labels."""

from collections.abc import Iterator, Sequence
from itertools import combinations, filterfalse
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypad._audit.images import LABEL, Rows
from raypad._audit.named_images import named_groups
from raypad._audit.places import Places, datasets_of, groups_by_places, groups_of, is_leak, listed_places
from raypad._datasets.labels import labels_agree
from raypad._datasets.tables.columns import as_text, encode
from raypad._images.measures import SIGNATURE_SIZE
from raypad._metrics.copies import copy_groups
from raypad._runtime.console import counted
from raypad._store.image_index import FORMAT, HEIGHT, IMAGE, JPEG_QUALITY, WIDTH
from raypad._store.measure_tables import SIGNATURE
from raypad.audit_results import Finding


def picture_numbers(images: pa.Table) -> Rows:
    """A number for each row, which copies share. An unreadable image has one to itself."""
    all_rows = np.arange(len(images))
    is_readable = pc.is_valid(images[SIGNATURE]).to_numpy()
    numbers = np.where(is_readable, _file_numbers(images), all_rows)
    is_distinct = is_readable & (numbers == all_rows)
    distinct_rows = np.flatnonzero(is_distinct)
    if len(distinct_rows):
        signatures = images[SIGNATURE].filter(is_distinct).combine_chunks()
        cells = np.frombuffer(signatures.buffers()[1], np.int8).reshape(-1, SIGNATURE_SIZE)
        all_rows[distinct_rows] = distinct_rows[copy_groups(cells[signatures.offset :][: len(signatures)])]
    return np.asarray(all_rows[numbers])


def _file_numbers(images: pa.Table) -> Rows:
    """For each row, the first one that has the same bytes."""
    return np.asarray(pc.index_in(images[IMAGE], images[IMAGE]).to_numpy(), np.int64)


def _series_numbers(images: pa.Table) -> Rows:
    """Images of one subject that were saved alike share a number. It is -1 for one with no subject.

    None of a series was resized or recompressed from another, so those that look alike are frames of a still camera.
    """
    facts = [as_text(images[name]).fill_null("") for name in (FORMAT, WIDTH, HEIGHT, JPEG_QUALITY)]
    keys = pc.binary_join_element_wise(*facts, images["subject"], pa.scalar(" ", pa.large_string()))
    return np.asarray(pc.index_in(keys, keys, skip_nulls=True).fill_null(-1).to_numpy(), np.int64)


def duplicate_findings(images: pa.Table, pictures: Rows) -> Iterator[Finding]:
    files = _file_numbers(images)
    series = _series_numbers(images)
    label_codes, labels = encode(images[LABEL], str)

    def has_two_labels(group: Rows) -> bool:
        stated = {labels[code] for code in label_codes[group].tolist()} - {""}
        return not all(labels_agree(*pair) for pair in combinations(stated, 2))

    repeated_rows = np.flatnonzero(np.bincount(pictures)[pictures] > 1)
    for places, groups in groups_by_places(images, pictures, repeated_rows).items():
        where = listed_places(places)
        if disputed := list(filter(has_two_labels, groups)):
            message = f"In {where}, {_pictures_are(disputed)} there under two labels. Correct the wrong ones."
            yield _finding(images, places, disputed, message, kind="labels", severity="error")
        if is_leak(places):
            message = (
                f"{_pictures_are(groups)} in each of {where}, as the same file or a near copy. "
                "A model that has seen one side is flattered on the other. Keep each picture on one side."
            )
            yield _finding(images, places, groups, message, kind="leak", severity="error")
            continue
        undisputed = []
        for group in filterfalse(has_two_labels, groups):
            are_frames = series[group[0]] >= 0 and not np.ptp(series[group])
            undisputed += [same for same in groups_of(files, group) if len(same) > 1] if are_frames else [group]
        exact = [group for group in undisputed if not np.ptp(files[group])]
        near = [group for group in undisputed if np.ptp(files[group])]
        for kind, alike, how in (("exact", exact, "byte for byte"), ("near", near, "with small changes")):
            if alike:
                spare = counted(sum(map(len, alike)) - len(alike), "image")
                message = (
                    f"In {where}, {_pictures_are(alike)} repeated {how}. Copies weigh too much in rates and make "
                    f"intervals too narrow. Keeping one of each would remove {spare}."
                )
                yield _finding(images, places, alike, message, kind=kind, severity="warning")


def _pictures_are(groups: Sequence[Rows]) -> str:
    return f"{counted(len(groups), 'picture')} {'is' if len(groups) == 1 else 'are'}"


def _finding(
    images: pa.Table,
    places: Places,
    groups: Sequence[Rows],
    message: str,
    *,
    kind: str,
    severity: Literal["error", "warning"],
) -> Finding:
    details = named_groups(images, groups)
    return Finding(
        check="duplicate",
        severity=severity,
        message=message,
        datasets=datasets_of(places),
        kind=kind,
        images=[image.filename for image in details],
        details=details,
    )
