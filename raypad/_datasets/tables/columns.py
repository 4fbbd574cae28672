"""Columns of any Arrow type as the values that raypad works with."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from raypad._datasets.tables.number_check import NumberCheck
from raypad._metrics.hashing import hash_strings
from raypad.errors import InputError

_NO_NUMBER = ["", "na", "n/a", "#n/a", "null", "none", "-"]
_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)$"

_TEXT_TYPES = (pa.string(), pa.large_string())
_PLAIN_TYPES = (pa.null(), pa.bool_(), pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.float32(), pa.float64())


def is_number(cell: str) -> bool:
    """Whether a cell is written as a number, with either decimal mark."""
    return bool(re.match(_NUMBER, cell.lower().replace(",", ".")))


def is_no_number(cell: str) -> bool:
    """Whether a cell is empty, or says that a number is missing."""
    return cell.lower() in _NO_NUMBER


def as_text(column: Any) -> Any:
    """One array of trimmed strings, in which what is empty is null."""
    text = column.cast(pa.large_string())
    if isinstance(text, pa.ChunkedArray):
        text = text.combine_chunks()
    text = pc.utf8_trim_whitespace(text)
    is_empty = pc.equal(pc.binary_length(text), 0)
    return pc.if_else(is_empty, None, text)


def as_filenames(column: Any) -> Any:
    """Names that match whether they were written on Windows, on a Mac or with a leading `./`."""
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        names = column.cast(pa.large_string())
        if isinstance(names, pa.ChunkedArray):
            names = names.chunk(0) if names.num_chunks == 1 else names.combine_chunks()
        if _are_plain_filenames(names):
            return names
    names = pc.replace_substring(as_text(column), "\\", "/")
    if pc.any(pc.starts_with(names, "./")).as_py():
        names = pc.replace_substring_regex(names, r"^(\./)+", "")
    if pc.all(pc.string_is_ascii(names)).as_py():
        return names
    return pc.utf8_normalize(names, "NFC")


def _are_plain_filenames(names: Any) -> bool:
    """Whether `as_filenames` would surely change nothing. Looking at the bytes takes a fraction of its time."""
    if not len(names) or names.null_count:
        return False
    data, bounds = _bytes_and_bounds(names)
    starts = bounds[:-1]
    ends = bounds[1:]
    if (starts == ends).any():
        return False
    text = data[bounds[0] : bounds[-1]]
    if text.max() >= 128 or (text == ord("\\")).any():
        return False
    # All white space in ASCII comes before the exclamation mark.
    first_bytes = data.take(starts)
    last_bytes = data.take(ends - 1)
    return bool(first_bytes.min() > ord(" ") and last_bytes.min() > ord(" ") and (first_bytes != ord(".")).all())


def as_column(values: Any) -> Any:
    """Values in memory, in a form that Arrow takes. A network's output of shape (N, 1) is N values."""
    is_torch_tensor = hasattr(values, "detach")
    if is_torch_tensor:
        return values.tolist()
    if getattr(values, "ndim", 1) > 1:
        array = np.asarray(values)
        return array[:, 0] if array.shape[1:] == (1,) else array.tolist()
    return values


