"""`--where COLUMN=VALUE` and `COLUMN!=VALUE`: which rows of a table count."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from raypad._datasets.labels import UNKNOWN, plain_label
from raypad._datasets.tables.columns import encode
from raypad._runtime.options import pairs
from raypad._runtime.text import column_name, folded


class Condition(NamedTuple):
    """One `--where`, which reads as it was typed."""

    column: str
    value: str
    is_negated: bool

    def __str__(self) -> str:
        return f"{self.column}{'!=' if self.is_negated else '='}{self.value}"


# By column. In each, a row must have one of the values that are asked for, and none of the negated ones.
Conditions = Mapping[str, tuple[Condition, ...]]


class Matches(NamedTuple):
    """Which rows meet the conditions, and the conditions whose value any row has, whether it is kept or not."""

    mask: NDArray[np.bool_]
    found: list[Condition]


def parse_conditions(where: Sequence[str]) -> dict[str, tuple[Condition, ...]]:
    conditions: dict[str, tuple[Condition, ...]] = {}
    for name, value in pairs(where):
        column = column_name(name.removesuffix("!"))
        condition = Condition(column, value, is_negated=name.endswith("!"))
        conditions[column] = (*conditions.get(column, ()), condition)
    return conditions


def listed(conditions: Conditions) -> list[Condition]:
    return [condition for of_column in conditions.values() for condition in of_column]


def filter_rows(table: pa.Table, conditions: Conditions, label_map: Mapping[str, str]) -> pa.Table:
    """The rows that meet the conditions."""
    if not conditions:
        return table
    return table.filter(row_mask(table, conditions, label_map))


def row_mask(table: pa.Table, conditions: Conditions, label_map: Mapping[str, str]) -> NDArray[np.bool_]:
    """Whether each row meets the conditions."""
    return match_rows(table, conditions, label_map).mask


def match_rows(table: pa.Table, conditions: Conditions, label_map: Mapping[str, str]) -> Matches:
    """The table's columns go by raypad's names for them.

    Case and stray spaces do not count. An empty cell, or one of a column that the table lacks, is `unknown`.
    Labels are compared by their meaning.
    """
    mask = np.ones(len(table), np.bool_)
    found = []
    for column, of_column in conditions.items():
        comparable = partial(_comparable_label, label_map) if column == "label" else _comparable_value
        cells = table[column] if column in table.column_names else pa.chunked_array([pa.nulls(len(table))])
        codes, values = encode(cells, comparable)
        asked = {comparable(condition.value) for condition in of_column if not condition.is_negated}
        negated = {comparable(condition.value) for condition in of_column if condition.is_negated}
        is_kept = [(not asked or value in asked) and value not in negated for value in values]
        mask &= np.array(is_kept)[codes]
        found += [condition for condition in of_column if comparable(condition.value) in values]
    return Matches(mask, found)


def _comparable_value(text: str) -> str:
    return folded(text) or UNKNOWN


def _comparable_label(label_map: Mapping[str, str], text: str) -> str:
    return plain_label(text, label_map) or UNKNOWN
