"""Reading comparison scores into the shape that the reduce takes."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypad._datasets import tables
from raypad._datasets.labels import BONA_FIDE
from raypad._datasets.tables.where import Conditions, filter_rows
from raypad._matching.labelling import (
    ATTACK_COLUMNS,
    NAME_COLUMNS,
    NUMBER_COLUMNS,
    SPECIES,
    SUBJECT_COLUMNS,
    Labelling,
    pair_meaning,
    reduce_labels,
)
from raypad._matching.options import MatchOptions
from raypad._metrics.curve import Floats
from raypad._reduction.request import Request
from raypad._reduction.rows import FAILED
from raypad._reduction.scores import Scores, StoredPart, parts_of
from raypad._runtime import files
from raypad._runtime.options import Higher, TableReading, pairs
from raypad._runtime.workers import Handle, Workers
from raypad.errors import InputError

# As the reduce's exclusions, this leaves out the rows that have no score, and no others.
NO_NAMES = pa.array([], pa.large_string())

_Change = Callable[[pa.Table], pa.Table]


def distances_of(table: pa.Table, higher: Higher) -> Floats:
    """The scores on the reduce's scale: lower is more alike, and a failure to acquire is infinite."""
    scores = table["score"].to_numpy()
    distances = scores if higher == "attack" else -scores
    return np.where(np.isfinite(scores), distances, FAILED)


def is_genuine(table: pa.Table) -> np.ndarray:
    """For each comparison, whether probe and reference are of one person."""
    return np.asarray(pc.equal(table["label"], BONA_FIDE).to_numpy())


def without_attacks(table: pa.Table) -> pa.Table:
    return table.filter(table[SPECIES].is_null())


def columns_read(request: Request) -> list[str]:
    """Those of a matcher's table that raypad uses, if it has them."""
    return ["score", "label", *NAME_COLUMNS, *NUMBER_COLUMNS, *ATTACK_COLUMNS, *request.by, *request.where]


def labelling_of(
    columns: Collection[str], require: Callable[..., None], place: str, options: MatchOptions
) -> Labelling:
    """Labels say which comparisons are genuine if the subjects cannot, or if the options show that they are meant to.

    Otherwise a column `label` may well hold something else, such as the matcher's own decision.
    `require` refuses the table unless it has the columns that it is given.
    """
    require("score")
    has_subjects = set(SUBJECT_COLUMNS) <= set(columns)
    has_labels = "label" in columns
    if not has_subjects and not has_labels:
        try:
            require(*SUBJECT_COLUMNS)
        except InputError as error:
            raise InputError(f"{error} If a column says same or different, give --column label=COLUMN.") from None

    label_map = {text: label for text, label in pairs(options.label_map) if pair_meaning(label, {})}
    are_labels_meant = "label" in options._renames().values() or bool(label_map and not options.pad)
    by_label = has_labels and (are_labels_meant or not has_subjects)
    require(*(["label"] if by_label else SUBJECT_COLUMNS))
    attack_column = next((name for name in ATTACK_COLUMNS if name in columns), None)
    return Labelling(place, by_label=by_label, label_map=label_map, attack_column=attack_column)


def from_table(
    source: tables.Source,
    labelling: Labelling,
    *,
    model: str,
    dataset: str,
    higher: Higher,
    request: Request,
    workers: Workers,
) -> Scores:
    """The comparisons and attacks of a table. Only rows that meet `--where` are kept."""
    request.require(source.columns, source.location)
    columns = [name for name in source.columns if name in columns_read(request)]
    rows = Scores(
        model=model,
        dataset=dataset,
        higher=higher,
        parts=parts_of(source.pieces, columns, workers),
        columns=columns,
        rows=source.rows,
        provenance={"scores": source.location, "scores_fingerprint": source.fingerprint},
    )
    return labelled(rows, labelling, request, workers)


def labelled(rows: Scores, labelling: Labelling, request: Request, workers: Workers) -> Scores:
    """The rows that meet `--where`, with the columns that the reduce takes."""
    added_columns = ["label"]
    if set(SUBJECT_COLUMNS) & set(rows.columns):
        added_columns.append("subject")
    selected = changed(rows, partial(_select_and_label, request.where, labelling), workers)
    return replace(selected, columns=[*rows.columns, *added_columns])


def _select_and_label(conditions: Conditions, labelling: Labelling, table: pa.Table) -> pa.Table:
    return labelling.apply(filter_rows(table, conditions, labelling.label_map))


def open_list(location: str, reading: TableReading) -> tables.Source:
    """Open a table with a column `score`, or a text file with a number on each line and no header."""
    source = tables.open_source(location, reading)
    if "score" not in source.columns:
        source = replace(source, pieces=tuple(_without_header(piece) for piece in source.pieces))
    source.require("score")
    return source


def _without_header(piece: tables.Piece) -> tables.Piece:
    """The same file, read as one column of scores from its first line, if it may be that."""
    header = piece.header
    if not header or piece.format not in ("text", "excel"):
        return piece
    if len(header.names) > 1 and header.delimiter not in (",", None):
        return piece
    # Text is split at tabs only, so that a decimal comma stays in its number. An Excel sheet has no delimiter.
    header = replace(header, names=("score",), line=-1, delimiter="\t" if header.delimiter else None)
    return replace(piece, columns={"score": "0"}, header=header, problem="")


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
    require_plain(request)
    parts = []
    for source, are_genuine in ((genuine, True), (impostor, False)):
        if not source.rows:
            raise InputError(f"{source.location} has no scores.")
        unlabelled_parts = parts_of(source.pieces, ["score"], workers)
        parts += _apply_to_parts(partial(label_alike, are_genuine), unlabelled_parts, workers)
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


def require_plain(request: Request) -> None:
    """Refuse to slice or select from lists, which have no columns."""
    if set(request.by) - {"country"}:
        raise InputError("--by cannot slice a plain list of scores. Give one table with a column label.")
    if request.where:
        raise InputError("--where cannot select from --genuine and --impostor. Give one table with a column label.")


def label_alike(are_genuine: bool, table: pa.Table) -> pa.Table:
    return table.append_column("label", reduce_labels(np.full(len(table), are_genuine)))


def changed(scores: Scores, change: _Change, workers: Workers) -> Scores:
    return replace(scores, parts=_apply_to_parts(change, scores.parts, workers))


def _apply_to_parts(change: _Change, parts: Sequence[Handle], workers: Workers) -> list[Handle]:
    """A part that is in memory is changed now, and one that is still in its files whenever it is read."""
    changed_parts = []
    for part in parts:
        if not isinstance(part, StoredPart):
            changed_parts.append(workers.submit(change, part))
        elif part.transform:
            changed_parts.append(replace(part, transform=partial(_apply_both, part.transform, change)))
        else:
            changed_parts.append(replace(part, transform=change))
    return changed_parts


def _apply_both(first: _Change, second: _Change, table: pa.Table) -> pa.Table:
    return second(first(table))
