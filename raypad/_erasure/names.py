"""The names that the user gave, and the rows that have them."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from raypad._datasets.tables.columns import as_filenames, as_text, encode
from raypad._runtime.text import column_name, folded

Mask = NDArray[np.bool_]


class Name(NamedTuple):
    """A `subject` or a `filename`, in the form in which it is compared."""

    column: str
    value: str


@dataclass(frozen=True)
class Names:
    """Subjects are `folded`, as `--where` compares them. Filenames are as results spell them."""

    subjects: frozenset[str] = frozenset()
    filenames: frozenset[str] = frozenset()

    @classmethod
    def of(cls, subjects: Iterable[str], filenames: Iterable[str]) -> Self:
        spelt = as_filenames(pa.array(list(filenames), pa.string())).to_pylist()
        return cls(frozenset(map(folded, subjects)), frozenset(spelt))

    def each(self) -> list[Name]:
        subjects = [Name("subject", subject) for subject in sorted(self.subjects)]
        return subjects + [Name("filename", filename) for filename in sorted(self.filenames)]

    def rows_in(self, table: pa.Table) -> Mask:
        """The table is one that `as_named` gave."""
        return has_value(table["subject"], self.subjects) | is_among(table["filename"], self.filenames)

    def found_in(self, table: pa.Table) -> set[Name]:
        subjects = folded_values(table["subject"]) & self.subjects
        filenames = self.filenames.intersection(table["filename"].to_pylist())
        return set(Names(frozenset(subjects), filenames).each())


def as_named(table: pa.Table, renames: Mapping[str, str]) -> pa.Table:
    """The columns that could name something, as text and by raypad's names. It always has `filename` and `subject`."""
    written_by_name = {column_name(written): written for written in table.column_names}
    renamed = {role: written_by_name[column] for column, role in renames.items() if column in written_by_name}
    columns = {name: pa.nulls(len(table), pa.large_string()) for name in ("filename", "subject")}
    for name, written in (written_by_name | renamed).items():
        if _can_be_text(table[written].type) and not name.startswith("raypad."):
            columns[name] = as_text(table[written])
    columns["filename"] = as_filenames(columns["filename"])
    return pa.table(columns)


def _can_be_text(kind: pa.DataType) -> bool:
    return not (pa.types.is_nested(kind) or "binary" in str(kind) or isinstance(kind, pa.BaseExtensionType))


def is_among(column: pa.ChunkedArray, texts: Collection[str]) -> Mask:
    return np.array(pc.is_in(column, pa.array(list(texts), column.type)), np.bool_)


def has_value(column: pa.ChunkedArray, values: Collection[str]) -> Mask:
    """Whether each cell is one of these `folded` values."""
    if not values or not len(column):
        return np.zeros(len(column), np.bool_)
    codes, meanings = encode(column, folded)
    return np.array([meaning in values for meaning in meanings])[codes]


def folded_values(column: pa.ChunkedArray) -> set[str]:
    return {folded(value) for value in column.unique().drop_null().to_pylist()}
