"""Joining a table of labels to scores by filename, at any size. Rows meet in buckets, by the filename's hash."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypad._datasets import tables
from raypad._datasets.tables.columns import as_text, repeated_values
from raypad._reduction.buckets import bucket_count, scatter_rows
from raypad._reduction.scores import MODEL_COLUMNS, MOST_LISTED, Part, Scores, parts_of, table_of, unmatched_listing
from raypad._reduction.tasks import map_parts
from raypad._runtime.console import counted, some
from raypad._runtime.failures import FailureKind
from raypad._runtime.options import TableReading
from raypad._runtime.workers import Handle, Workers
from raypad.errors import InputError


class _Mismatch(StrEnum):
    """What can be wrong with a filename. The values are the `problem` column of `unmatched.csv`."""

    REPEATED = "repeated"
    UNKNOWN = "unknown"
    UNUSED = "unused"


_MEANINGS = {
    _Mismatch.REPEATED: "repeated in the scores, each counted once",
    _Mismatch.UNKNOWN: "scored but not in the labels, and left out",
    _Mismatch.UNUSED: "in the labels but not among the images",
}


@dataclass(frozen=True)
class _JoinSettings:
    """What each bucket's task must know. Its first `score_parts` tables are scores, and the rest labels."""

    score_parts: int
    score_columns: Sequence[str]
    label_columns: Sequence[str]
    labels_location: str
    complete: bool


@dataclass(frozen=True)
class _BucketSummary:
    """How many scores found their label, and the mismatched filenames: how many there are, and a listing."""

    matched: int
    counts: dict[_Mismatch, int]
    listings: dict[_Mismatch, pa.Table]


def open_labels(location: str | None, reading: TableReading) -> tables.Source | None:
    if location is None:
        return None
    labels = tables.open_source(location, reading)
    labels.require("filename")
    return labels


@dataclass(frozen=True, kw_only=True)
class LabelJoin:
    """The transform that lets `labels` override the `wanted` columns of the rows that it names.

    If the table is `complete`, an image of it that has no score has failed. A table that is `shared` with other
    datasets may name their images, and none of these.
    """

    labels: tables.Source
    wanted: Sequence[str]
    complete: bool
    shared: bool

    def apply(self, scores: Scores, workers: Workers) -> Scores:
        # A label table describes images. It has no say in what the model did with them.
        label_columns = [name for name in self.labels.columns if name in self.wanted and name not in MODEL_COLUMNS]
        parts = [*scores.parts, *parts_of(self.labels.pieces, label_columns, workers)]
        settings = _JoinSettings(
            score_parts=len(scores.parts),
            score_columns=scores.columns,
            label_columns=label_columns,
            labels_location=self.labels.location,
            complete=self.complete,
        )
        count = bucket_count(scores.rows + self.labels.rows)
        scattered = [workers.scatter(count, scatter_rows, part, count) for part in parts]
        joined = [workers.scatter(2, _join_bucket, settings, *bucket) for bucket in zip(*scattered, strict=True)]
        summaries: list[_BucketSummary] = [workers.get(summary) for _, summary in joined]

        matched = sum(summary.matched for summary in summaries)
        may_match_nothing = self.shared and "label" in scores.columns
        if not matched and not may_match_nothing:
            raise self._nothing_matches(scores.model, parts, workers)

        labelled_scores = replace(
            scores,
            parts=[table for table, _ in joined],
            columns=list(dict.fromkeys([*scores.columns, *label_columns, "failure"])),
            provenance={
                **scores.provenance,
                "labels": self.labels.location,
                "labels_fingerprint": self.labels.fingerprint,
            },
            labelled=matched,
        )
        return self._with_mismatches(labelled_scores, summaries)

    def _nothing_matches(self, model: str, parts: Sequence[Handle], workers: Workers) -> InputError:
        scored_name, labelled_name = map_parts(workers, _first_filename, [parts[0], parts[-1]])
        return InputError(
            f"No filename of {self.labels.location} (such as {labelled_name!r}) is among those scored by {model} "
            f"(such as {scored_name!r}). Write them the same way in both."
        )

    def _with_mismatches(self, scores: Scores, summaries: Sequence[_BucketSummary]) -> Scores:
        counts = {mismatch: sum(summary.counts[mismatch] for summary in summaries) for mismatch in _Mismatch}
        if self.shared:
            counts[_Mismatch.UNUSED] = 0

        notes = []
        listings = []
        for mismatch, count in counts.items():
            if not count:
                continue
            listing = pa.concat_tables([summary.listings[mismatch] for summary in summaries])
            listing = listing.sort_by("filename")[:MOST_LISTED]
            examples = some(listing["filename"][:5].to_pylist(), count)
            notes.append(f"{counted(count, 'filename')} {_MEANINGS[mismatch]}: {examples}.")
            listings.append(listing)
        return replace(
            scores,
            notes=(*scores.notes, *notes),
            unknown=counts[_Mismatch.UNKNOWN] + counts[_Mismatch.UNUSED],
            repeated=counts[_Mismatch.REPEATED],
            unmatched=pa.concat_tables(listings) if listings else None,
        )


