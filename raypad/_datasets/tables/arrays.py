"""NumPy's `.npy` files: a list of scores, a matrix with a row for each image, or records with named fields."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from raypad._datasets.tables import headers
from raypad._datasets.tables.headers import Header, Outline
from raypad._runtime import files
from raypad._runtime.options import TableReading
from raypad.errors import InputError

_BATCH_ROWS = 1 << 20
_MOST_COLUMNS = 1000
_HOW_TO_ADD_LABELS = (
    "A .npy file of one column names no images. Give --labels TABLE --join row for labels in the same order, or save "
    "numpy.column_stack([labels, scores]) and give --header label,score."
)


def outline(file: files.File, reading: TableReading) -> Outline:
    place = files.redacted(file.uri)
    array = _load(file)
    if array.dtype.names:
        return headers.named_outline(array.dtype.names, len(array), reading, place)
    first_rows = [tuple(map(str, row)) for row in array[: headers.HEAD_LINES]]
    found = headers.nameless_outline(first_rows, len(array), reading, place)
    return replace(found, advice=_HOW_TO_ADD_LABELS) if array.shape[1] == 1 else found


def read_rows(file: files.File, header: Header, wanted: Sequence[str]) -> Iterator[pa.Table]:
    """The rows, in those of the columns '0', '1' and so on that are `wanted`."""
    array = _load(file)
    for start in range(0, len(array), _BATCH_ROWS):
        rows = array[start : start + _BATCH_ROWS]
        columns = {}
        for position in map(int, wanted):
            name = header.names[position]
            values = rows[name] if rows.dtype.names else rows[:, position]
            columns[str(position)] = _as_arrow(values, f"{name!r} in {files.redacted(file.uri)}")
        yield pa.table(columns)


def _as_arrow(values: Any, place: str) -> pa.Array:
    native = values.astype(values.dtype.newbyteorder("="))
    try:
        # Only by way of Python do strings lose the zeros that pad them.
        column = pa.array(native.tolist() if native.ndim > 1 or native.dtype.kind in "SU" else native)
        column.validate(full=True)
    except (pa.ArrowException, ValueError, TypeError, SystemError):
        raise InputError(f"{place} holds {values.dtype} that cannot be read. Save it as float64 or as text.") from None
    return column


def _load(file: files.File) -> Any:
    """Records, or a matrix."""
    place = files.redacted(file.uri)
    with files.opened(file) as stream:
        stored = io.BytesIO(stream.read())
    try:
        array = np.lib.format.read_array(stored, allow_pickle=False)
    except Exception as error:  # NumPy passes on whatever Python's parser makes of a damaged header.
        if "allow_pickle" in str(error):
            raise InputError(
                f"{place} holds pickled Python objects, which can run code. Save plain numbers or text, or a CSV file."
            ) from None
        raise InputError(f"{place} is not a NumPy array, or is damaged ({error}). Save it again.") from None
    if stored.read(1):
        raise InputError(f"{place} has more after its first array. Join the arrays, and save them as one.")
    if not array.size or not array.itemsize:
        raise InputError(f"{place} is empty. It needs a row for each image.")

    if array.ndim == 1:
        return array if array.dtype.names else array[:, np.newaxis]
    if array.ndim != 2 or array.dtype.names or array.shape[1] > _MOST_COLUMNS:
        raise InputError(f"{place} has the shape {array.shape}. Save one row for each image, such as (N,) or (N, 2).")
    return array
