"""Text whose cells are parted by commas, semicolons, tabs, bars or runs of spaces."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from raypad._datasets.tables import cells, headers
from raypad._datasets.tables.headers import Head, Header, Outline
from raypad._datasets.tables.naming import count_known
from raypad._runtime import files
from raypad._runtime.console import counted
from raypad._runtime.options import TableReading
from raypad.errors import InputError

_HEAD_BYTES = 1 << 16
_GZIP_SAMPLE_BYTES = 16 << 20
_BLOCK_BYTES = 8 << 20

_SPACES = " "
_DELIMITERS = ",;\t|"
# Of two that fit a file with no header equally well, the earlier wins. A comma may be a decimal mark.
_BY_PREFERENCE = "\t;|, "
_LINE_BREAK = re.compile(r"\r\n?|\n")
# The header of the scores that `raypad report` writes.
_EXPORT_HEADER = ("filename", "score", "class")


def outline(file: files.File, reading: TableReading) -> Outline:
    """Look at the first lines, to find the delimiter and the header."""
    lines, rows = _first_lines(file)
    heads = {delimiter: _head(lines, delimiter) for delimiter in _BY_PREFERENCE}
    delimiter = None if reading.header else _delimiter_of_header(heads, reading)
    if delimiter is None:
        delimiter = max(heads, key=lambda delimiter: _fit(heads[delimiter], delimiter, len(reading.header)))
    found = headers.outline_of(heads[delimiter], reading, files.redacted(file.uri), rows=rows, delimiter=delimiter)
    if found.header and delimiter == _SPACES and _has_comment_mark(found.header, heads[delimiter]):
        names = found.names[1:]
        return replace(found, names=names, header=replace(found.header, names=names))
    return found


def has_known_header(file: files.File, reading: TableReading) -> bool:
    """Whether the file is text, other than JSON or markup, with a column that raypad reads."""
    try:
        lines, _ = _first_lines(file)
    except InputError:
        return False
    if "".join(lines).lstrip().startswith(("[", "{", "<")):
        return False
    rows = [row for delimiter in _DELIMITERS for row in _head(lines, delimiter).values()]
    return any(count_known(row, reading.renames) for row in rows)


def _first_lines(file: files.File) -> tuple[list[str], int]:
    """Those, and about how many lines there are in all."""
    with files.opened(file) as stored:
        is_gzipped = _is_gzipped(file)
        stream = pa.CompressedInputStream(stored, "gzip") if is_gzipped else stored
        sample = stream.read(_GZIP_SAMPLE_BYTES if is_gzipped else _HEAD_BYTES)
        share_read = stored.tell() / file.size if file.size else 1
    line_count = max(sample.count(b"\n"), sample.count(b"\r"), 1)

    lines = sample[:_HEAD_BYTES].splitlines()
    if len(sample) >= _HEAD_BYTES:
        lines.pop()  # It may be cut short.
    try:
        text_lines = [line.decode("utf-8-sig") for line in lines[: headers.HEAD_LINES]]
    except UnicodeDecodeError:
        raise not_utf8(file) from None
    return text_lines, round(line_count / share_read)


def _head(lines: Sequence[str], delimiter: str) -> Head:
    head = {}
    for number, line in enumerate(lines):
        if not _is_blank(line):
            row = next(_split([line], delimiter))
            head[number] = tuple(cell.strip() for cell in row)
    return {number: row for number, row in head.items() if any(row)}


def _split(lines: Iterable[str], delimiter: str) -> Any:
    """A `csv.reader` of the lines."""
    if delimiter != _SPACES:
        return csv.reader(lines, delimiter=delimiter)
    trimmed = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(trimmed, delimiter=" ", skipinitialspace=True)


def _is_blank(line: str) -> bool:
    return not line.strip(_BY_PREFERENCE)


def _delimiter_of_header(heads: dict[str, Head], reading: TableReading) -> str | None:
    """The one that shows the most known names in a line. Spaces come last, since a title has words too."""

    def most_known(delimiter: str) -> tuple[int, int]:
        head = heads[delimiter]
        counts = [(count_known(row, reading.renames), -line) for line, row in head.items()]
        return max(counts, default=(0, 0))

    best = max(_DELIMITERS, key=most_known)
    if most_known(best)[0]:
        return best
    is_parted_otherwise = any(len(row) > 1 for delimiter in "\t;|" for row in list(heads[delimiter].values())[:1])
    return _SPACES if most_known(_SPACES)[0] and not is_parted_otherwise else None


def _fit(head: Head, delimiter: str, width: int) -> tuple[bool, int, int]:
    """How well a delimiter cuts the lines into `width` cells, or into any steady number if that is 0."""
    if not head:
        return False, 0, 0
    if delimiter == _SPACES and any(cell.endswith(tuple(_DELIMITERS)) for row in head.values() for cell in row):
        return False, 0, 0  # These spaces only follow the true delimiter.
    usual_width = headers.usual_width(head)
    rows = [row for row in head.values() if len(row) == usual_width]
    is_right_width = usual_width == width if width else usual_width > 1
    if not is_right_width and usual_width == 1:
        return False, 0, 0
    return is_right_width, len(rows), sum(map(headers.count_values, rows))


def _has_comment_mark(header: Header, head: Head) -> bool:
    """Whether the header starts with a `#` that stands over no column, as `numpy.savetxt` writes it."""
    below = [row for line, row in head.items() if line > header.line]
    return header.names[0] == "#" and bool(below) and len(below[0]) < len(header.names)


def read_rows(file: files.File, header: Header, wanted: Sequence[str]) -> Iterator[pa.Table]:
    """The rows below the header, in those of the columns '0', '1' and so on that are `wanted`."""
    if header.delimiter == _SPACES:
        tables = cells.in_tables(_checked_rows(file, header), len(header.names))
    else:
        tables = _tables_by_arrow(file, header)
    for table in tables:
        rows = cells.data_rows(table, header.names, wanted, files.redacted(file.uri))
        yield _without_formula_guards(rows) if _is_own_table(header.names) else rows


def _is_own_table(names: Sequence[str]) -> bool:
    """Whether the header is that of a report's scores, or of `raypad score`."""
    is_from_score = names[0] == "filename" and names[-1].rpartition("_")[2] == "failure"
    return is_from_score or names == _EXPORT_HEADER


