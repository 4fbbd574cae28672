"""Delimited text and Excel files. Every cell is read as text, so `007` and `NA` stay what they are."""

import csv
import io
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from raypad._datasets.tables.columns import as_text
from raypad._runtime import files
from raypad.errors import InputError

_HEAD_BYTES = 1 << 16
_HEAD_ROWS = 30

# How many of a row's cells name a column that is expected.
Recognise = Callable[[Sequence[str]], int]


@dataclass(frozen=True)
class Header:
    """Where a sheet's columns are named. An Excel sheet has no delimiter."""

    names: tuple[str, ...]
    line: int
    delimiter: str | None


def find_header(file: files.File, recognise: Recognise) -> Header:
    """The first row that names the most expected columns, so that titles above it are passed over."""
    if file.uri.lower().endswith(".xlsx"):
        headers = [Header(row, line, None) for line, row in enumerate(islice(_excel_rows(file), _HEAD_ROWS))]
    else:
        with _text(file) as stream:
            head = stream.read(_HEAD_BYTES)
        lines = head.splitlines()[: -1 if len(head) == _HEAD_BYTES else None][:_HEAD_ROWS]
        headers = [
            Header(tuple(next(csv.reader([text.decode("utf-8-sig")], delimiter=mark))), line, mark)
            for line, text in enumerate(_checked(lines, file))
            for mark in ",;\t|"
        ]
    if not (headers := [header for header in headers if any(header.names)]):
        raise InputError(f"{files.redacted(file.uri)} is empty. It needs a header and a row for each image.")
    return max(headers, key=lambda header: recognise(header.names))


def read_rows(file: files.File, header: Header) -> Iterator[pa.Table]:
    """The rows below the header that are not blank, in columns named by their position."""
    names = [str(position) for position in range(len(header.names))]
    if header.delimiter is None:
        rows = [dict(zip(names, row, strict=False)) for row in islice(_excel_rows(file), header.line + 1, None)]
        yield _without_blanks(pa.Table.from_pylist(rows, pa.schema(dict.fromkeys(names, pa.string()))))
        return

    def blank_or_refused(row: Any) -> str:
        return "error" if row.text.strip(" \t,;|") else "skip"

    with _text(file) as stream:
        try:
            for batch in pyarrow.csv.open_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=8 << 20, skip_rows=header.line + 1, column_names=names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=header.delimiter, newlines_in_values=True, invalid_row_handler=blank_or_refused
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            ):
                yield _without_blanks(pa.table(batch))
        except pa.ArrowInvalid as error:
            if "UTF8" in str(error):
                raise _not_utf8(file) from None
            if "Empty CSV" not in str(error):
                raise InputError(
                    f"{files.redacted(file.uri)} has a row that does not fit its header ({error}). "
                    f"Mend or remove the row, and quote any value that holds {header.delimiter!r}."
                ) from None


def _without_blanks(table: pa.Table) -> pa.Table:
    cells = [as_text(column) for column in table.columns]
    return pa.table(cells, table.column_names).filter(pc.is_valid(pc.coalesce(*cells)))


@contextmanager
def _text(file: files.File) -> Iterator[Any]:
    with files.opened(file) as stream:
        yield pa.CompressedInputStream(stream, "gzip") if file.uri.lower().endswith(".gz") else stream


def _checked(lines: list[bytes], file: files.File) -> list[bytes]:
    try:
        b"\n".join(lines).decode()
    except UnicodeDecodeError:
        raise _not_utf8(file) from None
    return lines


def _not_utf8(file: files.File) -> InputError:
    return InputError(f"{files.redacted(file.uri)} is not UTF-8 text. Save it as 'CSV UTF-8' or as .xlsx.")


def _excel_rows(file: files.File) -> Iterator[tuple[str, ...]]:
    import openpyxl

    try:
        book = openpyxl.load_workbook(io.BytesIO(files.read(file.uri)), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError):
        raise InputError(f"{files.redacted(file.uri)} is not an Excel workbook. Save it again.") from None
    for row in book.worksheets[0].iter_rows(values_only=True):
        yield tuple("" if cell is None else str(cell) for cell in row)
