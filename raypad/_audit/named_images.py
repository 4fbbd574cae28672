"""Rows of the audit's table as a finding lists them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from raypad._audit.images import DATASET, LABEL, Rows
from raypad.audit_results import NamedImage

_MOST_NAMED = 100_000


def named_images(images: pa.Table, rows: Rows, **more: Sequence[object]) -> list[NamedImage]:
    """The first of these rows. `more` has further fields, with a value for each row."""
    columns = images.select([DATASET, "filename", LABEL, "split", "subject"])
    columns = columns.rename_columns(["dataset", "filename", "label", "split", "subject"])
    named = []
    for position, cells in enumerate(columns.take(rows[:_MOST_NAMED]).to_pylist()):
        cells["filename"] = cells["filename"] or ""
        named.append(NamedImage(**cells, **{field: values[position] for field, values in more.items()}))
    return named


def named_groups(images: pa.Table, groups: Sequence[Rows]) -> list[NamedImage]:
    """The groups are numbered from 1."""
    numbers = np.repeat(np.arange(1, len(groups) + 1), list(map(len, groups)))
    return named_images(images, np.concatenate(groups), group=numbers.tolist())
