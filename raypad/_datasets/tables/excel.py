"""One sheet of an Excel workbook."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pyarrow as pa

from raypad._datasets.tables import cells, headers
from raypad._datasets.tables.headers import Header, Outline, Row
from raypad._runtime import files
from raypad._runtime.console import some
from raypad._runtime.options import TableReading
from raypad._runtime.text import folded
from raypad.errors import InputError

_BYTES_PER_ROW = 20
_MOST_SHEETS_SHOWN = 20


def outline(file: files.File, reading: TableReading) -> Outline:
    """Choose the sheet, and look for its header in its first rows."""
    place = files.redacted(file.uri)
    with _opened_workbook(file) as book:
        titles = [sheet.title for sheet in book.worksheets]
        title = _chosen_title(titles, reading, place)
        first_rows = _rows(book[title], max_row=headers.HEAD_LINES)
        head = {line: _without_empty_end(row) for line, row in enumerate(first_rows) if any(row)}
    width = max([len(reading.header), *map(len, head.values())])
    head = {line: row + ("",) * (width - len(row)) for line, row in head.items()}

    others = [other for other in titles if other != title]
    advice = ""
    if others and not reading.sheet:
        listed = some(others, len(others), _MOST_SHEETS_SHOWN)
        advice = f"Only the first sheet, {title!r}, is read. {reading.flag('sheet')} NAME reads another: {listed}."
    if not head and others:
        raise InputError(f"The sheet {title!r} of {place} is empty. {advice}".strip())
    found = headers.outline_of(head, reading, place, rows=file.size // _BYTES_PER_ROW, delimiter=None, sheet=title)
    if not advice:
        return found
    return replace(found, advice=advice, remarks=(f"{place} has {len(titles)} sheets. {advice}", *found.remarks))


def _chosen_title(titles: Sequence[str], reading: TableReading, place: str) -> str:
    if not reading.sheet:
        return titles[0]
    for title in titles:
        if folded(title) == folded(reading.sheet):
            return title
    listed = some(titles, len(titles), _MOST_SHEETS_SHOWN)
    raise InputError(f"{place} has no sheet {reading.sheet!r}. Give {reading.flag('sheet')} one of {listed}.")


def _without_empty_end(row: Row) -> Row:
    """A cell that is only formatted counts towards the length of its row."""
    last = max(position for position, cell in enumerate(row) if cell)
    return row[: last + 1]


def read_rows(file: files.File, header: Header, wanted: Sequence[str]) -> Iterator[pa.Table]:
    """The rows below the header, in those of the columns '0', '1' and so on that are `wanted`."""
    width = len(header.names)
    with _opened_workbook(file) as book:
        sheet = book[header.sheet] if header.sheet else book.worksheets[0]
        rows = [row for row in _rows(sheet, min_row=header.line + 2, max_col=width) if any(row)]
    for table in cells.in_tables(rows, width):
        yield cells.data_rows(table, header.names, wanted, files.redacted(file.uri))


def _rows(sheet: Any, **bounds: int) -> Iterator[Row]:
    # The size that a sheet states for itself is often stale, and openpyxl would read no further.
    sheet.reset_dimensions()
    for row in sheet.iter_rows(values_only=True, **bounds):
        is_missing = row.count(None) == len(row)
        yield () if is_missing else tuple("" if cell is None else str(cell).strip() for cell in row)


@contextmanager
def _opened_workbook(file: files.File) -> Iterator[Any]:
    import openpyxl

    with files.opened(file) as stream:
        data = stream.read()
    try:
        yield openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever the zip and XML parsers and its own checks raise.
        raise InputError(
            f"{files.redacted(file.uri)} is not an Excel workbook, or is damaged ({error}). Save it again."
        ) from None
