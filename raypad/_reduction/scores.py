"""The input of the reduce: one model's scores on one dataset, as parts that a task can hold."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeAlias

import pyarrow as pa

from raypad._datasets import tables
from raypad._datasets.tables.where import Condition
from raypad._metrics.hashing import Hashes
from raypad._reduction.image_counts import ImageCounts
from raypad._runtime.options import Higher
from raypad._runtime.workers import Handle, InProcess, Workers
from raypad._store.score_tables import CONFIDENCE_COLUMN, DECODER_COLUMN
from raypad.results import Clips, Execution, Fusion

# The columns that say what a model did with an image. All others describe the image itself.
MODEL_COLUMNS = ("score", "failure", "seconds", "class", "whole_frame", DECODER_COLUMN, CONFIDENCE_COLUMN)

# How many failed or unmatched filenames a result lists.
MOST_LISTED = 1_000_000

_FILES_PER_PART = 1000


@dataclass(frozen=True)
class StoredPart:
    """A part that the task reads for itself, and passes through `transform` if there is one."""

    pieces: Sequence[tables.Piece]
    columns: Sequence[str]
    transform: Callable[[pa.Table], pa.Table] | None = None


# A part as it arrives in a task.
Part: TypeAlias = StoredPart | pa.Table


@dataclass(frozen=True)
class Scores:
    """One model's rows on one dataset, with what is known of them so far."""

    model: str
    dataset: str
    higher: Higher
    parts: Sequence[Handle]  # each a StoredPart, or the handle of a table
    columns: Sequence[str]
    rows: int
    perturbation: str | None = None
    provenance: Mapping[str, str] = field(default_factory=dict)
    execution: Execution = field(default_factory=Execution)
    notes: tuple[str, ...] = ()
    labelled: int = 0  # rows that `--labels` named
    joined_labels: frozenset[str] = frozenset()  # the labels that it gave them, as written
    unknown: int = 0  # filenames that only one of the joined tables had
    repeated: int = 0  # filenames with several rows
    unmatched: pa.Table | None = None  # the unknown and repeated ones, in columns `filename` and `problem`
    seen: Hashes | None = None  # the hashed digests of the model's training images
    ingested: bool = False  # whether the rows come from a dataset, whose labels the user cannot simply retype
    check_repeats: bool = False  # whether the reduce is to look for repeated filenames as it reads the rows
    clips: Clips | None = None  # how the rows were made, if they are clips
    images: ImageCounts | None = None  # of the frames of those clips
    found: frozenset[Condition] | None = None  # None until `--where` is applied; then those whose value some row had
    fusion: Fusion | None = None

    @property
    def place(self) -> str:
        """What messages call the rows."""
        return self.provenance.get("scores") or self.provenance.get("dataset") or "the input"


def table_of(part: Part, columns: Collection[str] | None = None) -> pa.Table:
    """A part's rows, with all its columns or with those of `columns` that it has."""
    if not isinstance(part, StoredPart):
        table = part
    elif part.transform:
        table = part.transform(tables.read(part.pieces, part.columns))
    else:
        return tables.read(part.pieces, _among(part.columns, columns))
    return table.select(_among(table.column_names, columns))


def _among(names: Sequence[str], wanted: Collection[str] | None) -> list[str]:
    return [name for name in names if wanted is None or name in wanted]


def with_rows_changed(scores: Scores, change: Callable[[pa.Table], pa.Table], workers: Workers) -> Scores:
    """Pass each part through `change`. One that each pass reads for itself stays so."""
    parts = []
    for part in scores.parts:
        if isinstance(part, StoredPart):
            parts.append(replace(part, transform=partial(_one_then_other, part.transform, change)))
        else:
            parts.append(workers.submit(change, part))
    return replace(scores, parts=parts)


def _one_then_other(
    first: Callable[[pa.Table], pa.Table] | None, second: Callable[[pa.Table], pa.Table], table: pa.Table
) -> pa.Table:
    return second(first(table) if first else table)


def unmatched_listing(filenames: pa.Array, problem: str) -> pa.Table:
    """Rows for `Scores.unmatched`."""
    listed = filenames[:MOST_LISTED].cast(pa.large_string())
    return pa.table({"filename": listed, "problem": pa.repeat(problem, len(listed))})


def parts_of(pieces: Sequence[tables.Piece], columns: Sequence[str], workers: Workers) -> list[Handle]:
    """Gather small pieces into parts. A piece that is too large for one is streamed through this process.

    Few rows are read once and held, however many files they are in. Many are read again by each pass.
    """
    hold_rows = sum(piece.rows for piece in pieces) <= tables.PART_ROWS
    # In one process, smaller parts keep its threads evenly busy. On Ray, each part costs a task in every pass.
    part_rows = tables.PART_ROWS // 2 if isinstance(workers, InProcess) else tables.PART_ROWS
    sizes = [(piece.rows, 1) for piece in pieces]
    parts: list[Handle] = []
    for positions in tables.consecutive(sizes, (part_rows, _FILES_PER_PART)):
        gathered = pieces[positions.start : positions.stop]
        if gathered[0].rows > tables.PART_ROWS:
            parts += [workers.put(table) for table in _cut_into_parts(gathered[0], columns)]
        elif hold_rows:
            parts.append(workers.submit(table_of, StoredPart(gathered, columns)))
        else:
            parts.append(StoredPart(gathered, columns))
    return parts


def _cut_into_parts(piece: tables.Piece, columns: Sequence[str]) -> Iterator[pa.Table]:
    held: list[pa.Table] = []
    for table in tables.stream(piece, columns):
        if held and sum(map(len, held)) + len(table) > tables.PART_ROWS:
            yield tables.concatenate(held, columns)
            held = []
        held.append(table)
    yield tables.concatenate(held, columns)
