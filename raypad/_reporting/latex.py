"""Tables as LaTeX that fits one column of a page with two. It needs the package booktabs, and no other.

The type is never scaled down. A table that is too wide is cut into blocks that stand one beneath the other, and one
that is too long is continued in further floats.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from raypad._datasets.tables import consecutive
from raypad._reporting.latex_text import as_latex, width_of, wrapped
from raypad._reporting.report_table import Field, ReportTable

# In points. The standard article's column is 229 wide, that of IJCB and CVPR 237, and the IEEE's 252.
_WIDTH = 228
_GAP = 4
_WIDEST_NAME = 80
_WIDEST_HEADER = 72

_MOST_LINES = 38
_LINES_OF_RULES = 2
# LaTeX gives up when some fifty floats wait for a page.
_MOST_FLOATS_WAITING = 16

_INTERVAL = re.compile(r"^([\d.]+) to ([\d.]+)$")


@dataclass(frozen=True)
class _Column:
    """Each cell is a list of lines, escaped. The first cell is the header."""

    cells: Sequence[Sequence[str]]
    alignment: str
    width: float


@dataclass(frozen=True)
class _Block:
    """One `tabular`, and its height in lines."""

    source: str
    height: int


def document(floats: Sequence[str]) -> str:
    """A file for `\\input`."""
    parts = ["% Needs \\usepackage{booktabs}.\n"]
    for number, source in enumerate(floats):
        if number and number % _MOST_FLOATS_WAITING == 0:
            parts.append("\\clearpage\n")
        parts.append(source)
    return "\n".join(parts)


def floats_of(table: ReportTable, explanation: str, label: str) -> Iterator[str]:
    """Those after the first have the label with `:2`, `:3` and so on."""
    blocks = list(_blocks_of(table))
    groups = consecutive([(block.height,) for block in blocks], (_MOST_LINES,))
    for number, group in enumerate(groups, start=1):
        caption = f"{table.title}. {explanation}" if number == 1 else f"{table.title}, continued."
        suffix = "" if number == 1 else f":{number}"
        lines = [
            r"\begin{table}[tbp]",
            rf"\caption{{{as_latex(caption)}}}",
            rf"\label{{{label}{suffix}}}",
            rf"\smallskip\fontsize{{8}}{{9.5}}\selectfont\setlength{{\tabcolsep}}{{{_GAP // 2}pt}}",
            "\n\\par\\smallskip\n".join(blocks[position].source for position in group),
            r"\end{table}",
        ]
        yield "\n".join(lines) + "\n"


def _blocks_of(table: ReportTable) -> Iterator[_Block]:
    """Each block after the first repeats the last of the text columns, which names the rows."""
    columns = [_column(table, position) for position in range(len(table.headers))]
    names = columns[: table.text_columns]
    side_by_side = [list(names)]
    for column in columns[table.text_columns :]:
        has_numbers = side_by_side[-1][-1] is not names[-1]
        if has_numbers and _total_width([*side_by_side[-1], column]) > _WIDTH:
            side_by_side.append([names[-1]])
        side_by_side[-1].append(column)

    for its_columns in side_by_side:
        header, *heights = [max(map(len, cells)) for cells in zip(*(one.cells for one in its_columns), strict=True)]
        head_height = header + _LINES_OF_RULES
        for rows in consecutive([(height,) for height in heights], (_MOST_LINES - head_height,)):
            yield _Block(_tabular(its_columns, rows), head_height + sum(heights[row] for row in rows))


def _total_width(columns: Sequence[_Column]) -> float:
    return sum(column.width for column in columns) + _GAP * (len(columns) - 1)


def _column(table: ReportTable, position: int) -> _Column:
    is_text = position < table.text_columns
    cells = [_lines_of(row[position]) for row in table.rows]
    widest_cell = max(width_of(line) for lines in cells for line in lines)

    cells.insert(0, _header_lines(table.headers[position], widest_cell))
    return _Column(
        cells=[list(map(as_latex, lines)) for lines in cells],
        alignment="l" if is_text else "r",
        width=max(width_of(line) for lines in cells for line in lines),
    )


def _header_lines(header: str, widest_cell: float) -> list[str]:
    """It is broken where it is wider than its cells: between words, or before the number of BPCER100."""
    if width_of(header) > widest_cell:
        header = re.sub(r"^BPCER(?=\d)", "BPCER ", header)
    widest_word = max(map(width_of, header.split()), default=0)
    return wrapped(header, max(widest_cell, min(widest_word, _WIDEST_HEADER)))


def _lines_of(field: Field) -> list[str]:
    lines = wrapped(field.text, _WIDEST_NAME)
    if field.small_print:
        lines += wrapped(_INTERVAL.sub("\\1\N{EN DASH}\\2", field.small_print), _WIDEST_NAME)
    return lines


def _tabular(columns: Sequence[_Column], rows: range) -> str:
    alignments = "".join(column.alignment for column in columns)
    lines = [rf"\begin{{tabular*}}{{\linewidth}}{{@{{\extracolsep{{\fill}}}}{alignments}@{{}}}}", r"\toprule"]
    lines += _source_lines([column.cells[0] for column in columns])
    lines.append(r"\midrule")
    body = [_source_lines([column.cells[1 + row] for column in columns]) for row in rows]
    between_rows = "\n\\addlinespace[2pt]\n" if any(len(row) > 1 for row in body) else "\n"
    lines.append(between_rows.join("\n".join(row) for row in body))
    lines += [r"\bottomrule", r"\end{tabular*}"]
    return "\n".join(lines)


def _source_lines(cells: Sequence[Sequence[str]]) -> list[str]:
    """A row of the table, as a row of the `tabular` for each of its lines."""
    return [" & ".join(texts) + r" \\" for texts in zip_longest(*cells, fillvalue="")]
