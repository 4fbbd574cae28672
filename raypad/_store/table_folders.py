"""A folder of Arrow tables that are written once and never changed. It is what the store's per-image data lies in.

Anyone may add a table at any time. To compact or to remove rows, the new table is written first and the old ones are
removed after it. So a kill at any moment leaves every row at least once, and readers put up with seeing one twice.
"""

import re
import secrets
import socket
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import pyarrow as pa

from raypad._datasets.tables import consecutive
from raypad._runtime import files
from raypad._runtime.console import say
from raypad._runtime.workers import Workers, values_of_each
from raypad.errors import RunError

_T = TypeVar("_T")

_NAME = re.compile(r"(?P<time>[0-9a-f]+)-(?P<kind>\w+)-(?P<rows>\d+)-(?P<checksum>[0-9a-f]{8})-[0-9a-f]+\.arrow")

# Tables are merged up to these sizes, and one that is half as large is left alone.
_FULL_ROWS = 1_000_000
_FULL_BYTES = 256 << 20
_MERGED_AT_ONCE = 4000
# A few small tables cost less to read than to merge after every run.
_SMALL_TABLES_LEFT = 3
_READING_ATTEMPTS = 10

# From tables of one kind, newest first, to one table that has each of their rows once.
Merge = Callable[[Sequence[pa.Table]], pa.Table]


class TableGoneError(RunError):
    """A table was listed, and then merged or removed by someone else."""


@dataclass(frozen=True)
class StoredTable:
    """Tables of one `kind` have the same columns. One that a dry run made is only `held`, and has no file."""

    file: files.File
    kind: str
    rows: int
    checksum: int
    is_removable: bool
    held: bytes | None = field(default=None, repr=False)

    def read(self) -> pa.Table | None:
        """None for a damaged table. It is removed, so that its rows are made again."""
        # A second request tells damage on the way from damage in storage.
        for _ in range(2):
            data = self.held or self._download()
            if zlib.crc32(data) == self.checksum:
                return pa.ipc.open_file(data, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
        say(f"{files.redacted(self.file.uri)} is damaged. What it held is worked out again.")
        if self.is_removable:
            files.remove(self.file.uri)
        return None

    def _download(self) -> bytes:
        try:
            return files.read(self.file.uri)
        except FileNotFoundError:
            raise gone_error(self.file.uri) from None


def gone_error(uri: str) -> TableGoneError:
    return TableGoneError(
        f"{files.redacted(uri)} cannot be found from {socket.gethostname()}. Either it was pruned during the run "
        "(run again), or it is a local path that the cluster's nodes do not share (use object storage)."
    )


@dataclass(frozen=True)
class TableFolder:
    """A dry run's folder is not `writable`."""

    uri: str
    writable: bool = True

    def listing(self) -> dict[str, files.File]:
        """Every file by its name. A listing that a merge overtakes may lack both the old tables and the new one."""
        listed = files.list_files(self.uri)
        while True:
            earlier = listed
            listed = files.list_files(self.uri)
            if earlier.keys() <= listed.keys():
                return listed

    def tables(self) -> list[StoredTable]:
        """Newest first."""
        return self.tables_among(self.listing().values())

    def tables_among(self, listed: Iterable[files.File]) -> list[StoredTable]:
        tables = []
        for file in sorted(listed, key=lambda file: file.uri, reverse=True):
            if name := _NAME.fullmatch(file.uri.rpartition("/")[2]):
                checksum = int(name["checksum"], 16)
                tables.append(StoredTable(file, name["kind"], int(name["rows"]), checksum, self.writable))
        return tables

    def add(self, kind: str, table: pa.Table, *, durable: bool = False) -> StoredTable:
        """Write a table whole or not at all. Make it `durable` if other files are to be removed on its account."""
        sink = pa.BufferOutputStream()
        options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
        with pa.ipc.new_file(sink, table.schema, options=options) as writer:
            writer.write_table(table.combine_chunks())
        data = sink.getvalue().to_pybytes()

        checksum = zlib.crc32(data)
        name = f"{time.time_ns():016x}-{kind}-{len(table)}-{checksum:08x}-{secrets.token_hex(4)}.arrow"
        file = files.File(f"{self.uri}/{name}", len(data), version="")
        if not self.writable:
            return StoredTable(file, kind, len(table), checksum, is_removable=False, held=data)
        files.write(file.uri, data, durable=durable)
        return StoredTable(file, kind, len(table), checksum, is_removable=True)

    def replace(self, old: Sequence[StoredTable], kind: str, table: pa.Table) -> None:
        """Put `table` in the place of the `old` ones."""
        if len(table):
            self.add(kind, table, durable=True)
        self.remove(stored.file for stored in old)

    def remove(self, unwanted: Iterable[files.File]) -> None:
        if self.writable:
            files.remove_all([file.uri for file in unwanted])

    def compact(self, tables: Sequence[StoredTable], merge: Merge, workers: Workers) -> bool:
        """Merge the small ones among these tables, if they are more than a few. Says whether any were."""
        small_by_kind = defaultdict(list)
        for table in tables:
            if table.rows < _FULL_ROWS // 2 and table.file.size < _FULL_BYTES // 2:
                small_by_kind[table.kind].append(table)
        batches = []
        for small in small_by_kind.values():
            if len(small) > _SMALL_TABLES_LEFT:
                batches += [batch for batch in mergeable_batches(small) if len(batch) > 1]
        if not batches or not self.writable:
            return False
        values_of_each(workers, self._merge, batches, merge)
        return True

    def _merge(self, batch: Sequence[StoredTable], merge: Merge) -> None:
        if tables := read_intact(batch):
            self.replace(batch, batch[0].kind, merge(tables))


def mergeable_batches(tables: Sequence[StoredTable]) -> list[Sequence[StoredTable]]:
    """Neighbours that together make one table."""
    runs = consecutive(
        [(table.rows, table.file.size, 1) for table in tables], (_FULL_ROWS, _FULL_BYTES, _MERGED_AT_ONCE)
    )
    return [tables[run.start : run.stop] for run in runs]


def read_intact(tables: Sequence[StoredTable]) -> list[pa.Table]:
    """Those that are not damaged, in their order."""
    if all(files.is_local(table.file.uri) for table in tables):
        contents = [table.read() for table in tables]
    else:
        contents = list(files.in_threads(StoredTable.read, tables))
    return [table for table in contents if table is not None]


def retrying(list_and_read: Callable[[], _T]) -> _T:
    """Start again whenever another process has merged a table that this one had listed."""
    for _ in range(_READING_ATTEMPTS - 1):
        try:
            return list_and_read()
        except TableGoneError:
            continue
    return list_and_read()
