"""Reading comparison scores into the shape that the reduce takes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypad._datasets import tables
from raypad._datasets.labels import BONA_FIDE
from raypad._datasets.tables.columns import as_numbers, as_text
from raypad._datasets.tables.spreadsheets import Header
from raypad._datasets.tables.where import Conditions, filter_rows
from raypad._metrics.curve import Floats
from raypad._reduction.request import Request
from raypad._reduction.rows import FAILED
from raypad._reduction.scores import Scores, StoredPart, parts_of
from raypad._runtime import files
from raypad._runtime.options import Higher, TableReading
from raypad._runtime.workers import Handle, Workers
from raypad.errors import InputError

IMPOSTOR = "impostor"
_NAME_COLUMNS = ("probe_subject", "reference_subject", "probe", "transaction")
_NUMBER_COLUMNS = ("quality", "attempt")


def distances_of(table: pa.Table, higher: Higher) -> Floats:
    """The scores on the reduce's scale: lower is more alike, and a failure to acquire is infinite."""
    scores = table["score"].to_numpy()
    distances = scores if higher == "attack" else -scores
    return np.where(np.isfinite(scores), distances, FAILED)


def is_genuine(table: pa.Table) -> np.ndarray:
    """For each comparison, whether probe and reference are of one person."""
    return np.asarray(pc.equal(table["label"], BONA_FIDE).to_numpy())


def from_table(
    source: tables.Source, *, model: str, dataset: str, higher: Higher, request: Request, workers: Workers
) -> Scores:
    """The comparisons of a table that names both subjects of each. Only rows that meet `--where` are kept."""
    source.require("probe_subject", "reference_subject", "score")
    request.require(source.columns, source.location)
    useful_columns = {"score", *_NAME_COLUMNS, *_NUMBER_COLUMNS, *request.by, *request.where}
    columns = [name for name in source.columns if name in useful_columns]
    parts = parts_of(source.pieces, columns, workers)
    label_rows = partial(_label_by_subjects, request.where, source.location)
    return Scores(
        model=model,
        dataset=dataset,
        higher=higher,
        parts=_apply_to_parts(label_rows, parts, workers),
        columns=[*columns, "label", "subject"],
        rows=source.rows,
        provenance={"scores": source.location, "scores_fingerprint": source.fingerprint},
    )


def _label_by_subjects(conditions: Conditions, location: str, table: pa.Table) -> pa.Table:
    """Select and check the rows, and add the reduce's columns `label` and `subject`."""
    table = filter_rows(table, conditions, label_map={})
    columns = dict(zip(table.column_names, table.columns, strict=True))
    for name in _NAME_COLUMNS:
        if name in columns:
            columns[name] = as_text(columns[name])
            if columns[name].null_count:
                raise InputError(f"{location} has a row with no {name}. Fill in or remove it.")
    for name in _NUMBER_COLUMNS:
        if name in columns:
            columns[name] = as_numbers(columns[name], f"{name!r} in {location}")

    same_subject = pc.equal(columns["probe_subject"], columns["reference_subject"])
    columns["label"] = _labels(same_subject.to_numpy(zero_copy_only=False))
    columns["subject"] = columns["probe_subject"]  # The bootstrap resamples these.
    return pa.table(columns)


def open_list(location: str, reading: TableReading) -> tables.Source:
    """Open a table with a column `score`, or a text file with a number on each line and no header."""
    source = tables.open_source(location, reading)
    if any("score" in piece.columns or not piece.header for piece in source.pieces):
        source.require("score")
        return source
    return replace(source, pieces=tuple(_without_header(piece) for piece in source.pieces))


def _without_header(piece: tables.Piece) -> tables.Piece:
    """The same file, read as one column of scores from its first line."""
    # Text is split at tabs only, so that a decimal comma stays in its number. An Excel sheet has no delimiter.
    delimiter = "\t" if piece.header and piece.header.delimiter else None
    header = Header(names=("score",), line=-1, delimiter=delimiter)
    return replace(piece, columns={"score": "0"}, header=header)


def from_lists(
    genuine: tables.Source,
    impostor: tables.Source,
    *,
    model: str,
    dataset: str,
    higher: Higher,
    request: Request,
    workers: Workers,
) -> Scores:
    """The comparisons of two plain lists of scores, which name no subjects."""
    request.require([], "a plain list")
    parts = []
    for source, are_genuine in ((genuine, True), (impostor, False)):
        unlabelled_parts = parts_of(source.pieces, ["score"], workers)
        parts += _apply_to_parts(partial(_label_alike, are_genuine), unlabelled_parts, workers)
    provenance = {
        "scores": f"{genuine.location} and {impostor.location}",
        "scores_fingerprint": files.fingerprint([genuine.fingerprint, impostor.fingerprint]),
    }
    return Scores(
        model=model,
        dataset=dataset,
        higher=higher,
        parts=parts,
        columns=["score", "label"],
        rows=genuine.rows + impostor.rows,
        provenance=provenance,
    )


def _label_alike(are_genuine: bool, table: pa.Table) -> pa.Table:
    return table.append_column("label", _labels(np.full(len(table), are_genuine)))


def _labels(genuine: np.ndarray) -> pa.Array:
    return pa.DictionaryArray.from_arrays(genuine.astype(np.int8), [IMPOSTOR, BONA_FIDE])


def _apply_to_parts(change: Callable[[pa.Table], pa.Table], parts: Sequence[Handle], workers: Workers) -> list[Handle]:
    """A part that is in memory is changed now, and one that is still in its files whenever it is read."""
    changed_parts = []
    for part in parts:
        if isinstance(part, StoredPart):
            changed_parts.append(replace(part, transform=change))
        else:
            changed_parts.append(workers.submit(change, part))
    return changed_parts
