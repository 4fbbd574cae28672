"""The first stage: a task sorts one part into a run per cell, and accounts for every row."""

import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from raypad._datasets.labels import BONA_FIDE
from raypad._datasets.packing import DIGEST
from raypad._datasets.tables.columns import as_text, encode, hashes
from raypad._metrics.curve import Floats
from raypad._metrics.detail import Example
from raypad._metrics.hashing import Hashes, mix
from raypad._reduction.rows import FAILED, Cell, Rows, RowSelection, select
from raypad._reduction.runs import SortedRun, sort_run
from raypad._reduction.scores import Stored, table_of
from raypad._runtime import files
from raypad._store.score_tables import DECODER_COLUMN

_WORST_PER_LABEL = 8
_DECISIONS = {"0": "accept", "0.0": "accept", "1": "reject", "1.0": "reject", "": "none"}


@dataclass(frozen=True)
class Keep:
    """What to take from a part beside its runs. `rows_to` is where to write its rows, if anywhere."""

    sample_stride: int
    failures: int
    examples: bool
    rows_to: str | None
    seen: Hashes | None


@dataclass
class Tally:
    """What parts held. `kept` is what exclusion left of `total`; `own_accepted` is by the model's `class` column."""

    total: Counter[Cell] = field(default_factory=Counter)
    failed: Counter[Cell] = field(default_factory=Counter)
    kept: Counter[Cell] = field(default_factory=Counter)
    own_accepted: Counter[Cell] = field(default_factory=Counter)
    decisions: Counter[str] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)
    decoders: Counter[str] = field(default_factory=Counter)
    distinct: int = 0
    with_subject: int = 0
    whole_frames: int = 0
    seen: int = 0
    images_hash: int = 0
    seconds: float = 0
    extremes: list[float] = field(default_factory=list)
    samples: list[Floats] = field(default_factory=list)
    failures: list[pa.Table] = field(default_factory=list)
    worst: list[Example] = field(default_factory=list)

    def add(self, other: "Tally") -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)


def prepare(part: Stored | pa.Table, selection: RowSelection, keep: Keep) -> tuple[dict[Cell, SortedRun], Tally]:
    rows = select(table_of(part), selection)
    columns = rows.table.column_names
    kept = slice(None) if rows.kept is None else rows.kept

    def per_cell(chosen: np.ndarray | slice) -> Counter[Cell]:
        counts = np.bincount(rows.cell[chosen], minlength=len(rows.cells)).tolist()
        return Counter(dict(zip(rows.cells, counts, strict=True)))

    failed = np.flatnonzero(rows.scores == FAILED)
    tally = Tally(total=per_cell(slice(None)), failed=per_cell(failed))
    tally.kept = tally.total if rows.kept is None else per_cell(kept)
    by_cell = rows.scores[kept].take(rows.cell[kept].argsort(kind="stable"))
    chunks = np.split(by_cell, np.cumsum([tally.kept[cell] for cell in rows.cells], dtype=np.int64))
    runs = {cell: sort_run(scores) for cell, scores in zip(rows.cells, chunks, strict=False) if len(scores)}

    for run in runs.values():
        # Carrying the stride from run to run gives short runs their share of the sample.
        tally.samples.append(run.scores[-tally.distinct % keep.sample_stride :: keep.sample_stride].copy())
        tally.distinct += len(run)
        finite = run.scores[: len(run) - int(run.scores[-1] == FAILED)]
        tally.extremes += [*finite[:1].tolist(), *finite[-1:].tolist()]
    tally.samples = [np.concatenate([np.empty(0), *tally.samples])]

    failures = _described(rows, failed, selection.by)
    tally.reasons = Counter(pc.list_element(pc.split_pattern(failures["failure"], ":"), 0).to_pylist())
    if "filename" in columns:
        tally.failures = [failures.drop_columns("score").take(np.arange(min(len(failed), keep.failures)))]
        labels = hashes(as_text(pa.array([cell.label for cell in rows.cells], pa.string())))
        tally.images_hash = int(mix(hashes(rows.table["filename"].combine_chunks()) ^ labels[rows.cell])[kept].sum())
        tally.worst = _worst(rows) if keep.examples else []
    if "subject" in columns:
        tally.with_subject = pc.count(as_text(rows.table["subject"])).as_py()
    if "seconds" in columns and pa.types.is_floating(rows.table["seconds"].type):
        tally.seconds = pc.sum(rows.table["seconds"].filter(pc.is_finite(rows.table["seconds"]))).as_py() or 0
    if "whole_frame" in columns and pa.types.is_boolean(rows.table["whole_frame"].type):
        tally.whole_frames = pc.sum(rows.table["whole_frame"]).as_py() or 0
    if DECODER_COLUMN in columns:
        for row in pc.value_counts(as_text(rows.table[DECODER_COLUMN]).drop_null()).to_pylist():
            tally.decoders[row["values"]] = row["counts"]
    if keep.seen is not None:
        tally.seen = int(np.isin(hashes(as_text(rows.table[DIGEST])), keep.seen).sum())
    if "class" in columns:
        codes, decisions = encode(rows.table["class"], lambda text: _DECISIONS.get(text.strip(), "other"))
        tally.decisions = Counter(filter(None, decisions))
        accepted = (np.array(decisions) == "accept")[codes] & (rows.scores != FAILED)
        tally.own_accepted = per_cell(accepted if rows.kept is None else accepted & rows.kept)
    if keep.rows_to:
        written = io.BytesIO()
        pq.write_table(_described(rows, np.arange(len(rows.scores)), selection.by), written, compression="zstd")
        files.write(keep.rows_to, written.getvalue())
    return runs, tally


