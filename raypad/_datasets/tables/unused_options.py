"""Naming the options about tables that had no effect, so that a typing error does not pass unseen."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from raypad._datasets.tables.sources import Source
from raypad._runtime.console import say, some
from raypad._runtime.options import ColumnOptions, OneTableOptions, TableOptions, pairs
from raypad._runtime.text import column_name

_MOST_COLUMNS_SHOWN = 20


def _say_warning(sentence: str) -> None:
    say(f"Warning: {sentence}")


def name_unused_options(
    options: ColumnOptions,
    sources: Iterable[Source | None],
    *,
    roles: Collection[str] | None = None,
    other_columns: Iterable[str] = (),
    warn: Callable[[str], None] = _say_warning,
) -> None:
    """Say which `--column`, `--header` or `--sheet` does nothing, once a command has opened all its tables.

    `roles` are the columns that the command reads, or None if it keeps any. `other_columns` are those of datasets
    and of tables in memory, as they are written there. Nothing is refused, since one set of options may serve
    several deliveries of which only some need it.
    """
    opened = [source for source in sources if source]
    of_labels = [source for source in opened if source.reading.is_labels]
    columns = [*_written_columns(opened), *map(column_name, other_columns)]
    sentences = list(_unused_mappings("--column", options.column, columns, roles))

    if isinstance(options, OneTableOptions) and len(of_labels) == len(opened):
        for name, value in (("header", options.header), ("sheet", options.sheet)):
            if value:
                remedy = f" For the table of labels, give --labels-{name}." if of_labels else ""
                sentences.append(f"--{name} has no effect, since there is no table that it applies to.{remedy}")
    if isinstance(options, TableOptions):
        sentences += _unused_mappings("--labels-column", options.labels_column, _written_columns(of_labels), roles)
        for name, value in (("header", options.labels_header), ("sheet", options.labels_sheet)):
            if value and not of_labels:
                sentences.append(f"--labels-{name} has no effect, since there is no table of labels.")
    for sentence in sentences:
        warn(sentence)


def _written_columns(sources: Iterable[Source]) -> list[str]:
    return [column_name(name) for source in sources for piece in source.pieces for name in piece.written]


def _unused_mappings(
    flag: str, mappings: Sequence[str], columns: Sequence[str], roles: Collection[str] | None
) -> Iterator[str]:
    present = [name for name in dict.fromkeys(columns) if name]
    last_roles = {column_name(column): column_name(role) for role, column in pairs(mappings) if ":" not in role}
    for written_role, written_column in pairs(mappings):
        model, _, role = column_name(written_role).rpartition(":")
        column = column_name(written_column)
        typed = f"{flag} {written_role}={written_column}"
        if not present:
            yield f"{typed} has no effect, since there is no table that it applies to."
        elif column not in present:
            listed = some(present, len(present), _MOST_COLUMNS_SHOWN)
            yield f"{typed} has no effect, since no table has a column {column!r}. The columns are {listed}."
        elif not model and last_roles[column] != role:
            yield f"{typed} has no effect, since a column has one role, and {column!r} is {last_roles[column]!r}."
        elif roles is not None and role not in roles:
            yield f"{typed} only hides {column!r}, since nothing reads {role!r}. The roles are {', '.join(roles)}."
