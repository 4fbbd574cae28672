"""The options that say how to read a user's table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from raypad._runtime.options.fields import Many, Options, Pair, option, pairs
from raypad._runtime.text import column_name

# In `--header`, this stands for a column that is not read.
SKIPPED_COLUMN = "_"


@dataclass(frozen=True)
class TableReading:
    """How to read one table."""

    renames: Mapping[str, str] = field(default_factory=dict)  # raypad's name for a column, by the file's
    header: tuple[str, ...] = ()  # the columns of a file that does not name them, with '' for one to skip
    sheet: str | None = None  # of a workbook, else its first
    is_labels: bool = False  # whether the options that start with `--labels-` apply
    has_scores: bool = True  # or else a column of numbers is more likely to hold labels

    def flag(self, name: str) -> str:
        """The flag that sets `header`, `sheet` or `column` for this table."""
        return f"--labels-{name}" if self.is_labels else f"--{name}"


def _list_as_text(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else value


def _check_header(text: str) -> str:
    names = [column_name(name) for name in text.split(",")]
    read_names = [name for name in names if name != SKIPPED_COLUMN]
    if not read_names or "" in names or len(set(read_names)) < len(read_names):
        raise ValueError("give each column a name of its own, or _ to skip it, as in filename,_,score")
    return text


def _check_label_pair(text: str) -> str:
    """With nothing before the sign, it maps empty cells."""
    if "=" not in text:
        raise ValueError("write it as NAME=VALUE")
    return text


def _number_as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int) else value


_Header = Annotated[str, BeforeValidator(_list_as_text), AfterValidator(_check_header)]
_LabelPair = Annotated[str, AfterValidator(_check_label_pair)]
_SheetName = Annotated[str, BeforeValidator(_number_as_text)]


class ColumnOptions(Options):
    """What the user's columns and labels mean. This is all that a dataset needs."""

    column: Many[Pair] = option((), "[NAME:]ROLE=COLUMN", "Read a table's COLUMN as ROLE, as in filename=path.")
    label_map: Many[_LabelPair] = option((), "TEXT=LABEL", "Read the label TEXT as LABEL, as in 1=bona_fide.")

    def _renames(self) -> dict[str, str]:
        """For each column that `--column` names, the role that raypad reads it in."""
        return _renames_of(self.column)


class OneTableOptions(ColumnOptions):
    """How to read a command's main tables: scores, comparisons or a manifest."""

    header: _Header | None = option(None, "NAME,NAME", "Name the columns of a file with no header. _ skips one.")
    sheet: _SheetName | None = option(None, "NAME", "The sheet of an Excel workbook to read, else the first.")

    def _reading(self) -> TableReading:
        return TableReading(self._renames(), _names_of(self.header), self.sheet)


class TableOptions(OneTableOptions):
    """How to read those, and the tables beside them, such as `--labels`."""

    labels_column: Many[Pair] = option((), "ROLE=COLUMN", "As --column, for the table of labels only.")
    labels_header: _Header | None = option(None, "NAME,NAME", "As --header, for the table of labels.")
    labels_sheet: _SheetName | None = option(None, "NAME", "As --sheet, for the table of labels.")

    def _labels_reading(self) -> TableReading:
        """`--column` holds here too, for the roles and columns that `--labels-column` does not name."""
        shared = self._renames()
        if "label" not in shared.values():
            # `--column score=label` is meant for the scores. Here it would take away the only labels.
            shared.pop("label", None)
        own = _renames_of(self.labels_column)
        renames = {column: role for column, role in shared.items() if role not in own.values()} | own
        return TableReading(renames, _names_of(self.labels_header), self.labels_sheet, is_labels=True, has_scores=False)


def _renames_of(texts: Sequence[str]) -> dict[str, str]:
    return {column_name(column): column_name(role) for role, column in pairs(texts)}


def _names_of(header: str | None) -> tuple[str, ...]:
    if header is None:
        return ()
    names = map(column_name, header.split(","))
    return tuple("" if name == SKIPPED_COLUMN else name for name in names)