def as_plain(column: Any, place: str) -> Any:
    """Numbers, truth values and text as they are, and any other type as text, if it can be written as such."""
    column = _without_lists_of_one(column)
    value_type = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if column.type in _PLAIN_TYPES or value_type in _TEXT_TYPES:
        return column
    try:
        return column.cast(value_type).cast(pa.large_string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise InputError(f"{place} holds {column.type}. It must hold text or a number in each row.") from None


def _without_lists_of_one(column: Any) -> Any:
    """A column whose lists have one item each stands for those items."""
    if not isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return column
    has_one_item = pc.equal(pc.list_value_length(column), 1)
    return pc.list_element(column, 0) if pc.all(has_one_item, min_count=0).as_py() else column


def as_numbers(column: Any, place: str) -> Any:
    """A whole column as float64, with null where a cell is empty."""
    check = NumberCheck()
    numbers = batch_as_numbers(column, place, check)
    check.finish()
    return numbers


def batch_as_numbers(column: Any, place: str, check: NumberCheck) -> Any:
    """As `as_numbers`, for some rows of a column. The caller finishes `check` after the last."""
    column = _without_lists_of_one(column)
    column_type = column.type
    if pa.types.is_floating(column_type) or pa.types.is_boolean(column_type):
        return column.cast(pa.float64())
    if pa.types.is_nested(column_type) or pa.types.is_temporal(column_type):
        raise InputError(f"{place} holds {column_type}. It must hold one number per row.")
    if pa.types.is_integer(column_type):
        written = column
        numbers = column.cast(pa.float64(), safe=False)
    else:
        written = as_text(as_plain(column, place))
        try:
            numbers = written.cast(pa.float64())
        except pa.ArrowInvalid:
            numbers = _lenient_numbers(written, place, check)
    check.add_numbers(written, numbers, place)
    return numbers


def _lenient_numbers(written: Any, place: str, check: NumberCheck) -> Any:
    """Numbers with decimal commas or typographic minus signs, and words such as `n/a` for a missing one."""
    text = pc.replace_substring(pc.utf8_lower(written), "\N{MINUS SIGN}", "-")
    text = pc.if_else(pc.is_in(text, pa.array(_NO_NUMBER)), None, text)
    # Beside numbers with points, a comma could as well separate thousands.
    if not pc.any(pc.match_substring(text, ".")).as_py():
        check.add_commas(text, place)
        text = pc.replace_substring(text, ",", ".")
    not_numbers = written.filter(pc.invert(pc.match_substring_regex(text, _NUMBER)))
    if len(not_numbers):
        raise InputError(
            f"{place} holds {not_numbers[0].as_py()!r}, which is not a plain number. Write numbers with one kind of "
            "decimal mark and no units or thousands separators, and leave a missing one empty."
        )
    return text.cast(pa.float64())


def encode(column: Any, meaning: Callable[[str], str]) -> tuple[NDArray[np.int32], list[str]]:
    """A code for each row, and the `meaning` of each code.

    `meaning` is called once for each distinct value, and with '' for null.
    """
    if pa.types.is_nested(column.type):
        raise InputError(f"A column of {column.type} cannot name slices. Choose one of text or numbers.")
    if pa.types.is_null(column.type):
        column = column.cast(pa.string())
    encoded = pc.dictionary_encode(column).combine_chunks()
    values = encoded.dictionary.cast(pa.large_string()).to_pylist()
    null_code = len(values)
    values.append(None)

    indices = encoded.indices
    if indices.null_count:
        indices = indices.cast(pa.int32()).fill_null(null_code)
    codes = indices.to_numpy()

    # A dictionary may keep values whose rows were filtered out, and `meaning` must not refuse those.
    used = np.zeros(len(values), bool)
    used[codes] = True
    meanings = [meaning(value or "") if is_used else "" for value, is_used in zip(values, used, strict=True)]
    return codes, meanings


def repeated_values(values: Any) -> Any:
    """Each value that an array without nulls has more than once."""
    first_rows = pc.index_in(values, values).to_numpy()
    is_repeat = first_rows != np.arange(len(values))
    return values.filter(is_repeat).unique()


def hashes(text: Any) -> NDArray[np.uint64]:
    """A hash of each string of an `as_text` array, or of chunks of those, equal on every machine and release."""
    if isinstance(text, pa.ChunkedArray):
        return np.concatenate([np.empty(0, np.uint64), *map(hashes, text.chunks)])
    if text.null_count:
        text = text.fill_null("")
    return hash_strings(*_bytes_and_bounds(text))


def _bytes_and_bounds(text: Any) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """String i of a `large_string` array is `data[bounds[i]:bounds[i + 1]]`."""
    _, offsets, data = text.buffers()
    bounds = np.frombuffer(offsets, np.int64)[text.offset : text.offset + len(text) + 1]
    return np.frombuffer(data or b"", np.uint8), bounds
