"""What describes a clip, such as its label and its subject, from what describes its frames."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from raypad._datasets.labels import plain_label
from raypad._datasets.tables.columns import as_plain, as_text, encode
from raypad._reduction.request import Request
from raypad._reduction.rows import MOST_CELLS, too_many_cells
from raypad._reduction.scores import Scores
from raypad._runtime.text import folded
from raypad.errors import InputError

# The slice of a clip whose frames lie in several.
MIXED = "mixed"


class _Values(NamedTuple):
    """A column as a code for each row, which is -1 for an empty one. Codes of equal `meanings` are neighbours."""

    codes: NDArray[np.int32]
    texts: pa.Array
    meanings: NDArray[np.integer]


@dataclass(frozen=True)
class ClipColumns:
    """The frames of a clip must agree in the `strict` columns. In those of `by`, they need not."""

    strict: tuple[str, ...]
    by: tuple[str, ...]
    has_failures: bool
    label_map: Mapping[str, str]
    clip_column: str
    place: str

    @classmethod
    def of(cls, scores: Scores, request: Request, clip_column: str) -> Self:
        strict = [name for name in ("label", "subject", request.species) if name and name in scores.columns]
        # A clip has a filename and a score of its own.
        by = [name for name in request.by if name in scores.columns and name not in (*strict, "filename", "score")]
        return cls(
            strict=tuple(dict.fromkeys(strict)),
            by=tuple(by),
            has_failures="failure" in scores.columns,
            label_map=request.label_map,
            clip_column=clip_column,
            place=scores.place,
        )

    @property
    def names(self) -> list[str]:
        names = [*self.strict, *self.by]
        if self.has_failures and "failure" not in names:
            names.append("failure")
        return names

    def of_frames(self, table: pa.Table) -> pa.Table:
        """These columns, as text or as dictionaries."""
        return pa.table({name: _comparable(as_plain(table[name], f"{name!r} in {self.place}")) for name in self.names})

    def of_clips(self, rows: pa.Table, clip_of_row: NDArray[np.int32], clips: pa.Array) -> dict[str, pa.Array]:
        """Each column, with a value for each of the `clips`. An empty cell disagrees with nothing, but in a label."""
        columns = {}
        for name in self.names:
            values = self._values(name, rows[name])
            lowest, highest = _code_ranges(values.codes, clip_of_row, len(clips))
            is_empty = highest < 0
            is_mixed = ~is_empty
            is_mixed[~is_empty] = values.meanings[lowest[~is_empty]] != values.meanings[highest[~is_empty]]
            if name in self.strict and is_mixed.any():
                clip = int(is_mixed.argmax())
                texts = values.texts.take([int(lowest[clip]), int(highest[clip])])
                raise self._disagreement(name, clips[clip], texts)
            column = values.texts.take(pa.array(highest, mask=is_empty))
            columns[name] = pc.if_else(is_mixed, MIXED, column) if name in self.by and is_mixed.any() else column
        return columns

    def count_mixed(self, clips: pa.Table) -> int:
        is_mixed = np.zeros(len(clips), bool)
        for name in self.by:
            is_mixed |= pc.equal(clips[name], MIXED).fill_null(False).to_numpy()
        return int(is_mixed.sum())

    def _values(self, name: str, column: pa.ChunkedArray) -> _Values:
        if name == "label":
            return _by_meaning(column, partial(plain_label, label_map=self.label_map), keep_empty=True)
        if name == "failure":
            return _by_meaning(column, str, keep_empty=False)
        if name == "subject":
            # Subjects may be too many to compare in Python.
            encoded = pc.dictionary_encode(as_text(column))
            subjects = encoded.dictionary
            return _Values(encoded.indices.fill_null(-1).to_numpy(), subjects, np.arange(len(subjects)))
        values = _by_meaning(column, folded, keep_empty=False)
        if len(values.texts) > MOST_CELLS:
            raise too_many_cells((name,))
        return values

    def _disagreement(self, name: str, clip: pa.Scalar, texts: pa.Array) -> InputError:
        first, second = texts.to_pylist()
        return InputError(
            f"In {self.place}, the rows whose {self.clip_column!r} is {clip.as_py()!r} differ in {name!r}: "
            f"{first!r} and {second!r}. --per makes one clip of them, which can have only one. "
            "Correct them, or give each clip a name that no other has."
        )


def _comparable(column: pa.ChunkedArray) -> pa.Array:
    return column.combine_chunks() if pa.types.is_dictionary(column.type) else as_text(column)


def differs_from_previous(table: pa.Table) -> NDArray[np.bool_]:
    """Whether each row is the first, or unlike the one before it. The columns are text or dictionaries."""
    differs = np.zeros(len(table), bool)
    differs[:1] = True
    for column in table.columns:
        array = column.combine_chunks()
        values = (
            array.indices.cast(pa.int64()).fill_null(-1) if pa.types.is_dictionary(array.type) else array.fill_null("")
        )
        differs[1:] |= np.asarray(pc.not_equal(values[1:], values[:-1]))
    return differs


def _by_meaning(column: pa.ChunkedArray, meaning: Callable[[str], str], *, keep_empty: bool) -> _Values:
    codes, texts = encode(column, str.strip)
    ordered = sorted((meaning(text), text) for text in set(texts) if text or keep_empty)
    code_of_text = {text: code for code, (_, text) in enumerate(ordered)}
    new_codes = np.array([code_of_text.get(text, -1) for text in texts], np.int32)
    _, meanings = np.unique([text_meaning for text_meaning, _ in ordered], return_inverse=True)
    return _Values(new_codes.take(codes), pa.array(list(code_of_text), pa.large_string()), meanings)


def _code_ranges(
    codes: NDArray[np.int32], clip_of_row: NDArray[np.int32], clip_count: int
) -> tuple[NDArray[np.uint32], NDArray[np.int32]]:
    """The lowest and the highest code of each clip, apart from -1. The highest is -1 where there is no other."""
    lowest = np.full(clip_count, np.iinfo(np.uint32).max, np.uint32)
    highest = np.full(clip_count, -1, np.int32)
    # Without a sign, -1 is the highest number, and so never the lowest.
    np.minimum.at(lowest, clip_of_row, codes.view(np.uint32))
    np.maximum.at(highest, clip_of_row, codes)
    return lowest, highest
