"""The input of the reduce: one model's scores on one dataset, as parts that a task can hold."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from raypad._datasets import tables
from raypad._metrics.hashing import Hashes
from raypad._runtime.options import Higher
from raypad._runtime.workers import Handle, Workers
from raypad.results import Execution

_FILES_PER_PART = 1000


@dataclass(frozen=True)
class Stored:
    """A part that the task reads for itself, and passes through `shape` if there is one."""

    pieces: Sequence[tables.Piece]
    columns: Sequence[str]
    shape: Callable[[pa.Table], pa.Table] | None = None


@dataclass(frozen=True)
class Scores:
    """Each of `parts` is a Stored or the handle of a table. `unmatched` has columns `filename` and `problem`.

    `labelled` rows were named by `--labels`. `seen` holds the hashed digests of the model's training images.
    """

    model: str
    dataset: str
    higher: Higher
    parts: Sequence[Handle]
    columns: Sequence[str]
    rows: int
    provenance: Mapping[str, str] = field(default_factory=dict)
    execution: Execution = field(default_factory=Execution)
    notes: tuple[str, ...] = ()
    labelled: int = 0
    unknown: int = 0
    repeated: int = 0
    unmatched: pa.Table | None = None
    seen: Hashes | None = None


def table_of(part: Stored | pa.Table, columns: Collection[str] | None = None) -> pa.Table:
    if isinstance(part, Stored) and part.shape:
        part = part.shape(tables.read(part.pieces, part.columns))
    if isinstance(part, Stored):
        return tables.read(part.pieces, [name for name in part.columns if columns is None or name in columns])
    return part if columns is None else part.select([name for name in part.column_names if name in columns])


def parts_of(pieces: Sequence[tables.Piece], columns: Sequence[str], workers: Workers) -> list[Handle]:
    """Gather small pieces into parts. A piece that is too large for one is streamed through this process.

    Few rows are read once and held, however many files they are in. Many are read again by each pass.
    """
    parts: list[Handle] = []
    few = sum(piece.rows for piece in pieces) <= tables.PART_ROWS
    runs = tables.consecutive([(piece.rows, 1) for piece in pieces], (tables.PART_ROWS, _FILES_PER_PART))
    for run in runs:
        if pieces[run.start].rows > tables.PART_ROWS:
            parts += map(workers.put, _cut(pieces[run.start], columns))
        else:
            part = Stored(pieces[run.start : run.stop], columns)
            parts.append(workers.submit(table_of, part) if few else part)
    return parts


def _cut(piece: tables.Piece, columns: Sequence[str]) -> Iterator[pa.Table]:
    held: list[pa.Table] = []
    for table in tables.stream(piece, columns):
        if held and sum(map(len, held)) + len(table) > tables.PART_ROWS:
            yield tables.concatenate(held, columns)
            held = []
        held.append(table)
    yield tables.concatenate(held, columns)
