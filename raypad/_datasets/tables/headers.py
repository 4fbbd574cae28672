"""Finding a file's header among titles and data, or finding that it has none."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from raypad._datasets.tables.columns import is_no_number, is_number
from raypad._datasets.tables.naming import count_known
from raypad._runtime.console import counted
from raypad._runtime.options import SKIPPED_COLUMN, TableReading
from raypad._runtime.text import column_name
from raypad.errors import InputError

# The header is looked for in this many lines.
HEAD_LINES = 30

Row = tuple[str, ...]
# A file's first rows that are not blank, by their line, counted from 0.
Head = Mapping[int, Row]

_FILENAME = re.compile(r"\.(jpe?g|png|tiff?|webp|bmp|heic|avif|jp2|mp4|avi|mov)$", re.IGNORECASE)
# What other programs call their columns. In a table with no numbers, nothing else tells a header from a row.
_USUAL_NAMES = {"id", "name", "file", "file_name", "path", "image_id", "image_path", "truth", "target", "gt", "type"}
_LONGEST_QUOTE = 80


@dataclass(frozen=True)
class Header:
    """A sheet's columns. Its rows start below `line`, which is -1 if the file does not name them itself."""

    names: Row
    line: int
    delimiter: str | None  # An Excel sheet has none.
    sheet: str | None = None


@dataclass(frozen=True)
class Outline:
    """What a first look at a file shows."""

    names: Row
    rows: int  # For text and Excel, an estimate.
    header: Header | None = None
    remarks: tuple[str, ...] = ()  # What is passed over, in sentences.
    problem: str = ""  # If its columns cannot be told, a sentence that says why.
    advice: str = ""  # What else to try if a column is missing.


class _Kind(Enum):
    EMPTY = auto()
    NUMBER = auto()
    FILENAME = auto()
    WORDS = auto()


def _kind_of(cell: str) -> _Kind:
    if is_no_number(cell):
        return _Kind.EMPTY
    if is_number(cell):
        return _Kind.NUMBER
    return _Kind.FILENAME if _FILENAME.search(cell) else _Kind.WORDS


def count_values(row: Row) -> int:
    """How many cells are numbers or filenames, as the name of a column seldom is."""
    return sum(_kind_of(cell) in (_Kind.NUMBER, _Kind.FILENAME) for cell in row)


def header_line(head: Head, reading: TableReading) -> int:
    """The first line that names the most known columns, so that titles above it are passed over."""
    return max(head, key=lambda line: count_known(head[line], reading.renames))


def outline_of(
    head: Head, reading: TableReading, place: str, *, rows: int, delimiter: str | None, sheet: str | None = None
) -> Outline:
    """The outline of a sheet that starts with `head`."""
    if not head:
        raise InputError(f"{place} is empty. It needs a header and a row for each image.")
    if reading.header:
        line = _line_of_given_header(head, reading, place)
        header = Header(reading.header, line, delimiter, sheet)
        return Outline(header.names, rows, header, remarks=_remarks_on_first_row(head, line, place))

    line = header_line(head, reading)
    if not count_known(head[line], reading.renames):
        # No name is known, so all that is left to do is to say what is wrong.
        line = next(line for line, row in head.items() if len(row) == usual_width(head))
        if _starts_with_data([row for number, row in head.items() if number >= line]):
            header = Header(head[line], -1, delimiter, sheet)
            return Outline((), rows, header, problem=no_header(list(head.values()), reading, place))
    header = Header(head[line], line, delimiter, sheet)
    return Outline(header.names, rows, header, remarks=_remarks_on_titles(head, line, place))


def named_outline(names: Row, rows: int, reading: TableReading, place: str) -> Outline:
    """The outline of records that carry their own names, as in JSON."""
    return Outline(names, rows, Header(names, -1, None), remarks=remarks_on_own_names(reading, place))


def remarks_on_own_names(reading: TableReading, place: str) -> tuple[str, ...]:
    if not reading.header:
        return ()
    return (f"{reading.flag('header')} has no effect on {place}, which names its columns itself.",)


def nameless_outline(
    first_rows: Sequence[Row], rows: int, reading: TableReading, place: str, *, are_keyed: bool = False
) -> Outline:
    """The outline of an array or of JSON without names. A lone value, or one after a key, needs no header."""
    width = len(first_rows[0])
    value = "score" if reading.has_scores else "label"
    implied = ("filename", value) if are_keyed else (value,)
    if not reading.header and width != len(implied):
        return Outline((), rows, problem=no_header(first_rows, reading, place))
    names = reading.header or implied
    if len(names) != width:
        raise wrong_width(width, reading, place)
    return Outline(names, rows, Header(names, -1, None))


def usual_width(head: Head) -> int:
    widths = [len(row) for row in head.values()]
    return max(reversed(widths), key=widths.count)


def _starts_with_data(rows: Sequence[Row]) -> bool:
    first, *others = rows
    return bool(count_values(first)) or _shares_a_cell(first, others)


def _shares_a_cell(row: Row, others: Sequence[Row]) -> bool:
    return any(cell and cell == same for other in others for cell, same in zip(row, other, strict=False))