def _described(rows: Rows, chosen: np.ndarray, by: Sequence[str]) -> pa.Table:
    """Some rows as a person would want them: labels as they were understood, and a reason for each failure."""
    table, cell = rows.table.take(chosen), rows.cell[chosen]
    text = {name: as_text(table[name]) for name in ("filename", "subject", "class") if name in table.column_names}
    failed = rows.scores[chosen] == FAILED
    reason = as_text(table["failure"] if "failure" in table.column_names else pa.nulls(len(table)))
    values = {name: pa.array([each.values[at] for each in rows.cells], pa.string()) for at, name in enumerate(by)}
    return pa.table(
        text
        | {name: column.take(cell) for name, column in values.items()}
        | {
            "label": pa.array([each.label for each in rows.cells], pa.string()).take(cell),
            "score": pc.if_else(failed, None, table["score"]),
            "failure": pc.if_else(failed, reason.fill_null("not finite: the score is empty, NaN or infinite"), None),
        }
    )


def _worst(rows: Rows) -> list[Example]:
    """The bona fide that look most like attacks, and the attacks of each species that look least like one."""
    examples = []
    scored = rows.scores != FAILED if rows.kept is None else rows.kept
    for label in {cell.label for cell in rows.cells}:
        chosen = np.flatnonzero(np.array([cell.label == label for cell in rows.cells])[rows.cell] & scored)
        badness = rows.scores[chosen] if label == BONA_FIDE else -rows.scores[chosen]
        if len(chosen) > _WORST_PER_LABEL:
            near = badness >= np.partition(badness, -_WORST_PER_LABEL)[-_WORST_PER_LABEL]
            chosen, badness = chosen[near], badness[near]
        table = rows.table.select(["filename", "score"]).take(chosen).append_column("badness", pa.array(badness))
        worst = table.sort_by([("badness", "descending"), ("filename", "ascending")])[:_WORST_PER_LABEL]
        examples += [
            Example(filename=row["filename"] or "", label=label, score=row["score"]) for row in worst.to_pylist()
        ]
    return examples


def worst_of(examples: Sequence[Example], higher: str) -> list[Example]:
    """The worst of the parts' worst, by label."""

    def order(example: Example) -> tuple[bool, str, float, str]:
        high_is_bad = (example.label == BONA_FIDE) == (higher == "attack")
        return example.label != BONA_FIDE, example.label, example.score * (-1 if high_is_bad else 1), example.filename

    ordered = sorted(examples, key=order)
    return [
        example
        for at, example in enumerate(ordered)
        if at < _WORST_PER_LABEL or ordered[at - _WORST_PER_LABEL].label != example.label
    ]
