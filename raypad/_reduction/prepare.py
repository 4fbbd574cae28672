"""The first stage: a task sorts one part into a run per cell, and accounts for every row."""

import io
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from raypad._datasets.tables.columns import as_text, encode, hashes
from raypad._datasets.tables.where import Condition
from raypad._metrics.curve import Floats
from raypad._metrics.hashing import HASHES_AT_ONCE, Hashes, mix
from raypad._reduction.buckets import scatter_hashes
from raypad._reduction.cell_labels import WrittenLabel
from raypad._reduction.image_counts import ImageCounts, count_images, count_values
from raypad._reduction.rows import FAILED, Cell, Rows, RowSelection, select
from raypad._reduction.runs import SortedRun, sort_run
from raypad._reduction.scores import Part, table_of
from raypad._reduction.worst_examples import CellEnds, ends_of_part
from raypad._runtime import files
from raypad._runtime.failures import FailureKind

# What a model's `class` column may hold.
_ACCEPTS = ("0", "0.0")
_REJECTS = ("1", "1.0")


@dataclass(frozen=True, kw_only=True)
class PartOptions:
    """What to take from a part beside its runs."""

    sample_stride: int  # one distinct score in this many goes into the sample that the merge's ranges are cut by
    most_failures: int  # how many failed rows to list
    with_examples: bool
    rows_to: str | None  # a file for a copy of the rows
    seen: Hashes | None  # the hashed digests of the model's training images
    repeat_buckets: int  # how many buckets the check for repeated filenames has, or 0 for no check


@dataclass
class Tally:
    """What one part held, or several. Every field adds up over parts."""

    total: Counter[Cell] = field(default_factory=Counter)
    failed: Counter[Cell] = field(default_factory=Counter)
    kept: Counter[Cell] = field(default_factory=Counter)  # what exclusion left of `total`
    labels: Counter[WrittenLabel] = field(default_factory=Counter)
    found: Counter[Condition] = field(default_factory=Counter)  # parts that have the value of a `--where`
    own_accepted: Counter[Cell] = field(default_factory=Counter)  # by the model's `class` column
    decided_parts: int = 0  # parts whose `class` column holds decisions
    unclear_parts: int = 0  # parts whose `class` column holds something else
    reasons: Counter[str] = field(default_factory=Counter)  # failed images, by kind of failure
    images: ImageCounts = field(default_factory=ImageCounts)
    distinct: int = 0  # the length of all runs
    with_subject: int = 0
    images_hash: int = 0  # a sum over filenames and labels, so their order does not count
    extremes: list[float] = field(default_factory=list)  # each run's lowest and highest finite score
    samples: list[Floats] = field(default_factory=list)
    failures: list[pa.Table] = field(default_factory=list)
    ends: CellEnds = field(default_factory=CellEnds)

    def add(self, other: "Tally") -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)

    @property
    def has_own_decisions(self) -> bool:
        """Whether there is a `class` column that holds decisions, and nothing else."""
        return self.decided_parts > 0 and self.unclear_parts == 0


def prepare(part: Part, selection: RowSelection, options: PartOptions) -> list[Any]:
    """The part's runs by cell, then its tally, and then its filenames' hashes in each of the repeat buckets."""
    table = table_of(part)
    rows = select(table, selection)
    failed_rows = np.flatnonzero(rows.scores == FAILED)
    tally = Tally(total=rows.count_by_cell(slice(None)), failed=rows.count_by_cell(failed_rows))
    tally.labels = rows.labels
    tally.found = Counter(rows.found)
    tally.kept = tally.total if rows.kept is None else rows.count_by_cell(rows.kept)

    runs = _sorted_runs(rows, tally.kept)
    _sample_runs(tally, list(runs.values()), options.sample_stride)
    tally.images = count_images(rows.table, options.seen)
    if "subject" in table.column_names:
        tally.with_subject = pc.count(as_text(rows.table["subject"])).as_py()
    if "class" in table.column_names:
        _tally_decisions(tally, rows)
    failures = _readable_rows(rows, failed_rows, selection.by)
    tally.reasons = count_values(_failure_kinds(failures["failure"]))

    hash_buckets = []
    if "filename" in table.column_names:
        filename_hashes = hashes(rows.table["filename"])
        tally.images_hash = _images_hash(rows, filename_hashes)
        # A slice would keep all failures alive, and send them to the driver.
        listed_rows = np.arange(min(len(failures), options.most_failures))
        tally.failures = [failures.drop_columns("score").take(listed_rows)]
        if options.with_examples:
            tally.ends = ends_of_part(rows, runs)
        if options.repeat_buckets:
            # Repeats are looked for among all rows that have a name, whatever `--where` selects.
            if len(rows.table) < len(table) or table["filename"].null_count:
                filename_hashes = hashes(table["filename"].drop_null())
            hash_buckets = scatter_hashes(filename_hashes, options.repeat_buckets)

    if options.rows_to:
        _write_rows(rows, selection.by, options.rows_to)
    return [runs, tally, *hash_buckets]