def _line_of_given_header(head: Head, reading: TableReading, place: str) -> int:
    """-1, unless the file has the very header that was given. Any other header is refused."""
    flag = reading.flag("header")
    line, first = next(iter(head.items()))
    if len(first) == len(reading.header):
        given_and_written = zip(reading.header, map(column_name, first), strict=True)
        if all(given in ("", written) for given, written in given_and_written):
            return line
    if _starts_with_names(list(head.values()), reading):
        raise InputError(
            f"{place} has a header already: line {line + 1} is {_quoted(first)}. "
            f"Leave out {flag}, and say what its columns are with {reading.flag('column')} ROLE=COLUMN."
        )
    if usual_width(head) != len(reading.header):
        raise wrong_width(usual_width(head), reading, place)
    return -1


def wrong_width(width: int, reading: TableReading, place: str) -> InputError:
    return InputError(
        f"{reading.flag('header')} names {counted(len(reading.header), 'column')}, but {place} has {width}. "
        "Give a name for each, or _ to skip it."
    )


def _starts_with_names(rows: Sequence[Row], reading: TableReading) -> bool:
    first, *others = rows
    if count_values(first) or _shares_a_cell(first, others):
        return False
    if count_known(first, reading.renames) or _USUAL_NAMES & set(map(column_name, first)):
        return True
    has_only_words = all(_kind_of(cell) is _Kind.WORDS for cell in first if cell)
    are_values_below = bool(others) and all(count_values(row) for row in others[:3])
    return has_only_words and are_values_below and len(first) == len(others[0])


def _remarks_on_first_row(head: Head, header_line: int, place: str) -> tuple[str, ...]:
    """pandas numbers the columns that have no names, and such a header cannot be told from a row."""
    line, first = next(iter(head.items()))
    cells = first if first[0] else first[1:]
    if header_line < 0 and cells == tuple(map(str, range(len(cells)))):
        return (f"Line {line + 1} of {place}, {_quoted(first)}, is read as data. If it is a header, remove it.",)
    return ()


def _remarks_on_titles(head: Head, header_line: int, place: str) -> tuple[str, ...]:
    """Count the lines above the header, and refuse those that are rows of the table."""
    above = {line: row for line, row in head.items() if line < header_line}
    below = [row for line, row in head.items() if line > header_line]
    for line, row in above.items():
        if _is_like(row, below):
            raise InputError(
                f"{place} has its header on line {header_line + 1}, below rows of data such as line {line + 1}, "
                f"{_quoted(row)}. Move the header to the top."
            )
    if not above:
        return ()
    first = next(iter(above.values()))
    return (f"Passing over {counted(len(above), 'line')} above the header of {place}, from {_quoted(first)}.",)


def _is_like(row: Row, others: Sequence[Row]) -> bool:
    kinds = [_kind_of(cell) for cell in row]
    if not any(kinds == [_kind_of(cell) for cell in other] for other in others):
        return False
    # A title may be two words, or a setting such as `epoch,3`.
    may_be_title = not count_values(row) or kinds == [_Kind.WORDS, _Kind.NUMBER]
    return not may_be_title or _shares_a_cell(row, others)


def _quoted(row: Row) -> str:
    return repr(", ".join(row).strip(", ")[:_LONGEST_QUOTE])


def no_header(rows: Sequence[Row], reading: TableReading, place: str) -> str:
    """The sentence for a file that starts with these rows, and does not name its columns."""
    width = usual_width(dict(enumerate(rows)))
    columns = list(zip(*(row for row in rows if len(row) == width), strict=True))
    names = ",".join(_plausible_names(columns, has_scores=reading.has_scores))
    return (
        f"{place} has no header: it starts with {_quoted(rows[0])}. Name its columns in order, with _ for one to "
        f"skip, as in {reading.flag('header')} {names}"
    )


def _plausible_names(columns: Sequence[Row], *, has_scores: bool) -> list[str]:
    """A guess for the user to check. Nothing is ever read by it."""
    names = [SKIPPED_COLUMN] * len(columns)
    kinds = [{_kind_of(cell) for cell in column} - {_Kind.EMPTY} for column in columns]
    variety = [len(set(column)) for column in columns]

    def unnamed(*wanted: _Kind) -> list[int]:
        positions = [position for position, name in enumerate(names) if name == SKIPPED_COLUMN]
        return [position for position in positions if kinds[position] & set(wanted)]

    numeric = [position for position in unnamed(_Kind.NUMBER) if kinds[position] == {_Kind.NUMBER}]
    if numeric and has_scores:
        names[max(reversed(numeric), key=variety.__getitem__)] = "score"
    if names == ["_", "_", "_", "score"] and set(columns[0]) & set(columns[1]):
        return ["reference_subject", "probe_subject", "probe", "score"]  # bob's four-column format
    distinct = [position for position in unnamed(_Kind.WORDS) if variety[position] == len(columns[position])]
    if filenames := unnamed(_Kind.FILENAME) or distinct:
        names[filenames[0]] = "filename"
    if labels := unnamed(_Kind.WORDS, _Kind.NUMBER):
        names[min(reversed(labels), key=variety.__getitem__)] = "label"
    return names
