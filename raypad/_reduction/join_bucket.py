"""The task that joins the scores and the labels of one bucket."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypad._datasets import tables
from raypad._datasets.tables.columns import as_text, encode, repeated_values
from raypad._datasets.tables.where import Conditions, filter_rows
from raypad._reduction.cell_labels import disagreeing
from raypad._reduction.join_keys import key_column, refuse_shared_stems
from raypad._reduction.scores import unmatched_listing
from raypad._runtime.console import counted, some
from raypad._runtime.failures import FailureKind
from raypad._runtime.text import tidy
from raypad.errors import InputError


class Mismatch(StrEnum):
    """What can be wrong with a filename. The values are the `problem` column of `unmatched.csv`."""

    REPEATED = "repeated"
    UNKNOWN = "unknown"
    UNUSED = "unused"
    RELABELLED = "relabelled"
    OWN_LABEL = "own label"


@dataclass(frozen=True, kw_only=True)
class JoinSettings:
    """What each bucket's task must know. Its first `score_parts` tables are scores, and the rest labels."""

    score_parts: int
    score_columns: Sequence[str]
    label_columns: Sequence[str]
    scores_location: str
    labels_location: str
    complete: bool
    join: str
    takes_filenames: bool  # whether an image goes by the labels' name for it
    label_map: Mapping[str, str]
    where: Conditions
    clip_column: str | None

    @property
    def columns(self) -> list[str]:
        """Of the joined rows."""
        return list(dict.fromkeys(["filename", *self.score_columns, *self.label_columns, "label", "failure"]))


@dataclass(frozen=True)
class BucketSummary:
    """How many scores found their label, the labels that they got, and the mismatched filenames."""

    matched: int
    labels: set[str]
    counts: dict[Mismatch, int]
    listings: dict[Mismatch, pa.Table]


def join_bucket(settings: JoinSettings, *bucket: pa.Table) -> tuple[pa.Table, pa.Table, BucketSummary]:
    """The rows that the labels name, those that have only a label of their own, and a summary."""
    key = key_column(settings.join)
    scores = tables.concatenate(bucket[: settings.score_parts], [key, *settings.columns])
    labels = tables.concatenate(bucket[settings.score_parts :], [key, "filename", *settings.label_columns])
    if settings.join == "stem":
        refuse_shared_stems(scores, settings.scores_location)
        refuse_shared_stems(labels, settings.labels_location)
    labelled_keys = labels[key].combine_chunks()
    _require_one_row_each(labelled_keys, settings.labels_location)
    repeated = scores["filename"][:0]
    if settings.clip_column != "filename":
        scores, repeated = _collapse_repeats(scores, key)

    # Null where the labels lack the filename.
    label_rows = pc.index_in(scores[key], labelled_keys)
    is_named = pc.is_valid(label_rows)
    label_rows = label_rows.drop_null()
    named = scores.filter(is_named)
    others = scores.filter(pc.invert(is_named))
    has_own_label = pc.is_valid(as_text(others["label"]))
    own_labelled = others.filter(has_own_label)

    given = labels.take(label_rows)
    if settings.join == "row":
        _require_one_order(named["filename"], given["filename"], settings)
    joined = _overridden(named, given, settings)
    is_scored = np.zeros(len(labels), bool)
    is_scored[label_rows.to_numpy()] = True
    unscored = labels.filter(~is_scored)
    kept = [joined]
    if settings.complete:
        _require_described(unscored, settings)
        reason = FailureKind.MISSING.reason("the scores have no row")
        kept.append(unscored.append_column("failure", pa.repeat(reason, len(unscored))))
        unscored = unscored[:0]

    mismatched = {
        Mismatch.REPEATED: repeated,
        Mismatch.UNKNOWN: others["filename"].filter(pc.invert(has_own_label)),
        Mismatch.UNUSED: unscored["filename"],
        Mismatch.RELABELLED: joined["filename"].filter(
            disagreeing(named["label"], joined["label"], settings.label_map)
        ),
        Mismatch.OWN_LABEL: own_labelled["filename"],
    }
    summary = BucketSummary(
        matched=len(label_rows),
        labels=set(encode(given["label"], tidy)[1]) if "label" in settings.label_columns else set(),
        counts={mismatch: len(names) for mismatch, names in mismatched.items()},
        listings={mismatch: unmatched_listing(names, mismatch.value) for mismatch, names in mismatched.items()},
    )
    return tables.concatenate(kept, settings.columns), own_labelled.select(settings.columns), summary


