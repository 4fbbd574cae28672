"""Tables of text cells, in columns named by their position. As text, `007` and `NA` stay what they are."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from raypad._datasets.tables.columns import as_text
from raypad._runtime.text import column_name
from raypad.errors import InputError

_BATCH_ROWS = 1 << 16


def text_schema(width: int) -> pa.Schema:
    return pa.schema({str(position): pa.string() for position in range(width)})


def in_tables(rows: Iterable[Sequence[str]], width: int) -> Iterator[pa.Table]:
    """Rows of `width` cells each, some thousands at a time."""
    remaining = iter(rows)
    while batch := list(islice(remaining, _BATCH_ROWS)):
        columns = [[row[position] for row in batch] for position in range(width)]
        yield pa.table(columns, schema=text_schema(width))


def data_rows(table: pa.Table, names: Sequence[str], wanted: Sequence[str], place: str) -> pa.Table:
    """The `wanted` columns, trimmed, without blank rows and without repeats of the header, which is `names`."""
    table = _without_headers(table, names, place)
    rows = trimmed(table, wanted)
    if not wanted or any(column.null_count == 0 for column in rows.columns):
        return rows
    has_any_value = pc.is_valid(pc.coalesce(*map(as_text, table.columns)))
    return rows.filter(has_any_value)


def trimmed(table: pa.Table, wanted: Sequence[str]) -> pa.Table:
    return pa.table({name: as_text(table[name]) for name in wanted})


def _without_headers(table: pa.Table, names: Sequence[str], place: str) -> pa.Table:
    """Files that were joined end to end each bring their header."""
    named = [position for position, name in enumerate(names) if name]
    spellings = {spell(name) for name in names if name for spell in (str, str.lower, str.upper, str.title)}
    spellings |= {f" {spelling}" for spelling in spellings}
    # The last column, since the first may start with a byte order mark.
    may_be_header = pc.is_in(table.column(named[-1]), pa.array(sorted(spellings), pa.string()))
    if not pc.any(may_be_header).as_py():
        return table

    expected = [column_name(names[position]) for position in named]
    suspects = table.select(named).filter(may_be_header)
    # A column called `attack` may well hold that word, so most suspects are cleared before the slow comparison.
    first_cells = [cell for cell in suspects.column(0).unique().to_pylist() if _as_name(cell) in expected]
    may_be_header = pc.and_(may_be_header, pc.is_in(table.column(named[0]), pa.array(first_cells, pa.string())))
    is_data = [True] * len(table)
    for row in pc.indices_nonzero(may_be_header).to_pylist():
        written = [_as_name(table.column(position)[row].as_py()) for position in named]
        if written == expected:
            is_data[row] = False
        elif sorted(written) == sorted(expected):
            raise InputError(
                f"{place} has a second header, with its columns in another order: {', '.join(written)}. "
                "Keep the parts as files of their own, and give their folder."
            )
    return table.filter(is_data)


def _as_name(cell: str) -> str:
    return column_name(cell).strip('"')
