"""The one reader of users' tables: CSV, Excel, Parquet or Arrow, as one file or a prefix of many."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq

from raypad._datasets.tables import spreadsheets
from raypad._datasets.tables.columns import as_filenames, as_numbers
from raypad._runtime import files
from raypad._runtime.text import column_name
from raypad.errors import InputError

PART_ROWS = 4_000_000

_Format = Literal["parquet", "arrow", "sheet"]
_FORMATS: dict[_Format, tuple[str, ...]] = {
    "parquet": (".parquet", ".pq"),
    "arrow": (".arrow", ".feather", ".ipc"),
    "sheet": (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".xlsx"),
}
_ROLES = {"filename", "label", "score", "country", "subject", "split", "quad", "class", "probe_subject", "enrolled"}
_TEXT_BYTES_PER_ROW = 20


@dataclass(frozen=True)
class Piece:
    """Rows of one file: these row groups or record batches, or else all. A sheet's `rows` is an estimate."""

    file: files.File
    format: _Format
    rows: int
    columns: Mapping[str, str]  # raypad's name for a column -> the file's
    groups: tuple[int, ...] | None = None
    header: spreadsheets.Header | None = None


@dataclass(frozen=True)
class Source:
    """A table that has been looked at but not yet read."""

    location: str
    pieces: tuple[Piece, ...]

    @property
    def rows(self) -> int:
        return sum(piece.rows for piece in self.pieces)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for piece in self.pieces for name in piece.columns))

    @property
    def fingerprint(self) -> str:
        return files.fingerprint([(p.file.uri, p.file.size, p.file.version) for p in self.pieces])

    def require(self, *names: str) -> None:
        for piece in self.pieces:
            require_columns(names, piece.columns, files.redacted(piece.file.uri))


def require_columns(names: Iterable[str], columns: Collection[str], place: str) -> None:
    for name in names:
        if name not in columns:
            raise InputError(
                f"{place} has no column {name!r}; it has {', '.join(map(repr, columns)) or 'none'}. "
                f"Add it, or say which one to use with --column {name}=COLUMN."
            )


def open_source(location: str, renames: Mapping[str, str]) -> Source:
    uri = files.absolute(location)
    if file := files.stat(uri):
        listed_files = [file]
    else:
        listed = files.list_files(uri)
        listed_files = [file for name, file in listed.items() if _format(name) and not files.is_hidden(name)]
    if not listed_files:
        raise InputError(f"There is no CSV, Excel, Parquet or Arrow file at {files.redacted(uri)}. Check the path.")
    looked = files.in_threads(lambda file: _pieces(file, renames), listed_files, 1 if files.is_local(uri) else 16)
    return Source(files.redacted(uri), tuple(piece for pieces in looked for piece in pieces))


def _format(name: str) -> _Format | None:
    return next((kind for kind, endings in _FORMATS.items() if name.lower().endswith(endings)), None)


def name_columns(written: Sequence[str], renames: Mapping[str, str], place: str) -> dict[str, int]:
    """The position of each column by raypad's name for it. Nameless ones, such as a pandas index, are left out."""
    names = [column_name(name) for name in written]
    displaced = {role for column, role in renames.items() if column in names} - renames.keys()
    positions: dict[str, int] = {}
    for position, name in enumerate(names):
        if name and name not in displaced and not name.startswith(("unnamed: ", "__index_level_")):
            if (role := renames.get(name, name)) in positions:
                raise InputError(f"{place} has two columns named {role!r}. Rename or remove one.")
            positions[role] = position
    return positions