def _without_formula_guards(table: pa.Table) -> pa.Table:
    """raypad puts an apostrophe before a filename that a spreadsheet would run. In any other table one is meant."""
    if "0" not in table.column_names or not pc.any(pc.starts_with(table["0"], "'")).as_py():
        return table
    filenames = pc.replace_substring_regex(table["0"], r"^'('*[=+\-@\t\r])", r"\1")
    return table.set_column(table.column_names.index("0"), "0", filenames)


def _tables_by_arrow(file: files.File, header: Header) -> Iterator[pa.Table]:
    """Arrow is fast, but it counts no lines and minds no stray quote. So a fault is looked up by `_checked_rows`."""
    complaint = None
    with opened_bytes(file) as stream:
        try:
            for batch in _csv_batches(stream, header):
                if _has_swallowed_rows(batch, header):
                    complaint = "a quote is not closed"
                    break
                yield pa.table(batch)
        except pa.ArrowInvalid as error:
            if "Empty CSV" not in str(error):  # Which is a header with no rows below it.
                complaint = str(error)
        except UnicodeDecodeError:
            raise not_utf8(file) from None
    if complaint:
        for _ in _checked_rows(file, header):
            pass
        raise InputError(f"{files.redacted(file.uri)} cannot be read as a table ({complaint}). Save it again as CSV.")


def _csv_batches(stream: Any, header: Header) -> Any:
    schema = cells.text_schema(len(header.names))
    reading = pyarrow.csv.ReadOptions(
        use_threads=False,
        block_size=_BLOCK_BYTES,
        skip_rows=header.line + 1,
        column_names=schema.names,
        # Plain "utf-8" is not checked before a row goes to `_skip_if_blank`, and pyarrow then prints a traceback.
        encoding="utf-8-sig",
    )
    parsing = pyarrow.csv.ParseOptions(
        delimiter=header.delimiter, newlines_in_values=True, invalid_row_handler=_skip_if_blank
    )
    converting = pyarrow.csv.ConvertOptions(column_types=schema)
    return pyarrow.csv.open_csv(stream, read_options=reading, parse_options=parsing, convert_options=converting)


