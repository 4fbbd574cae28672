"""Looking at a table's files, to learn its columns and to cut it into pieces that can be read apart."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from raypad._datasets.tables import arrays, delimited, excel, json_files
from raypad._datasets.tables.formats import Format, format_of, may_be_misnamed_text, table_files
from raypad._datasets.tables.grouping import consecutive
from raypad._datasets.tables.headers import Header, remarks_on_own_names
from raypad._datasets.tables.naming import name_columns, require_columns
from raypad._runtime import files
from raypad._runtime.options import TableReading
from raypad.errors import InputError

# Of the formats whose files are one piece each.
_OUTLINES = {"text": delimited.outline, "excel": excel.outline, "json": json_files.outline, "npy": arrays.outline}
_MOST_REMARKS = 10


@dataclass(frozen=True)
class Piece:
    """Rows of one file, which one process reads."""

    file: files.File
    format: Format
    rows: int  # For text and Excel, an estimate.
    columns: Mapping[str, str]  # The file's name for each column, by raypad's. A sheet's go by their position.
    groups: tuple[int, ...] | None = None  # Row groups or record batches. None stands for all.
    header: Header | None = None  # Parquet and Arrow files have none.
    optional: frozenset[str] = frozenset()  # raypad's names of the `columns` that an Arrow file may lack.
    written: tuple[str, ...] = ()  # What a user's file calls its columns.
    problem: str = ""  # As in `Outline`.
    advice: str = ""


@dataclass(frozen=True)
class Source:
    """A table that has been looked at but not yet read."""

    location: str
    pieces: tuple[Piece, ...]
    reading: TableReading = field(default_factory=TableReading)
    remarks: tuple[str, ...] = ()  # What is passed over, in sentences.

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
            if piece.problem:
                raise InputError(f"{piece.advice} {piece.problem}".strip())
            try:
                require_columns(names, piece.columns, files.redacted(piece.file.uri), flag=self.reading.flag("column"))
            except InputError as error:
                raise InputError(f"{error} {piece.advice}".strip()) from None


def inspect_source(location: str, reading: TableReading, *, piece_rows: int) -> Source:
    """Parquet and Arrow are cut into pieces of at most `piece_rows` rows, as far as their row groups allow."""
    uri = files.absolute(location)
    listed, remarks = table_files(uri)
    inspect_file = partial(_inspect_file, reading=reading, piece_rows=piece_rows)
    threads = 1 if files.is_local(uri) else 16
    pieces = []
    for file_pieces, file_remarks in files.in_threads(inspect_file, listed, threads):
        pieces += file_pieces
        remarks += file_remarks
    if len(remarks) > _MOST_REMARKS:
        remarks[_MOST_REMARKS:] = [f"There are {len(remarks) - _MOST_REMARKS:,} more such remarks on its files."]
    return Source(files.redacted(uri), tuple(pieces), reading, tuple(remarks))


def _inspect_file(file: files.File, reading: TableReading, piece_rows: int) -> tuple[list[Piece], list[str]]:
    """Its pieces, and the remarks on it."""
    place = files.redacted(file.uri)
    is_misnamed_text = may_be_misnamed_text(file) and delimited.has_known_header(file, reading)
    file_format: Format = "text" if is_misnamed_text else format_of(file)
    remarks = []
    if reading.sheet and file_format != "excel":
        remarks.append(f"{reading.flag('sheet')} has no effect on {place}, which is no workbook.")
    if file_format not in _OUTLINES:
        remarks += remarks_on_own_names(reading, place)
        return _columnar_pieces(file, file_format, reading, piece_rows), remarks

    outline = _OUTLINES[file_format](file, reading)
    positions = name_columns(outline.names, reading.renames, place)
    piece = Piece(
        file,
        file_format,
        rows=outline.rows,
        columns={name: str(position) for name, position in positions.items()},
        header=outline.header,
        written=outline.names,
        problem=outline.problem,
        advice=outline.advice,
    )
    return [piece], [*remarks, *outline.remarks]


def _columnar_pieces(file: files.File, file_format: Format, reading: TableReading, piece_rows: int) -> list[Piece]:
    names, group_rows = _parquet_outline(file) if file_format == "parquet" else _arrow_outline(file)
    positions = name_columns(names, reading.renames, files.redacted(file.uri))
    columns = {name: names[position] for name, position in positions.items()}
    # A file with no rows still has columns, so it gets an empty piece.
    runs = consecutive([(rows,) for rows in group_rows], (piece_rows,)) or [range(0)]
    return [
        Piece(file, file_format, sum(group_rows[run.start : run.stop]), columns, tuple(run), written=tuple(names))
        for run in runs
    ]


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
