"""From a part's table to the rows that count: selected, labelled, on raypad's scale and sorted into cells."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from raypad._datasets.labels import BONA_FIDE, UNKNOWN, is_bona_fide, label_of
from raypad._datasets.tables.columns import encode
from raypad._metrics.curve import Floats
from raypad._runtime.console import counted, some
from raypad._runtime.options import Higher
from raypad._runtime.text import folded, tidy
from raypad.errors import InputError

FAILED = np.inf
MOST_LISTED = 1_000_000
MOST_CELLS = 50_000


class NoRowsError(InputError):
    """The input is empty, or `--where` has left nothing of it."""


class Cell(NamedTuple):
    """One label within one combination of the `--by` columns' values. Every slice is a union of cells."""

    label: str
    values: tuple[str, ...]


@dataclass(frozen=True)
class RowSelection:
    """`excluded` is None when failures are rejected, else the filenames to drop along with the model's own failures."""

    by: tuple[str, ...]
    where: Mapping[str, tuple[str, ...]]
    label_map: Mapping[str, str]
    higher: Higher
    excluded: pa.Array | None
    place: str


@dataclass(frozen=True)
class Rows:
    """`cell` indexes `cells`. `kept` is False where a row is excluded, and None if there is no exclusion."""

    table: pa.Table
    scores: Floats
    cell: NDArray[np.uint16]
    cells: list[Cell]
    kept: NDArray[np.bool_] | None


def too_many_cells(by: tuple[str, ...]) -> InputError:
    return InputError(
        f"The labels and --by {', '.join(by)} make over {MOST_CELLS:,} combinations. Choose columns with fewer values."
    )


def filtered(table: pa.Table, where: Mapping[str, tuple[str, ...]], label_map: Mapping[str, str]) -> pa.Table:
    for name, values in where.items():
        meaning = partial(_comparable, name, label_map)
        codes, texts = _encoded(table, name, meaning)
        table = table.filter(np.isin(texts, list(map(meaning, values)))[codes])
    return table


def select(table: pa.Table, selection: RowSelection) -> Rows:
    table = filtered(table, selection.where, selection.label_map)
    given = table["score"].to_numpy()
    # Adding to 0.0 turns -0.0 into 0.0.
    scores = 0.0 + given if selection.higher == "attack" else 0.0 - given
    failed = ~np.isfinite(scores)
    scores[failed] = FAILED
    kept = None if selection.excluded is None else ~failed
    if kept is not None and len(selection.excluded or ()):
        kept &= ~pc.is_in(table["filename"], selection.excluded).to_numpy()
    return Rows(table, scores, *_cells(table, selection), kept)


def _comparable(column: str, label_map: Mapping[str, str], text: str) -> str:
    if column != "label":
        return folded(text) or UNKNOWN
    label = next((folded(value) for key, value in label_map.items() if folded(key) == folded(text)), folded(text))
    return BONA_FIDE if is_bona_fide(label) else label


def _encoded(table: pa.Table, name: str, meaning: partial[str]) -> tuple[NDArray[np.int32], list[str]]:
    if name in table.column_names:
        return encode(table[name], meaning)
    return np.zeros(len(table), np.int32), [meaning("")]


def _label(label_map: Mapping[str, str], text: str) -> str:
    return label_of(text, label_map) if text.strip() else ""


def _value(text: str) -> str:
    return tidy(text) or UNKNOWN


def _cells(table: pa.Table, selection: RowSelection) -> tuple[NDArray[np.uint16], list[Cell]]:
    try:
        cell, labels = _encoded(table, "label", partial(_label, selection.label_map))
    except InputError as error:
        raise InputError(f"In {selection.place}: {error}") from None
    keys = [(label,) for label in labels]
    for column in selection.by:
        codes, values = _encoded(table, column, partial(_value))
        if max(len(keys), len(values)) > MOST_CELLS:
            raise too_many_cells(selection.by)
        if len(keys) * len(values) > MOST_CELLS:
            combined, cell = np.unique(cell.astype(np.int64) * len(values) + codes, return_inverse=True)  # type: ignore[assignment]
        else:
            combined, cell = np.arange(len(keys) * len(values)), cell.astype(np.int32) * len(values) + codes
        keys = [(*keys[code // len(values)], values[code % len(values)]) for code in combined.tolist()]
    if len(keys) > MOST_CELLS:
        raise too_many_cells(selection.by)

    # Spellings of one label have separate codes so far.
    numbers: dict[Cell, int] = {}
    renumbered = np.zeros(len(keys), np.uint16)
    for code in np.flatnonzero(np.bincount(cell, minlength=1)):
        renumbered[code] = numbers.setdefault(Cell(keys[code][0], keys[code][1:]), len(numbers))
    cells, numbered = list(numbers), renumbered.take(cell)
    if blank := [number for number, each in enumerate(cells) if not each.label]:
        rows = table.filter(np.isin(numbered, blank))
        names = (
            f": {some(rows['filename'][:5].fill_null('').to_pylist(), len(rows))}"
            if "filename" in rows.column_names
            else ""
        )
        raise InputError(f"{selection.place} has {counted(len(rows), 'row')} with no label{names}. Give each one.")
    return numbered, cells