def _skip_if_blank(row: Any) -> str:
    """What Arrow is to do with a row that has too few or too many cells."""
    return "skip" if _is_blank(row.text) else "error"


def _has_swallowed_rows(batch: pa.RecordBatch, header: Header) -> bool:
    for position, column in enumerate(batch.columns):
        characters = np.frombuffer(column.buffers()[2] or b"", np.uint8)
        if len(characters) and characters.min() <= ord("\r"):
            broken_cells = column.filter(pc.match_substring_regex(column, "[\r\n]"))
            if any(_holds_rows(cell, position, header) for cell in broken_cells.to_pylist()):
                return True
    return False


def _holds_rows(cell: str, position: int, header: Header) -> bool:
    """Whether a quoted cell of several lines is really rows of the table, and not a note with line breaks."""
    first, *others = _LINE_BREAK.split(cell)
    if not others:
        return False
    if header.delimiter == _SPACES:
        return any(others)
    delimiter = header.delimiter or ""
    # In the first column, a quote also opens a cell of a table that has a space after each delimiter.
    if position > 0 and _is_prose(cell, delimiter):
        return False
    per_row = len(header.names) - 1
    has_whole_row = any(line and line.count(delimiter) == per_row for line in others)
    # A second stray quote, in the same column of the next row, leaves the end of one row and the start of another.
    has_two_halves = first.count(delimiter) == per_row - position and others[-1].count(delimiter) == position
    return has_whole_row or has_two_halves


def _is_prose(cell: str, delimiter: str) -> bool:
    """Whether each delimiter in it is punctuation: before a space, and beside no number or filename."""
    if delimiter not in cell or cell.count(delimiter) > cell.count(f"{delimiter} "):
        return False
    phrases = [phrase.strip() for line in _LINE_BREAK.split(cell) for phrase in line.split(delimiter)]
    return not headers.count_values(tuple(phrases))


def _checked_rows(file: files.File, header: Header) -> Iterator[list[str]]:
    """The rows below the header. One that does not fit it is refused, with its line."""
    place = files.redacted(file.uri)
    width = len(header.names)
    with opened_text(file) as text:
        reader = _split(islice(text, header.line + 1, None), header.delimiter or "")
        lines_read = 0
        with suppress(csv.Error):  # Which is a cell that has run on for pages.
            for row in reader:
                if reader.line_num > lines_read + 1 and (len(row) != width or _has_rows_inside(row, header)):
                    break
                lines_read = reader.line_num
                if len(row) == width:
                    yield row
                elif not _is_blank("".join(row)):
                    raise _misfit(row, header.line + 1 + lines_read, header, place)
            else:
                return
    raise InputError(
        f'Line {header.line + 2 + lines_read} of {place} has a quote (") that is not closed on that line, so it takes '
        'in the rows below. Remove it, or put the cell in quotes and write its own quote twice ("").'
    )


def _has_rows_inside(row: Sequence[str], header: Header) -> bool:
    return any(_holds_rows(cell, position, header) for position, cell in enumerate(row))


def _misfit(row: Sequence[str], line: int, header: Header, place: str) -> InputError:
    if header.delimiter == _SPACES:
        remedy = "Mend or remove it. Between spaces, write NA for an empty cell, and quote a value that holds a space"
    else:
        remedy = f"Mend or remove it, and quote any value that holds {header.delimiter!r}"
    text = (header.delimiter or "").join(row)
    return InputError(
        f"{place} has a row that does not fit its header: line {line}, {text[:80]!r}, has "
        f"{counted(len(row), 'cell')} for {counted(len(header.names), 'column')}. {remedy}."
    )


def _is_gzipped(file: files.File) -> bool:
    return file.uri.lower().endswith(".gz")


@contextmanager
def opened_bytes(file: files.File) -> Iterator[Any]:
    with files.opened(file) as stream:
        yield pa.CompressedInputStream(stream, "gzip") if _is_gzipped(file) else stream


@contextmanager
def opened_text(file: files.File) -> Iterator[io.TextIOWrapper]:
    with opened_bytes(file) as stream:
        try:
            yield io.TextIOWrapper(stream, encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise not_utf8(file) from None


def not_utf8(file: files.File) -> InputError:
    return InputError(f"{files.redacted(file.uri)} is not UTF-8 text. Save it as 'CSV UTF-8' or as .xlsx.")
