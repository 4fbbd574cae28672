"""`--where COLUMN=VALUE`: which rows of a table count."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from raypad._datasets.labels import BONA_FIDE, UNKNOWN, is_bona_fide
from raypad._datasets.tables.columns import encode
from raypad._runtime.options import pairs
from raypad._runtime.text import column_name, folded

# The accepted values of each column. A row must have one of them in every column.
Conditions = Mapping[str, tuple[str, ...]]


def parse_conditions(where: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """Gather texts of the form COLUMN=VALUE by column."""
    conditions: dict[str, tuple[str, ...]] = {}
    for written_column, value in pairs(where):
        column = column_name(written_column)
        conditions[column] = (*conditions.get(column, ()), value)
    return conditions


def filter_rows(table: pa.Table, conditions: Conditions, label_map: Mapping[str, str]) -> pa.Table:
    """The rows that meet the conditions."""
    if not conditions:
        return table
    return table.filter(row_mask(table, conditions, label_map))


def row_mask(table: pa.Table, conditions: Conditions, label_map: Mapping[str, str]) -> NDArray[np.bool_]:
    """Whether each row meets the conditions. The table's columns go by raypad's names for them.

    Case and stray spaces do not count. An empty cell, or one of a column that the table lacks, is `unknown`.
    Labels are compared after `label_map`, and all spellings of bona fide are alike.
    """
    mask = np.ones(len(table), np.bool_)
    for column, values in conditions.items():
        comparable = partial(_comparable_label, label_map) if column == "label" else _comparable_value
        accepted = {comparable(value) for value in values}
        if column in table.column_names:
            codes, distinct_values = encode(table[column], comparable)
            is_accepted = np.array([value in accepted for value in distinct_values])
            mask &= is_accepted[codes]
        else:
            mask &= comparable("") in accepted
    return mask


def _comparable_value(text: str) -> str:
    return folded(text) or UNKNOWN


def _comparable_label(label_map: Mapping[str, str], text: str) -> str:
    label = folded(text)
    for written, meant in label_map.items():
        if folded(written) == label:
            label = folded(meant)
            break
    return BONA_FIDE if is_bona_fide(label) else label