def _sorted_runs(rows: Rows, kept_counts: Mapping[Cell, int]) -> dict[Cell, SortedRun]:
    order = rows.cell[rows.kept_rows].argsort(kind="stable")
    scores_by_cell = rows.scores[rows.kept_rows].take(order)
    runs = {}
    start = 0
    for cell in rows.cells:
        if count := kept_counts[cell]:
            runs[cell] = sort_run(scores_by_cell[start : start + count])
            start += count
    return runs


def _sample_runs(tally: Tally, runs: Sequence[SortedRun], stride: int) -> None:
    samples = [np.empty(0)]
    for run in runs:
        # Carrying the stride from run to run gives short runs their share of the sample.
        first_sampled = -tally.distinct % stride
        samples.append(run.scores[first_sampled::stride])
        tally.distinct += len(run)
        finite_scores = run.scores[:-1] if run.scores[-1] == FAILED else run.scores
        if len(finite_scores):
            tally.extremes += [float(finite_scores[0]), float(finite_scores[-1])]
    tally.samples = [np.concatenate(samples)]


def _tally_decisions(tally: Tally, rows: Rows) -> None:
    codes, decisions = encode(rows.table["class"], str.strip)
    if set(decisions) - {*_ACCEPTS, *_REJECTS, ""}:
        tally.unclear_parts = 1
    elif any(decisions):
        tally.decided_parts = 1
        is_accepted = np.isin(decisions, _ACCEPTS)[codes] & (rows.scores != FAILED)
        if rows.kept is not None:
            is_accepted &= rows.kept
        tally.own_accepted = rows.count_by_cell(is_accepted)


def _failure_kinds(reasons: pa.ChunkedArray) -> pa.ChunkedArray:
    """A reason reads `kind: detail`. A user's score file may name kinds that `FailureKind` lacks."""
    return pc.list_element(pc.split_pattern(reasons, ":"), 0)


def _images_hash(rows: Rows, filename_hashes: Hashes) -> int:
    labels = pa.array([cell.label for cell in rows.cells], pa.string())
    label_hash_by_cell = hashes(as_text(labels))
    cell_numbers = rows.cell[rows.kept_rows]
    kept_hashes = filename_hashes[rows.kept_rows]
    total = 0
    for start in range(0, len(kept_hashes), HASHES_AT_ONCE):
        block = slice(start, start + HASHES_AT_ONCE)
        image_hashes = mix(kept_hashes[block] ^ label_hash_by_cell.take(cell_numbers[block]))
        total += int(image_hashes.sum())
    return total


def _readable_rows(rows: Rows, chosen: NDArray[np.intp], by: Sequence[str]) -> pa.Table:
    """Some rows as a person would want them: labels as they were understood, and a reason for each failure."""
    # Arrow joins a column's chunks before it takes any row, even none.
    table = rows.table.take(chosen) if len(chosen) else rows.table[:0]
    cell_numbers = rows.cell[chosen]
    has_failed = rows.scores[chosen] == FAILED

    columns = {}
    for name in ("filename", "subject", "class"):
        if name in table.column_names:
            columns[name] = as_text(table[name])
    for position, name in enumerate(by):
        values = pa.array([cell.values[position] for cell in rows.cells], pa.string())
        columns[name] = values.take(cell_numbers)
    labels = pa.array([cell.label for cell in rows.cells], pa.string())
    columns["label"] = labels.take(cell_numbers)
    columns["score"] = pc.if_else(has_failed, None, table["score"])

    reasons = as_text(table["failure"] if "failure" in table.column_names else pa.nulls(len(table)))
    reasons = reasons.fill_null(FailureKind.NOT_FINITE.reason("the score is empty, NaN or infinite"))
    columns["failure"] = pc.if_else(has_failed, reasons, None)
    return pa.table(columns)


def _write_rows(rows: Rows, by: Sequence[str], uri: str) -> None:
    buffer = io.BytesIO()
    pq.write_table(_readable_rows(rows, np.arange(len(rows.table)), by), buffer, compression="zstd")
    files.write(uri, buffer.getvalue())
