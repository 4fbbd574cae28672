"""Looking at a table's files, to learn its columns and to cut it into pieces that can be read apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq

from raypad._datasets.tables import spreadsheets
from raypad._datasets.tables.grouping import consecutive
from raypad._datasets.tables.naming import name_columns, require_columns
from raypad._runtime import files
from raypad._runtime.text import column_name
from raypad.errors import InputError

_Format = Literal["parquet", "arrow", "sheet"]
_ENDINGS: dict[_Format, tuple[str, ...]] = {
    "parquet": (".parquet", ".pq"),
    "arrow": (".arrow", ".feather", ".ipc"),
    "sheet": (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".xlsx"),
}
# The column names by which a sheet's header is told from the titles above it.
_ROLES = {"filename", "label", "score", "country", "subject", "split", "quad", "class", "probe_subject", "enrolled"}
_TEXT_BYTES_PER_ROW = 20


@dataclass(frozen=True)
class Piece:
    """Rows of one file, which one process reads."""

    file: files.File
    format: _Format
    rows: int  # For a sheet, an estimate.
    columns: Mapping[str, str]  # The file's name for each column, by raypad's.
    groups: tuple[int, ...] | None = None  # Row groups or record batches. None stands for all.
    header: spreadsheets.Header | None = None  # Only a sheet has one.
    optional: frozenset[str] = frozenset()  # raypad's names of the `columns` that an Arrow file may lack.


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
        """Every column that any piece has, in the order of their first appearance."""
        return list(dict.fromkeys(name for piece in self.pieces for name in piece.columns))

    @property
    def fingerprint(self) -> str:
        versions = [(piece.file.uri, piece.file.size, piece.file.version) for piece in self.pieces]
        return files.fingerprint(versions)

    def require(self, *names: str) -> None:
        """Refuse the table unless each of its files has these columns."""
        for piece in self.pieces:
            require_columns(names, piece.columns, files.redacted(piece.file.uri))


def inspect_source(location: str, renames: Mapping[str, str], *, piece_rows: int) -> Source:
    """A piece has at most `piece_rows` rows, unless it is a sheet or a single row group."""
    uri = files.absolute(location)
    table_files = _table_files(uri)
    if not table_files:
        raise InputError(f"There is no CSV, Excel, Parquet or Arrow file at {files.redacted(uri)}. Check the path.")

    pieces_of = partial(_pieces, renames=renames, piece_rows=piece_rows)
    threads = 1 if files.is_local(uri) else 16
    pieces = []
    for file_pieces in files.in_threads(pieces_of, table_files, threads):
        pieces.extend(file_pieces)
    return Source(files.redacted(uri), tuple(pieces))


def _table_files(uri: str) -> list[files.File]:
    if file := files.stat(uri):
        return [file]
    return [file for name, file in files.list_files(uri).items() if _format_of(name) and not files.is_hidden(name)]


def _format_of(name: str) -> _Format | None:
    for file_format, endings in _ENDINGS.items():
        if name.lower().endswith(endings):
            return file_format
    return None


def _pieces(file: files.File, renames: Mapping[str, str], piece_rows: int) -> list[Piece]:
    file_format = _format_of(file.uri) or "sheet"
    if file_format == "sheet":
        return [_sheet_piece(file, renames)]

    names, group_rows = _parquet_outline(file) if file_format == "parquet" else _arrow_outline(file)
    positions = name_columns(names, renames, files.redacted(file.uri))
    columns = {name: names[position] for name, position in positions.items()}
    # A file with no rows still has columns, so it gets an empty piece.
    runs = consecutive([(rows,) for rows in group_rows], (piece_rows,)) or [range(0)]
    return [
        Piece(file, file_format, rows=sum(group_rows[run.start : run.stop]), columns=columns, groups=tuple(run))
        for run in runs
    ]


def _sheet_piece(file: files.File, renames: Mapping[str, str]) -> Piece:
    expected = _ROLES | renames.keys()

    def count_expected(row: Sequence[str]) -> int:
        return len(expected & set(map(column_name, row)))

    header = spreadsheets.find_header(file, count_expected)
    positions = name_columns(header.names, renames, files.redacted(file.uri))
    columns = {name: str(position) for name, position in positions.items()}
    return Piece(file, "sheet", rows=file.size // _TEXT_BYTES_PER_ROW, columns=columns, header=header)


def _parquet_outline(file: files.File) -> tuple[list[str], list[int]]:
    """The column names, and the number of rows in each row group."""
    with files.opened(file) as stream:
        parquet = pq.ParquetFile(stream)
        group_rows = [parquet.metadata.row_group(group).num_rows for group in range(parquet.num_row_groups)]
        return parquet.schema_arrow.names, group_rows


def _arrow_outline(file: files.File) -> tuple[list[str], list[int]]:
    """The column names, and the number of rows in each record batch."""
    with files.opened(file) as stream:
        arrow = pa.ipc.open_file(stream, options=pa.ipc.IpcReadOptions(use_threads=False))
        batch_rows = [arrow.get_batch(batch).num_rows for batch in range(arrow.num_record_batches)]
        return arrow.schema.names, batch_rows
