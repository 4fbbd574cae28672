"""Comparison scores in the shape that the reduce takes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypad._datasets import tables
from raypad._datasets.labels import BONA_FIDE
from raypad._datasets.tables.columns import as_numbers, as_text
from raypad._datasets.tables.spreadsheets import Header
from raypad._metrics.curve import Floats
from raypad._metrics.thresholds import cut_for
from raypad._reduction.request import Request
from raypad._reduction.rows import FAILED, filtered
from raypad._reduction.scores import Scores, Stored, parts_of
from raypad._runtime import files
from raypad._runtime.options import Higher
from raypad._runtime.workers import Handle, Workers
from raypad.errors import InputError

IMPOSTOR = "impostor"
_NAMES = ("probe_subject", "reference_subject", "probe", "transaction")


@dataclass(frozen=True)
class Cut:
    """A threshold on the matcher's scale, which may be infinite."""

    value: float
    higher: Higher

    def matches(self, costs: Floats) -> np.ndarray:
        return costs < cut_for(self.value, self.higher)


def costs_of(table: pa.Table, higher: Higher) -> Floats:
    """The scores on the reduce's scale: lower is more alike, and a failure is the highest."""
    given = table["score"].to_numpy()
    return np.where(np.isfinite(given), given if higher == "attack" else -given, FAILED)


def is_genuine(table: pa.Table) -> np.ndarray:
    return np.asarray(pc.equal(table["label"], BONA_FIDE).to_numpy())


def _labelled(genuine: np.ndarray) -> pa.Array:
    return pa.DictionaryArray.from_arrays(genuine.astype(np.int8), [IMPOSTOR, BONA_FIDE])


def _shape(where: Mapping[str, tuple[str, ...]], place: str, table: pa.Table) -> pa.Table:
    table = filtered(table, where, {})
    columns = dict(zip(table.column_names, table.columns, strict=True))
    for name in set(_NAMES) & columns.keys():
        columns[name] = as_text(columns[name])
        if columns[name].null_count:
            raise InputError(f"{place} has a row with no {name}. Fill in or remove it.")
    for name in {"quality", "attempt"} & columns.keys():
        columns[name] = as_numbers(columns[name], f"{name!r} in {place}")
    genuine = pc.equal(columns["probe_subject"], columns["reference_subject"]).to_numpy(zero_copy_only=False)
    return pa.table(columns | {"label": _labelled(genuine), "subject": columns["probe_subject"]})


def _shaped(parts: Sequence[Handle], shape: Callable[[pa.Table], pa.Table], workers: Workers) -> list[Handle]:
    return [replace(part, shape=shape) if isinstance(part, Stored) else workers.submit(shape, part) for part in parts]


def from_table(
    model: str, dataset: str, source: tables.Source, higher: Higher, request: Request, workers: Workers
) -> Scores:
    source.require("probe_subject", "reference_subject", "score")
    request.require(source.columns, source.location)
    wanted = {*_NAMES, "score", "quality", "attempt", *request.by, *request.where}
    columns = [name for name in source.columns if name in wanted]
    parts = _shaped(parts_of(source.pieces, columns, workers), partial(_shape, request.where, source.location), workers)
    provenance = {"scores": source.location, "scores_fingerprint": source.fingerprint}
    return Scores(model, dataset, higher, parts, [*columns, "label", "subject"], source.rows, provenance)


def _list(genuine: bool, table: pa.Table) -> pa.Table:
    return table.append_column("label", _labelled(np.full(len(table), genuine)))


def from_lists(
    model: str, dataset: str, lists: Sequence[tables.Source], higher: Higher, request: Request, workers: Workers
) -> Scores:
    """`lists` are the genuine scores and the impostor ones."""
    request.require([], "a plain list")
    parts = [
        part
        for genuine, source in zip((True, False), lists, strict=True)
        for part in _shaped(parts_of(source.pieces, ["score"], workers), partial(_list, genuine), workers)
    ]
    provenance = {
        "scores": " and ".join(source.location for source in lists),
        "scores_fingerprint": files.fingerprint([source.fingerprint for source in lists]),
    }
    return Scores(model, dataset, higher, parts, ["score", "label"], sum(source.rows for source in lists), provenance)


def open_list(location: str, renames: Mapping[str, str]) -> tables.Source:
    """A table with `score`, or a text file with a number on each line and no header."""
    source = tables.open_source(location, renames)
    if any("score" in piece.columns or not piece.header for piece in source.pieces):
        source.require("score")
        return source
    # Cut at tabs, so that a decimal comma stays in its number.
    headers = [
        Header(("score",), -1, "\t" if piece.header and piece.header.delimiter else None) for piece in source.pieces
    ]
    pieces = [
        replace(piece, columns={"score": "0"}, header=own) for piece, own in zip(source.pieces, headers, strict=True)
    ]
    return replace(source, pieces=tuple(pieces))
