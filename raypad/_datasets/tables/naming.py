"""From the names that a file gives its columns to raypad's names for them."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from raypad._runtime.text import column_name
from raypad.errors import InputError

_PANDAS_INDEX_PREFIXES = ("unnamed: ", "__index_level_")
# The names by which a header is told from titles and from data.
_ROLES = {"filename", "label", "score", "country", "subject", "split", "quad", "class", "probe_subject", "enrolled"}


def count_known(written: Iterable[str], renames: Mapping[str, str]) -> int:
    """How many of these names raypad would read as one of its own."""
    return len({*_ROLES, *renames} & set(map(column_name, written)))


def name_columns(written: Sequence[str], renames: Mapping[str, str], place: str) -> dict[str, int]:
    """The position of each column by raypad's name for it. Nameless ones, such as a pandas index, are left out."""
    names = [column_name(name) for name in written]
    # With `--column label=kind`, a column that is itself called `label` gives way, unless it is renamed too.
    reassigned_roles = {role for column, role in renames.items() if column in names}
    displaced = reassigned_roles - renames.keys()

    positions: dict[str, int] = {}
    for position, name in enumerate(names):
        if not name or name in displaced or name.startswith(_PANDAS_INDEX_PREFIXES):
            continue
        role = renames.get(name, name)
        if role in positions and names[positions[role]] != name:
            raise InputError(
                f"In {place}, both {names[positions[role]]!r} and {name!r} are read as {role!r}. Give one --column "
                f"for it or, for several models, --column MODEL:{role}=COLUMN for each."
            )
        if role in positions:
            raise InputError(f"{place} has two columns named {role!r}. Rename or remove one.")
        positions[role] = position
    return positions


def require_columns(names: Iterable[str], columns: Collection[str], place: str, *, flag: str = "--column") -> None:
    """Refuse the table at `place` unless all `names` are among its `columns`."""
    for name in names:
        if name not in columns:
            present = ", ".join(map(repr, columns)) or "none"
            raise InputError(
                f"{place} has no column {name!r}; it has {present}. "
                f"Add it, or say which one to use with {flag} {name}=COLUMN."
            )
