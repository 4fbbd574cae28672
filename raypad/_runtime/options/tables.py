"""The options that say how to read a user's table."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from raypad._runtime.options.fields import Many, Options, Pair, option, pairs
from raypad._runtime.text import column_name


@dataclass(frozen=True)
class TableReading:
    """How to read one table. `renames` gives raypad's name for a column, by the file's."""

    renames: Mapping[str, str] = field(default_factory=dict)


class TableOptions(Options):
    """How to read what the user wrote."""

    column: Many[Pair] = option((), "ROLE=COLUMN", "Read a table's COLUMN as ROLE, as in filename=path.")
    label_map: Many[Pair] = option((), "TEXT=LABEL", "Read the label TEXT as LABEL, as in 1=bona_fide.")

    def _renames(self) -> dict[str, str]:
        """For each column that `--column` names, the role that raypad reads it in."""
        return {column_name(column): column_name(role) for role, column in pairs(self.column)}

    def _reading(self) -> TableReading:
        """Of a command's main tables: scores, comparisons or a manifest."""
        return TableReading(self._renames())

    def _labels_reading(self) -> TableReading:
        """Of the tables beside them, such as `--labels`."""
        return TableReading(self._renames())