def _overridden(scores: pa.Table, labels: pa.Table, settings: JoinSettings) -> pa.Table:
    """Row by row. An empty cell of the labels changes nothing, unless it is a label that `--label-map` reads."""
    columns = {name: scores[name] for name in settings.columns}
    for name in settings.label_columns:
        if name == "label" and "" in settings.label_map:
            columns[name] = pa.chunked_array([as_text(labels[name])])
        elif name != "filename":
            columns[name] = pc.coalesce(as_text(labels[name]), as_text(scores[name]))
    if settings.takes_filenames:
        columns["filename"] = labels["filename"]
    return pa.table(columns)


def _require_described(unscored: pa.Table, settings: JoinSettings) -> None:
    """An image with no row in the scores has no value in their columns, so it would escape `--where` and `--per`."""
    flags = dict.fromkeys(settings.where, "--where") | {settings.clip_column or "filename": "--per"}
    described = ["filename", *settings.label_columns]
    of_scores = [name for name in flags if name in settings.score_columns and name not in described]
    if not of_scores:
        return
    answerable = {name: conditions for name, conditions in settings.where.items() if name in described}
    undecided = filter_rows(unscored, answerable, settings.label_map)
    if len(undecided):
        column = of_scores[0]
        raise InputError(
            f"{flags[column]} names the column {column!r}, which only {settings.scores_location} has. It has no row "
            f"for some images of {settings.labels_location}, such as {undecided['filename'][0].as_py()!r}, so their "
            "failure could go uncounted. Add that column to the labels, or keep only the wanted rows there."
        )


def _require_one_order(scored: pa.ChunkedArray, labelled: pa.ChunkedArray, settings: JoinSettings) -> None:
    """Of the filenames that `--join row` has paired. A table may have none, or write them in its own way."""
    if scored.null_count == len(scored) or labelled.null_count == len(labelled):
        return
    is_misplaced = pc.and_(pc.not_equal(scored, labelled), pc.is_in(scored, labelled.combine_chunks()))
    row = pc.index(is_misplaced, True).as_py()
    if row >= 0:
        raise InputError(
            f"--join row would give {scored[row].as_py()!r} the label of {labelled[row].as_py()!r}, since "
            f"{settings.scores_location} and {settings.labels_location} are in different orders. "
            "Leave --join out or, if the rows do belong together, remove the filenames of one table."
        )


def _require_one_row_each(filenames: pa.Array, location: str) -> None:
    if filenames.null_count:
        raise InputError(f"{location} has {counted(filenames.null_count, 'row')} with no filename. Fill in or remove.")
    repeated = repeated_values(filenames)
    if len(repeated):
        examples = some(repeated.to_pylist(), len(repeated))
        raise InputError(f"{location} names {examples} more than once. Keep one row each.")


def _collapse_repeats(scores: pa.Table, key: str) -> tuple[pa.Table, pa.Array]:
    """The first row of each key, and the filenames that had more.

    Where repeats disagree the image has failed, since choosing one of them could be gamed.
    """
    keys = scores[key].combine_chunks().fill_null("")
    first_rows = pc.index_in(keys, keys).to_numpy()
    is_first = first_rows == np.arange(len(scores))
    values = scores["score"].to_numpy()
    disagrees = ~is_first & (values != values[first_rows])
    is_disputed = np.zeros(len(scores), bool)
    is_disputed[first_rows[disagrees]] = True

    reason = FailureKind.REPEATED.reason("its rows give different scores")
    columns = {name: scores[name] for name in scores.column_names}
    columns["score"] = pc.if_else(is_disputed, None, scores["score"])
    columns["failure"] = pc.if_else(is_disputed, reason, as_text(scores["failure"]))
    repeated = scores["filename"].take(np.unique(first_rows[~is_first])).fill_null("")
    return pa.table(columns).filter(is_first), repeated
