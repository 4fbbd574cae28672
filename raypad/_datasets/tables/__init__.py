"""The one reader of users' tables: text, Excel, JSON, NumPy, Parquet or Arrow, as one file or a prefix of many.

`open_source` looks at a table and cuts it into pieces. `stream` and `read` then give the rows of pieces.
"""

from raypad._datasets.tables.grouping import consecutive
from raypad._datasets.tables.naming import name_columns, require_columns
from raypad._datasets.tables.reading import concatenate, read, stream, typed
from raypad._datasets.tables.sources import Piece, Source, inspect_source
from raypad._datasets.tables.unused_options import name_unused_options
from raypad._runtime.console import say
from raypad._runtime.options import TableReading

__all__ = [
    "PART_ROWS",
    "Piece",
    "Source",
    "concatenate",
    "consecutive",
    "name_columns",
    "name_unused_options",
    "open_source",
    "read",
    "require_columns",
    "stream",
    "typed",
]

# How many rows one process holds at a time.
PART_ROWS = 4_000_000


def open_source(location: str, reading: TableReading, *, quiet: bool = False) -> Source:
    """Read a table's headers and footers. Unless `quiet`, say which files, sheets and lines are passed over."""
    source = inspect_source(location, reading, piece_rows=PART_ROWS // 2)
    if not quiet:
        for remark in source.remarks:
            say(remark)
    return source
