"""Columns of any Arrow type as the values that raypad works with."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from raypad._metrics.hashing import hash_strings
from raypad.errors import InputError

_NO_NUMBER = ["", "na", "n/a", "#n/a", "null", "none", "-"]
_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)$"


def as_text(column: Any) -> Any:
    """One array of strings, in which what is empty is null."""
    text = column.cast(pa.large_string())
    text = pc.utf8_trim_whitespace(text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text)
    return pc.if_else(pc.equal(pc.binary_length(text), 0), None, text)


def as_filenames(column: Any) -> Any:
    """Names that match whether they were written on Windows, on a Mac or with a leading `./`."""
    names = pc.replace_substring(as_text(column), "\\", "/")
    if pc.any(pc.starts_with(names, "./")).as_py():
        names = pc.replace_substring_regex(names, r"^(\./)+", "")
    return names if pc.all(pc.string_is_ascii(names)).as_py() else pc.utf8_normalize(names, "NFC")


def as_numbers(column: Any, place: str) -> Any:
    """float64, with null where a cell is empty."""
    kind = column.type
    if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return column.cast(pa.float64(), safe=False)
    if pa.types.is_nested(kind):
        raise InputError(f"{place} holds {kind}. It must hold one number per row.")
    written = as_text(column)
    try:
        return written.cast(pa.float64())
    except pa.ArrowInvalid:
        text = pc.replace_substring(pc.utf8_lower(written), "\N{MINUS SIGN}", "-")
    text = pc.if_else(pc.is_in(text, pa.array(_NO_NUMBER)), None, text)
    # Beside numbers with points, a comma could as well separate thousands.
    if not pc.any(pc.match_substring(text, ".")).as_py():
        text = pc.replace_substring(text, ",", ".")
    if len(wrong := written.filter(pc.invert(pc.match_substring_regex(text, _NUMBER)))):
        raise InputError(
            f"{place} holds {wrong[0].as_py()!r}, which is not a plain number. Write numbers with one kind of "
            "decimal mark and no units or thousands separators, and leave a missing one empty."
        )
    return text.cast(pa.float64())


def encode(column: Any, meaning: Callable[[str], str]) -> tuple[NDArray[np.int32], list[str]]:
    """A code per row and the `meaning` of each code, asked once for each value. A null is asked as ''."""
    if pa.types.is_nested(column.type):
        raise InputError(f"A column of {column.type} cannot name slices. Choose one of text or numbers.")
    column = column.cast(pa.string()) if pa.types.is_null(column.type) else column
    encoded = pc.dictionary_encode(column).combine_chunks()
    values = [*encoded.dictionary.cast(pa.large_string()).to_pylist(), None]
    indices = encoded.indices
    codes = (indices.cast(pa.int32()).fill_null(len(values) - 1) if indices.null_count else indices).to_numpy()
    used = np.zeros(len(values), bool)
    used[codes] = True  # A dictionary may keep values whose rows were filtered out.
    return codes, [meaning(value or "") if use else "" for value, use in zip(values, used, strict=True)]


def hashes(text: Any) -> NDArray[np.uint64]:
    """A hash of each string of an `as_text` array, equal on every machine and in every release."""
    text = text.fill_null("")
    _, offsets, data = text.buffers()
    bounds = np.frombuffer(offsets, np.int64)[text.offset : text.offset + len(text) + 1]
    return hash_strings(np.frombuffer(data or b"", np.uint8), bounds)
