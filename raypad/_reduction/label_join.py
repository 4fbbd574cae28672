"""Joining a table of labels to scores, at any size. Rows meet in buckets, by the hash of their filename."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import pyarrow as pa

from raypad._datasets import tables
from raypad._datasets.buckets import bucket_count
from raypad._datasets.tables.where import Conditions
from raypad._reduction.join_bucket import BucketSummary, JoinSettings, Mismatch, join_bucket
from raypad._reduction.join_keys import first_rows, scatter_by_key
from raypad._reduction.repeats import FRAMES_ADVICE
from raypad._reduction.request import Request
from raypad._reduction.rows import NoRowsError
from raypad._reduction.scores import MODEL_COLUMNS, Part, Scores, parts_of, table_of, unmatched_listing
from raypad._reduction.tasks import map_parts
from raypad._runtime.console import counted, some
from raypad._runtime.options import TableReading
from raypad._runtime.workers import Handle, Workers
from raypad.errors import InputError

_MEANINGS = {
    Mismatch.REPEATED: "repeated in the scores, each counted once",
    Mismatch.UNKNOWN: "scored but not in the labels, and left out",
    Mismatch.UNUSED: "in the labels but not among the images",
    Mismatch.RELABELLED: "whose own label and that of --labels disagree, of which the second counts",
}


def open_labels(location: str | None, reading: TableReading, join: str = "filename") -> tables.Source | None:
    if location is None:
        return None
    labels = tables.open_source(location, reading)
    if join != "row":
        require_filenames(labels)
    return labels


def require_filenames(source: tables.Source) -> None:
    try:
        source.require("filename")
    except InputError as error:
        if any(piece.problem for piece in source.pieces):
            raise
        raise InputError(f"{error} For scores and labels in the same order, `raypad metrics` has --join row.") from None


@dataclass(frozen=True, kw_only=True)
class LabelJoin:
    """The transform that lets `labels` override the `wanted` columns of the rows that it names.

    If the table is `complete`, an image of it that has no score has failed. A table that is `shared` with other
    datasets may name their images, and none of these. The other fields are those of `Request`.
    """

    labels: tables.Source
    wanted: Sequence[str]
    complete: bool
    shared: bool
    join: str = "filename"
    label_map: Mapping[str, str] = field(default_factory=dict)
    where: Conditions = field(default_factory=dict)
    clip_column: str | None = None  # If it is `filename`, a repeated one is no fault.

    @classmethod
    def of(cls, labels: tables.Source, request: Request, *, complete: bool, shared: bool) -> Self:
        return cls(
            labels=labels,
            wanted=request.wanted,
            complete=complete,
            shared=shared,
            join=request.join,
            label_map=request.label_map,
            where=request.where,
            clip_column=request.per.column if request.per else None,
        )

    def apply(self, scores: Scores, workers: Workers) -> Scores:
        settings = self._settings(scores)
        label_parts = parts_of(self.labels.pieces, settings.label_columns, workers)
        buckets = zip(*self._scatter(scores, label_parts, settings, workers), strict=True)
        joined = [workers.scatter(3, join_bucket, settings, *bucket) for bucket in buckets]
        summaries: list[BucketSummary] = [workers.get(summary) for _, _, summary in joined]

        matched = sum(summary.matched for summary in summaries)
        may_match_nothing = self.shared and "label" in scores.columns
        if not matched and not may_match_nothing:
            raise self._nothing_matches(scores.model, [scores.parts[0], label_parts[0]], workers)

        parts = [named for named, _, _ in joined]
        mismatches = {mismatch: [mismatch] for mismatch in _MEANINGS}
        if self.shared:
            del mismatches[Mismatch.UNUSED]
        own_labels_are_guesses = self.complete and _own_labels_are_guesses(summaries)
        if own_labels_are_guesses:
            mismatches[Mismatch.UNKNOWN].append(Mismatch.OWN_LABEL)
        else:
            for (_, own_labelled, _), summary in zip(joined, summaries, strict=True):
                if summary.counts[Mismatch.OWN_LABEL]:
                    parts.append(own_labelled)

        provenance = {"labels": self.labels.location, "labels_fingerprint": self.labels.fingerprint}
        if self.join != "filename":
            provenance["join"] = self.join
        labelled_scores = replace(
            scores,
            parts=parts,
            columns=settings.columns,
            provenance={**scores.provenance, **provenance},
            labelled=matched,
            joined_labels=frozenset(label for summary in summaries for label in summary.labels),
        )
        labelled_scores = _with_mismatches(labelled_scores, summaries, mismatches)
        own_labelled_count = _count(summaries, Mismatch.OWN_LABEL)
        if self.complete and own_labelled_count:
            note = _note_on_own_labels(own_labelled_count, are_guesses=own_labels_are_guesses)
            return replace(labelled_scores, notes=(*labelled_scores.notes, note))
        return labelled_scores

    def _settings(self, scores: Scores) -> JoinSettings:
        return JoinSettings(
            score_parts=len(scores.parts),
            score_columns=scores.columns,
            # A label table describes images. It has no say in what the model did with them.
            label_columns=[name for name in self.labels.columns if name in self.wanted and name not in MODEL_COLUMNS],
            scores_location=scores.place,
            labels_location=self.labels.location,
            complete=self.complete,
            join=self.join,
            # Score files may each write a name in their own way, and must still be seen to share their images.
            takes_filenames=self.join != "filename" and not scores.ingested,
            label_map=self.label_map,
            where=self.where,
            clip_column=self.clip_column,
        )

    def _scatter(
        self, scores: Scores, label_parts: Sequence[Handle], settings: JoinSettings, workers: Workers
    ) -> list[list[Handle]]:
        """The buckets of each part of the scores, and then of each part of the labels."""
        *score_starts, score_rows = first_rows(scores.parts, self.join, workers)
        *label_starts, label_rows = first_rows(label_parts, self.join, workers)
        if score_rows != label_rows:
            raise InputError(
                f"--join row needs as many labels as scores, but {settings.scores_location} has "
                f"{counted(score_rows, 'row')} and {settings.labels_location} has {label_rows:,}."
            )
        count = bucket_count(scores.rows + self.labels.rows)
        parts = zip([*scores.parts, *label_parts], [*score_starts, *label_starts], strict=True)
        return [workers.scatter(count, scatter_by_key, part, count, self.join, start) for part, start in parts]

    def _nothing_matches(self, model: str, parts: Sequence[Handle], workers: Workers) -> NoRowsError:
        scored_name, labelled_name = map_parts(workers, _first_filename, parts)
        by_stem = ", or give --join stem to ignore folders and extensions" if self.join == "filename" else ""
        return NoRowsError(
            f"No filename of {self.labels.location} (such as {labelled_name!r}) is among those scored by {model} "
            f"(such as {scored_name!r}). Write them the same way in both{by_stem}."
        )


def _count(summaries: Sequence[BucketSummary], mismatch: Mismatch) -> int:
    return sum(summary.counts[mismatch] for summary in summaries)


def _own_labels_are_guesses(summaries: Sequence[BucketSummary]) -> bool:
    """A column that disagrees with the truth may be the model's own verdict, and cannot label any image.

    A table that names few of the images, and changes most of those, is only a list of corrections to that column.
    """
    matched = sum(summary.matched for summary in summaries)
    relabelled = _count(summaries, Mismatch.RELABELLED)
    are_corrections = matched < _count(summaries, Mismatch.OWN_LABEL) and 2 * relabelled > matched
    return relabelled > 0 and not are_corrections


def _note_on_own_labels(count: int, *, are_guesses: bool) -> str:
    """Nothing proves whether that column is the truth, so say what was assumed and how to get the other."""
    images = f"{counted(count, 'image')} that --labels does not name"
    if are_guesses:
        return (
            f"The scores' own label was not used for {images}, since it may be the model's verdict. "
            "If it is the truth, add those rows to --labels."
        )
    return (
        f"The scores' own label was taken for the truth of {images}. "
        "If it is the model's verdict, remove that column or give --column verdict=label."
    )


def _with_mismatches(
    scores: Scores, summaries: Sequence[BucketSummary], reported: Mapping[Mismatch, Sequence[Mismatch]]
) -> Scores:
    """`reported` has what to report, each with the kinds of mismatch that count as it."""
    counts = dict.fromkeys(Mismatch, 0)
    notes = []
    listings = []
    for mismatch, kinds in reported.items():
        count = sum(_count(summaries, kind) for kind in kinds)
        if not count:
            continue
        counts[mismatch] = count
        found = pa.concat_tables([summary.listings[kind] for summary in summaries for kind in kinds])
        filenames = found["filename"].sort()
        notes.append(f"{counted(count, 'filename')} {_MEANINGS[mismatch]}: {some(filenames[:5].to_pylist(), count)}.")
        if mismatch is Mismatch.REPEATED:
            notes[-1] += f" {FRAMES_ADVICE}"
        listings.append(unmatched_listing(filenames, mismatch.value))
    return replace(
        scores,
        notes=(*scores.notes, *notes),
        unknown=counts[Mismatch.UNKNOWN] + counts[Mismatch.UNUSED],
        repeated=counts[Mismatch.REPEATED],
        unmatched=pa.concat_tables(listings) if listings else None,
    )


def _first_filename(part: Part) -> str:
    table = table_of(part, ["filename"])
    filenames = table["filename"].drop_null() if table.num_columns else []
    return str(filenames[0].as_py()) if len(filenames) else ""
