"""Lines and tables on stdout. A table is fitted to the terminal's width, and no number is ever cut to do so."""

import io
import os
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from raypad._reporting.report_table import Field, ReportTable
from raypad._runtime.console import printable

_WIDTH_OF_A_LOG = 250
_COLUMN_GAP = 2
_NARROWEST_TEXT = 12


def line(text: str = "", style: str = "") -> None:
    Console(soft_wrap=True).print(Text(printable(text), style))


def table(title: str, headers: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
    """A table of plain text. The columns after the first `text_columns` are numbers."""
    fields = [list(map(Field, row)) for row in rows]
    show_table(ReportTable(title, headers, fields, text_columns=text_columns))


def show_table(table: ReportTable) -> None:
    """One with no rows is left out."""
    if table.rows:
        _print_table(table, _console())


def table_as_text(table: ReportTable) -> str:
    text = io.StringIO()
    _print_table(table, Console(file=text, width=_console().width, color_system=None, force_jupyter=False))
    return text.getvalue()


def _print_table(table: ReportTable, console: Console) -> None:
    console.print(Text(printable(f"\n{table.title}"), "bold"), soft_wrap=True)
    for number, columns in enumerate(_fitted(_columns_of(table), console.width)):
        if number:
            console.print()
        console.print(_drawn(columns))
    if table.note:
        console.print(Text(printable(table.note), "dim"), soft_wrap=True)


def _console() -> Console:
    console = Console(force_jupyter=False)
    if not console.is_terminal and "COLUMNS" not in os.environ:
        console.width = _WIDTH_OF_A_LOG
    return console


@dataclass
class _Column:
    header: str
    fields: list[Field]
    is_text: bool
    width: int = 0

    def width_needed(self, *, wrap_header: bool = False, wrap_small_print: bool = False) -> int:
        widths = [_width_of(self.header, wrapped=wrap_header)]
        for field in self.fields:
            widths.append(_width_of(field.text, wrapped=False))
            widths.append(_width_of(field.small_print, wrapped=wrap_small_print))
        return max(widths)


def _width_of(text: str, *, wrapped: bool) -> int:
    """A text that is `wrapped` is broken between words, at about its middle."""
    text = printable(text)
    if wrapped:
        lines = textwrap.wrap(text, len(text) // 2 + 1, break_long_words=False, break_on_hyphens=False)
    else:
        lines = text.splitlines()
    return max(map(cell_len, lines), default=0)


def _columns_of(table: ReportTable) -> list[_Column]:
    columns = []
    for position, header in enumerate(table.headers):
        # A short row, such as a heading among the rows, has empty cells at its end.
        fields = [row[position] if position < len(row) else Field("") for row in table.rows]
        columns.append(_Column(header, fields, is_text=position < table.text_columns))
    return columns


def _total_width(columns: Sequence[_Column]) -> int:
    return sum(column.width for column in columns) + _COLUMN_GAP * (len(columns) - 1)


def _fitted(columns: list[_Column], room: int) -> list[list[_Column]]:
    """Wrap the headers, then the small print, then the text, until the table fits. Failing that, split it."""
    for wrap_header, wrap_small_print in ((False, False), (True, False), (True, True)):
        for column in columns:
            column.width = column.width_needed(wrap_header=wrap_header, wrap_small_print=wrap_small_print)
        if _total_width(columns) <= room:
            return [columns]

    text_columns = [column for column in columns if column.is_text]
    while text_columns and _total_width(columns) > room:
        widest = max(text_columns, key=lambda column: column.width)
        if widest.width <= _NARROWEST_TEXT:
            break
        widest.width -= 1
    return _split(columns, room)


def _split(columns: list[_Column], room: int) -> list[list[_Column]]:
    """Tables that each have all the text columns, and as many of the others as fit."""
    text_columns = [column for column in columns if column.is_text]
    parts = [list(text_columns)]
    for column in columns[len(text_columns) :]:
        has_numbers = len(parts[-1]) > len(text_columns)
        if has_numbers and _total_width([*parts[-1], column]) > room:
            parts.append(list(text_columns))
        parts[-1].append(column)
    return parts


def _drawn(columns: Sequence[_Column]) -> Table:
    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for column in columns:
        header = Text(printable(column.header))
        drawn.add_column(header, justify="left" if column.is_text else "right", width=column.width, overflow="fold")
    for row in zip(*(column.fields for column in columns), strict=True):
        drawn.add_row(*map(_cell, row))
    return drawn


def _cell(field: Field) -> Text:
    cell = Text()
    cell.append(printable(field.text), "bold" if field.strong else "")
    if field.small_print:
        cell.append(f"\n{printable(field.small_print)}", "dim")
    return cell
