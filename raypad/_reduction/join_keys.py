"""`--join`: the key by which a row of scores finds its row of labels."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypad._reduction.buckets import scatter_rows
from raypad._reduction.scores import Part, table_of
from raypad._reduction.tasks import map_parts
from raypad._runtime.workers import Handle, Workers
from raypad.errors import InputError

# Users' columns are in lower case, so none has this name.
_KEY = "Key"
_FOLDERS = r"^.*/"
# The `.01` of `card.01` is part of its name.
_EXTENSION = r"\.([A-Za-z][A-Za-z0-9]{1,3}|3gp)$"


def key_column(join: str) -> str:
    return "filename" if join == "filename" else _KEY


def stems(filenames: pa.Array) -> pa.Array:
    """Without their folders and extensions."""
    return pc.replace_substring_regex(pc.replace_substring_regex(filenames, _FOLDERS, ""), _EXTENSION, "")


def first_rows(parts: Sequence[Handle], join: str, workers: Workers) -> list[int]:
    """How many rows come before each part, and then all of them. Only a join by row needs to know."""
    lengths = map_parts(workers, _length, parts) if join == "row" else [0] * len(parts)
    return list(accumulate(lengths, initial=0))


def _length(part: Part) -> int:
    return len(table_of(part))


def scatter_by_key(part: Part, count: int, join: str, first_row: int) -> list[pa.Table]:
    """The part's rows in each of `count` buckets, with their keys."""
    table = table_of(part)
    if join == "stem":
        table = table.append_column(_KEY, stems(table["filename"]))
    elif join == "row":
        numbers = pa.array(np.arange(1, len(table) + 1) + first_row).cast(pa.large_string())
        table = table.append_column(_KEY, numbers)
        if "filename" not in table.column_names:
            table = table.append_column("filename", pc.utf8_replace_slice(numbers, 0, 0, "row "))
    return scatter_rows(table, count, key_column(join))


def refuse_shared_stems(table: pa.Table, place: str) -> None:
    filenames = table["filename"]
    first_with_stem = filenames.take(pc.index_in(table[_KEY], table[_KEY].combine_chunks()))
    row = pc.index(pc.not_equal(filenames, first_with_stem), True).as_py()
    if row >= 0:
        raise InputError(
            f"--join stem cannot tell {first_with_stem[row].as_py()!r} from {filenames[row].as_py()!r} in {place}. "
            "Write the filenames the same way in both tables, and leave --join out."
        )
