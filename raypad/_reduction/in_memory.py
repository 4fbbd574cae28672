"""What `rates()` is given, as one Arrow table: arrays, tensors, a DataFrame, an Arrow table or a dict."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from raypad._datasets import tables
from raypad._runtime.names import split_name
from raypad._runtime.options import TableOptions
from raypad.errors import InputError


def columns_of_arrays(scores: Any, labels: Any, probabilities: Sequence[str]) -> dict[str, Any]:
    """With `probabilities`, which are the texts of that option, `scores` has a column for each of them."""
    columns = {"label": _flat(labels, "The labels have the shape {}. Give one label for each image.")}
    if not probabilities:
        columns["score"] = _flat(
            scores,
            "The scores have the shape {}. Give one score for each image or, if these are the probabilities of "
            "classes, name each column's class, as in probability=['bona_fide', 'print', 'screen'].",
        )
        return columns
    if _shape(scores)[1:] != (len(probabilities),):
        raise InputError(
            f"probability names {len(probabilities)} classes, but the scores have the shape {_shape(scores)}. "
            "Give a row for each image, and a column for each class."
        )
    for text, values in zip(probabilities, np.asarray(_without_torch(scores)).T, strict=True):
        _, column = split_name(text)
        columns[column] = values
    return columns


def _shape(values: Any) -> tuple[int, ...]:
    """Of a list, as far as its first row tells."""
    if hasattr(values, "shape"):
        return tuple(values.shape)
    if isinstance(values, list | tuple):
        return (len(values), *_shape(values[0])) if values else (0,)
    return ()


def _without_torch(values: Any) -> Any:
    is_tensor = hasattr(values, "detach")
    return values.tolist() if is_tensor else values


def _flat(values: Any, refusal: str) -> Any:
    """A model with one output gives the shape (N, 1). Any other with two axes gets the `refusal`."""
    shape = _shape(values)
    if len(shape) < 2:
        return values
    if shape[1:] != (1,):
        raise InputError(refusal.format(shape))
    return np.asarray(_without_torch(values))[:, 0]


def as_arrow(table: Any, options: TableOptions, wanted: Collection[str]) -> tuple[pa.Table, list[str]]:
    """The wanted columns under raypad's names, and the names of all columns."""
    if hasattr(table, "keys"):
        written_names = list(table.keys())
    elif hasattr(table, "column_names"):
        written_names = table.column_names
    else:
        raise InputError("rates() needs labels beside an array of scores, or else a table with both.")
    names = [str(name) for name in written_names]
    tables.name_unused_options(options, [], roles=wanted, other_columns=names)
    positions = tables.name_columns(names, options._renames(), "The table")

    columns = {}
    for name, position in positions.items():
        if name in wanted:
            refusal = f"The column {name!r} has the shape {{}}. Give one value for each image."
            columns[name] = _without_torch(_flat(table[written_names[position]], refusal))
    try:
        arrow_table = pa.table(columns)
    except (pa.ArrowException, TypeError) as error:
        raise InputError(f"The columns must be flat, of equal length and of one type each ({error}).") from None
    return tables.typed(arrow_table, "the table"), list(positions)