def _first_filename(part: Part) -> str:
    filenames = table_of(part, ["filename"])["filename"].drop_null()
    return str(filenames[0].as_py()) if len(filenames) else ""


def _join_bucket(settings: _JoinSettings, *bucket: pa.Table) -> tuple[pa.Table, _BucketSummary]:
    columns = list(dict.fromkeys([*settings.score_columns, *settings.label_columns, "label", "failure"]))
    scores, repeated = _collapse_repeats(tables.concatenate(bucket[: settings.score_parts], columns))
    labels = tables.concatenate(bucket[settings.score_parts :], settings.label_columns)
    labelled_names = labels["filename"].combine_chunks()
    _require_one_row_each(labelled_names, settings.labels_location)

    # Null where the labels lack the filename.
    label_rows = pc.index_in(scores["filename"], labelled_names)
    for name in settings.label_columns:
        if name != "filename":
            overridden = pc.coalesce(as_text(labels[name]).take(label_rows), as_text(scores[name]))
            scores = scores.set_column(columns.index(name), name, overridden)

    is_known = pc.or_(pc.is_valid(label_rows), pc.is_valid(scores["label"]))
    is_scored = pc.is_in(labelled_names, scores["filename"].combine_chunks())
    unscored = labels.filter(pc.invert(is_scored))
    kept = [scores.filter(is_known)]
    unused = unscored["filename"]
    if settings.complete:
        reason = FailureKind.MISSING.reason("the scores have no row")
        kept.append(unscored.append_column("failure", pa.repeat(reason, len(unscored))))
        unused = unused[:0]

    mismatched = {
        _Mismatch.REPEATED: repeated,
        _Mismatch.UNKNOWN: scores["filename"].filter(pc.invert(is_known)),
        _Mismatch.UNUSED: unused,
    }
    summary = _BucketSummary(
        matched=len(label_rows) - label_rows.null_count,
        counts={mismatch: len(names) for mismatch, names in mismatched.items()},
        listings={mismatch: unmatched_listing(names, mismatch.value) for mismatch, names in mismatched.items()},
    )
    return tables.concatenate(kept, columns), summary


def _require_one_row_each(filenames: pa.Array, location: str) -> None:
    if filenames.null_count:
        raise InputError(f"{location} has {counted(filenames.null_count, 'row')} with no filename. Fill in or remove.")
    repeated = repeated_values(filenames)
    if len(repeated):
        examples = some(repeated.to_pylist(), len(repeated))
        raise InputError(f"{location} names {examples} more than once. Keep one row each.")


def _collapse_repeats(scores: pa.Table) -> tuple[pa.Table, pa.Array]:
    """The first row of each filename, and the filenames that had more.

    Where repeats disagree the image has failed, since choosing one of them could be gamed.
    """
    filenames = scores["filename"].combine_chunks().fill_null("")
    first_rows = pc.index_in(filenames, filenames).to_numpy()
    is_first = first_rows == np.arange(len(scores))
    values = scores["score"].to_numpy()
    disagrees = ~is_first & (values != values[first_rows])
    is_disputed = np.zeros(len(scores), bool)
    is_disputed[first_rows[disagrees]] = True

    reason = FailureKind.REPEATED.reason("its rows give different scores")
    columns = {name: scores[name] for name in scores.column_names}
    columns["score"] = pc.if_else(is_disputed, None, scores["score"])
    columns["failure"] = pc.if_else(is_disputed, reason, as_text(scores["failure"]))
    repeated = filenames.take(np.unique(first_rows[~is_first]))
    return pa.table(columns).filter(is_first), repeated
