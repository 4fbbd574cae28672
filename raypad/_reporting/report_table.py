"""A table of text, in the one form that the terminal, the page and the exported files all draw."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from raypad._reporting.formatting import percent
from raypad.results import Proportion

_NO_VALUE = ("", "-", "N/A")


@dataclass(frozen=True)
class Field:
    """One cell of a table.

    `small_print` goes beneath the text, `heat` is an error rate to shade by, and `span` counts the cell's columns.
    """

    text: str
    small_print: str = ""
    heat: float | None = None
    strong: bool = False
    span: int = 1


@dataclass(frozen=True)
class ReportTable:
    """The first `text_columns` hold text, and the rest numbers.

    It takes the first `name_columns` to tell what a row is about. `note` is what the table must not be read without.
    """

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[Field]]
    text_columns: int = 1
    name_columns: int = 1
    note: str = ""

    def without_empty_columns(self) -> "ReportTable":
        """The column that names the rows always stays. No field may span columns."""
        kept = []
        for column in range(len(self.headers)):
            if column == self.text_columns - 1 or any(row[column].text not in _NO_VALUE for row in self.rows):
                kept.append(column)
        return replace(
            self,
            headers=[self.headers[column] for column in kept],
            rows=[[row[column] for column in kept] for row in self.rows],
            text_columns=sum(column < self.text_columns for column in kept),
        )

    def without_small_print(self) -> "ReportTable":
        rows = []
        for row in self.rows:
            rows.append([replace(field, small_print="") for field in row])
        return replace(self, rows=rows)


def shaded(rate: float | None, small_print: str = "") -> Field:
    """An error rate that the page shades: the higher, the darker."""
    return Field(percent(rate), small_print=small_print, heat=rate)


def errors_of(counts: Proportion | None) -> Field:
    """An error rate above its counts, or a dash where there are no such images."""
    if counts is None or not counts.total:
        return Field("-")
    return shaded(counts.errors / counts.total, small_print=f"{counts.errors:,} of {counts.total:,}")
