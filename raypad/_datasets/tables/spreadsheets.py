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

# The header is looked for in this much of a file.
_HEAD_BYTES = 1 << 16
_HEAD_ROWS = 30

_DELIMITERS = ",;\t|"
_BLOCK_BYTES = 8 << 20


@dataclass(frozen=True)
class Header:
    """Where a sheet's columns are named. An Excel sheet has no delimiter."""

    names: tuple[str, ...]
    line: int
    delimiter: str | None


def find_header(file: files.File, count_expected: Callable[[Sequence[str]], int]) -> Header:
    """The first row that names the most expected columns, so that titles above it are passed over."""
    is_excel = file.uri.lower().endswith(".xlsx")
    candidates = _excel_headers(file) if is_excel else _text_headers(file)
    headers = [header for header in candidates if any(header.names)]
    if not headers:
        raise InputError(f"{files.redacted(file.uri)} is empty. It needs a header and a row for each image.")
    return max(headers, key=lambda header: count_expected(header.names))


def _excel_headers(file: files.File) -> Iterator[Header]:
    for line, row in enumerate(islice(_excel_rows(file), _HEAD_ROWS)):
        yield Header(row, line, delimiter=None)


def _text_headers(file: files.File) -> Iterator[Header]:
    """Each of the first lines, split by each delimiter."""
    for line, text in enumerate(_first_lines(file)):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([text], delimiter=delimiter))
            yield Header(tuple(cells), line, delimiter)


def _first_lines(file: files.File) -> list[str]:
    with _opened_text(file) as stream:
        head = stream.read(_HEAD_BYTES)
    lines = head.splitlines()
    if len(head) == _HEAD_BYTES:
        lines.pop()  # It may be cut short.
    try:
        return [line.decode("utf-8-sig") for line in lines[:_HEAD_ROWS]]
    except UnicodeDecodeError:
        raise _not_utf8(file) from None


def read_rows(file: files.File, header: Header) -> Iterator[pa.Table]:
    """The rows below the header that are not blank, in columns named by their position."""
    schema = pa.schema({str(position): pa.string() for position in range(len(header.names))})
    if header.delimiter is None:
        yield _without_blank_rows(_excel_table(file, header, schema))
        return
    with _opened_text(file) as stream:
        try:
            for batch in _csv_batches(stream, header, schema):
                yield _without_blank_rows(pa.table(batch))
        except pa.ArrowInvalid as error:
            if "UTF8" in str(error):
                raise _not_utf8(file) from None
            if "Empty CSV" not in str(error):  # Which is a header with no rows below it.
                raise InputError(
                    f"{files.redacted(file.uri)} has a row that does not fit its header ({error}). "
                    f"Mend or remove the row, and quote any value that holds {header.delimiter!r}."
                ) from None


def _csv_batches(stream: Any, header: Header, schema: pa.Schema) -> Any:
    reading = pyarrow.csv.ReadOptions(
        use_threads=False, block_size=_BLOCK_BYTES, skip_rows=header.line + 1, column_names=schema.names
    )
    parsing = pyarrow.csv.ParseOptions(
        delimiter=header.delimiter, newlines_in_values=True, invalid_row_handler=_skip_if_blank
    )
    converting = pyarrow.csv.ConvertOptions(column_types=schema)
    return pyarrow.csv.open_csv(stream, read_options=reading, parse_options=parsing, convert_options=converting)


def _skip_if_blank(row: Any) -> str:
    """What Arrow is to do with a row that has too few or too many cells."""
    return "error" if row.text.strip(" " + _DELIMITERS) else "skip"


def _without_blank_rows(table: pa.Table) -> pa.Table:
    columns = [as_text(column) for column in table.columns]
    has_any_value = pc.is_valid(pc.coalesce(*columns))
    return pa.table(columns, table.column_names).filter(has_any_value)


@contextmanager
def _opened_text(file: files.File) -> Iterator[Any]:
    with files.opened(file) as stream:
        if file.uri.lower().endswith(".gz"):
            yield pa.CompressedInputStream(stream, "gzip")
        else:
            yield stream


def _not_utf8(file: files.File) -> InputError:
    return InputError(f"{files.redacted(file.uri)} is not UTF-8 text. Save it as 'CSV UTF-8' or as .xlsx.")


def _excel_table(file: files.File, header: Header, schema: pa.Schema) -> pa.Table:
    names = schema.names
    below_header = islice(_excel_rows(file), header.line + 1, None)
    rows = [dict(zip(names, row, strict=False)) for row in below_header]
    return pa.Table.from_pylist(rows, schema)


def _excel_rows(file: files.File) -> Iterator[tuple[str, ...]]:
    import openpyxl

    try:
        book = openpyxl.load_workbook(io.BytesIO(files.read(file.uri)), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError):
        raise InputError(f"{files.redacted(file.uri)} is not an Excel workbook. Save it again.") from None
    for row in book.worksheets[0].iter_rows(values_only=True):
        yield tuple("" if cell is None else str(cell) for cell in row)
