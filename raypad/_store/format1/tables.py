"""Reading the score tables of format 1."""

import re
from collections.abc import Mapping

import pyarrow as pa

from raypad._datasets.packing import DIGEST
from raypad._runtime import files
from raypad._runtime.text import column_name
from raypad._store.table_folders import gone_error
from raypad.errors import RunError

_TABLE_NAME = re.compile(r"(?P<unit>[0-9a-f]{24})\.arrow")


def tables_among(listing: Mapping[str, files.File]) -> dict[str, files.File]:
    """Those of a model's files that are tables of format 1, by their unit's fingerprint."""
    return {match["unit"]: file for name, file in listing.items() if (match := _TABLE_NAME.fullmatch(name))}


def read_table(file: files.File) -> pa.Table | None:
    """None for a damaged one. It may raise TableGoneError."""
    try:
        with files.opened(file) as stream:
            return pa.ipc.open_file(stream, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
    except files.DamagedError:
        return None
    except RunError:
        if files.stat(file.uri) is None:
            raise gone_error(file.uri) from None
        raise


def stated_digests(table: pa.Table) -> pa.ChunkedArray | None:
    """The hashes that a shard, or a table made from it, states for its images."""
    for name in table.column_names:
        if column_name(name) == DIGEST:
            return table[name]
    return None