def _pieces(file: files.File, renames: Mapping[str, str]) -> list[Piece]:
    place, kind = files.redacted(file.uri), _format(file.uri) or "sheet"
    if kind == "sheet":
        expected = _ROLES | renames.keys()
        header = spreadsheets.find_header(file, lambda row: len(expected & set(map(column_name, row))))
        columns = {name: str(at) for name, at in name_columns(header.names, renames, place).items()}
        return [Piece(file, kind, file.size // _TEXT_BYTES_PER_ROW, columns, header=header)]
    with files.opened(file) as stream:
        if kind == "parquet":
            parquet = pq.ParquetFile(stream)
            names = parquet.schema_arrow.names
            sizes = [parquet.metadata.row_group(group).num_rows for group in range(parquet.num_row_groups)]
        else:
            arrow = pa.ipc.open_file(stream, options=pa.ipc.IpcReadOptions(use_threads=False))
            names = arrow.schema.names
            sizes = [arrow.get_batch(batch).num_rows for batch in range(arrow.num_record_batches)]
    whole = Piece(file, kind, 0, {name: names[at] for name, at in name_columns(names, renames, place).items()}, ())
    runs = consecutive([(size,) for size in sizes], (PART_ROWS,))
    return [replace(whole, rows=sum(sizes[group] for group in run), groups=tuple(run)) for run in runs] or [whole]


def consecutive(sizes: Sequence[Sequence[int]], limits: Sequence[int]) -> list[range]:
    """Cut items, each with several sizes, into runs whose totals keep to `limits`. An oversized item stands alone."""
    runs, start, totals = [], 0, [0] * len(limits)
    for index, size in enumerate(sizes):
        totals = [total + each for total, each in zip(totals, size, strict=True)]
        if index > start and any(total > limit for total, limit in zip(totals, limits, strict=True)):
            runs.append(range(start, index))
            start, totals = index, list(size)
    return [*runs, range(start, len(sizes))] if sizes else []


def stream(piece: Piece, wanted: Collection[str]) -> Iterator[pa.Table]:
    """The piece's rows in bounded memory, with those of the `wanted` columns that it has."""
    columns = {name: written for name, written in piece.columns.items() if name in wanted}
    for table in _stored_rows(piece, columns):
        yield typed(table.select(list(columns.values())).rename_columns(list(columns)), piece.file.uri)


def _stored_rows(piece: Piece, columns: Mapping[str, str]) -> Iterator[pa.Table]:
    if piece.header:
        yield from spreadsheets.read_rows(piece.file, piece.header)
        return
    with files.opened(piece.file) as source:
        if piece.format == "arrow":
            arrow = pa.ipc.open_file(source, options=pa.ipc.IpcReadOptions(use_threads=False))
            for index in range(arrow.num_record_batches) if piece.groups is None else piece.groups:
                yield pa.table(arrow.get_batch(index))
        else:
            repetitive = [written for name, written in columns.items() if name in ("label", "country")]
            parquet = pq.ParquetFile(source, read_dictionary=repetitive, pre_buffer=False, buffer_size=8 << 20)
            for batch in parquet.iter_batches(1 << 20, piece.groups, list(columns.values()), use_threads=False):
                yield pa.table(batch)


def typed(table: pa.Table, place: str) -> pa.Table:
    """Give the columns that raypad computes with their one type."""
    for index, name in enumerate(table.column_names):
        if name == "score":
            table = table.set_column(index, name, as_numbers(table[name], f"'score' in {files.redacted(place)}"))
        elif name == "filename":
            table = table.set_column(index, name, as_filenames(table[name]))
    return table


def concatenate(tables: Sequence[pa.Table], columns: Sequence[str]) -> pa.Table:
    """One table with just these columns. They are null where a table lacks them, and text where tables disagree."""
    tables = [pa.concat_tables(alike) for _, alike in groupby(tables, lambda table: table.schema)]
    joined = {}
    for name in columns:
        kinds = {table.schema.field(name).type for table in tables if name in table.column_names} - {pa.null()}
        kind = kinds.pop() if len(kinds) == 1 else pa.float64() if name == "score" else pa.large_string()
        chunks = [
            chunk
            for table in tables
            for chunk in (table[name].cast(kind).chunks if name in table.column_names else [pa.nulls(len(table), kind)])
        ]
        joined[name] = pa.chunked_array(chunks, kind)
    return pa.table(joined)


def read(pieces: Sequence[Piece], columns: Sequence[str]) -> pa.Table:
    threads = 1 if all(files.is_local(piece.file.uri) for piece in pieces) else 16
    streams = files.in_threads(lambda piece: list(stream(piece, columns)), pieces, threads)
    return concatenate([table for tables in streams for table in tables], columns)
