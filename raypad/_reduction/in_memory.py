"""What `rates()` is given, as one Arrow table: arrays, tensors, a DataFrame, an Arrow table or a dict."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from raypad._datasets import tables
from raypad._datasets.tables.columns import as_column, as_plain
from raypad._reduction.scores import Scores
from raypad._runtime.names import split_name
from raypad._runtime.options import Higher, TableOptions
from raypad.errors import InputError


def columns_of_arrays(scores: Any, labels: Any, probabilities: Sequence[str]) -> dict[str, Any]:
    """With `probabilities`, which are the texts of that option, `scores` has a column for each of them."""
    columns = {"label": flat(labels, "The labels have the shape {}. Give one label for each image.")}
    if not probabilities:
        columns["score"] = flat(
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
    names = [split_name(text)[1] for text in probabilities]
    if len(set(names)) < len(names):
        raise InputError("probability names a column twice. Give each its own name, as in 'print=a', 'print=b'.")
    is_torch_tensor = hasattr(scores, "detach")
    try:
        return columns | dict(zip(names, np.asarray(scores.tolist() if is_torch_tensor else scores).T, strict=True))
    except ValueError:
        raise InputError(
            f"Some rows of the scores do not have {len(names)} probabilities. Give one for each class."
        ) from None


def _shape(values: Any) -> tuple[int, ...]:
    """Of a list, as far as its first row tells."""
    if hasattr(values, "shape"):
        return tuple(values.shape)
    if isinstance(values, list | tuple):
        return (len(values), *_shape(values[0])) if values else (0,)
    return ()


def flat(values: Any, refusal: str) -> Any:
    """A model with one output gives the shape (N, 1). Any other with two axes gets the `refusal`."""
    shape = _shape(values)
    if shape[1:] not in ((), (1,)):
        raise InputError(refusal.format(shape))
    return values


def _keys_of(table: Any) -> list[Any]:
    is_series = hasattr(table, "keys") and len(_shape(table)) == 1
    if hasattr(table, "keys") and not is_series:
        return list(table.keys())
    if hasattr(table, "column_names"):
        return list(table.column_names)
    raise InputError("rates() needs labels beside an array of scores, or else a table with both.")


def written_columns(table: Any) -> list[str]:
    return [str(key) for key in _keys_of(table)]


def as_arrow(table: Any, options: TableOptions, wanted: Collection[str]) -> tuple[pa.Table, list[str]]:
    """The wanted columns under raypad's names, and the names of all columns."""
    written_names = _keys_of(table)
    positions = tables.name_columns(written_columns(table), options._renames(), "The table")

    try:
        given = pa.table(
            {name: as_column(table[written_names[positions[name]]]) for name in positions if name in wanted}
        )
    except (pa.ArrowException, TypeError) as error:
        raise InputError(f"The columns must be flat, of equal length and of one type each ({error}).") from None
    plain = {name: as_plain(given[name], f"{name!r} in the table") for name in given.column_names}
    return tables.typed(pa.table(plain), "the table"), list(positions)


def as_scores(rows: pa.Table, higher: Higher) -> Scores:
    # An empty table still makes one part.
    starts = range(0, len(rows) or 1, tables.PART_ROWS)
    return Scores(
        model="model",
        dataset="scores",
        higher=higher,
        parts=[rows.slice(start, tables.PART_ROWS) for start in starts],
        columns=rows.column_names,
        rows=len(rows),
    )
