"""`--per`: one score for each clip, or transaction, from those of its frames.

Frames that follow each other and differ only in their scores travel as one row, which is called a run. The runs of one
clip meet in a bucket, by the hash of its name.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypad._datasets import tables
from raypad._datasets.tables.columns import as_plain, as_text
from raypad._datasets.tables.where import Condition, match_rows
from raypad._metrics.curve import Counts, Floats
from raypad._metrics.hashing import Hashes
from raypad._reduction.buckets import gathered, keyed_bucket_count, scatter_rows
from raypad._reduction.clip_columns import MIXED, ClipColumns, differs_from_previous
from raypad._reduction.image_counts import ImageCounts, count_images
from raypad._reduction.request import ClipRule, Request
from raypad._reduction.scores import Part, Scores, table_of
from raypad._runtime.console import counted
from raypad._runtime.options import Higher
from raypad._runtime.workers import Workers, scatter_each
from raypad.errors import InputError
from raypad.results import Clips

# The scores of a run's frames, as a list. Users' columns are in lower case, so none has this name.
_FRAMES = "Frames"


@dataclass(frozen=True)
class _Settings:
    per: ClipRule
    request: Request
    columns: ClipColumns
    higher: Higher
    seen: Hashes | None
    buckets: int


@dataclass(frozen=True)
class _PartSummary:
    """Of the frames that `--where` has left."""

    images: ImageCounts
    failed: int
    without_clip: int
    found: list[Condition]


@dataclass(frozen=True)
class PerClip:
    """The transform that keeps the frames which `--where` asks for, and makes a row of each clip.

    The clip's name becomes its filename.
    """

    per: ClipRule
    request: Request

    def apply(self, scores: Scores, workers: Workers) -> Scores:
        columns = ClipColumns.of(scores, self.request, self.per.column)
        count = keyed_bucket_count(scores.rows, workers)
        settings = workers.put(_Settings(self.per, self.request, columns, scores.higher, scores.seen, count))
        scattered = list(scatter_each(workers, 1 + count, _scatter_clips, [[part, settings] for part in scores.parts]))
        summaries: list[_PartSummary] = [workers.get(summary) for summary, *_ in scattered]
        buckets = zip(*(pieces for _, *pieces in scattered), strict=True)
        decided = list(scatter_each(workers, 3, _score_clips, [[settings, *bucket] for bucket in buckets]))

        images = sum((summary.images for summary in summaries), ImageCounts())
        clips = Clips(
            column=self.per.column,
            rule=self.per.rule,
            frames=images.total,
            failed_frames=sum(summary.failed for summary in summaries),
        )
        without_clip = sum(summary.without_clip for summary in summaries)
        clip_counts = [workers.get(clip_count) for _, clip_count, _ in decided]
        mixed = sum(workers.get(mixed_count) for _, _, mixed_count in decided)
        return replace(
            scores,
            parts=gathered([table for table, _, _ in decided], clip_counts, workers),
            columns=["filename", "score", *columns.names],
            rows=sum(clip_counts),
            provenance={**scores.provenance, "per": str(self.per)},
            notes=(*scores.notes, *_notes(clips, without_clip=without_clip, mixed=mixed)),
            clips=clips,
            images=images,
            found=frozenset(condition for summary in summaries for condition in summary.found),
            check_repeats=False,
        )


def _notes(clips: Clips, *, without_clip: int, mixed: int) -> list[str]:
    notes = []
    if clips.failed_frames:
        notes.append(
            f"{clips.failed_frames:,} of {counted(clips.frames, 'frame')} failed. Each counts as more suspect than any "
            f"score, so a clip has failed if its {clips.rule} depends on one."
        )
    if without_clip:
        notes.append(f"{counted(without_clip, 'image')} with an empty {clips.column!r}, each counted as a clip.")
    if mixed:
        notes.append(f"The frames of {counted(mixed, 'clip')} differ in a column of --by, where they are {MIXED!r}.")
    return notes


def _scatter_clips(part: Part, settings: _Settings) -> list[Any]:
    """The part's summary, and then its runs in each bucket."""
    table = table_of(part)
    mask, found = match_rows(table, settings.request.where, settings.request.label_map)
    if settings.request.where:
        table = table.filter(mask)
    names, without_clip = _clip_names(table, settings)

    scores = table["score"].to_numpy()
    has_failed = ~np.isfinite(scores)
    most_suspect = np.inf if settings.higher == "attack" else -np.inf
    scores = np.where(has_failed, most_suspect, scores)
    described = settings.columns.of_frames(table).append_column("filename", names)
    starts = np.flatnonzero(differs_from_previous(described))
    frames = pa.LargeListArray.from_arrays(np.append(starts, len(table)), scores)
    runs = described.take(starts) if len(starts) < len(table) else described

    summary = _PartSummary(count_images(table, settings.seen), int(has_failed.sum()), without_clip, found)
    return [summary, *scatter_rows(runs.append_column(_FRAMES, frames), settings.buckets)]


def _clip_names(table: pa.Table, settings: _Settings) -> tuple[pa.Array, int]:
    """Of each frame, and how many have none. Such an image is a clip by itself, if it has a filename."""
    column = settings.per.column
    cells = table[column] if column in table.column_names else pa.nulls(len(table))
    names = as_text(as_plain(cells, f"{column!r} in {settings.columns.place}"))
    without_clip = names.null_count
    if without_clip and "filename" in table.column_names:
        names = pc.coalesce(names, as_text(table["filename"]))
    if names.null_count:
        raise InputError(
            f"{settings.columns.place} has rows whose {column!r} is empty, so --per cannot tell their clip. "
            f"Fill it in, or leave them out with --where '{column}!='."
        )
    return names, without_clip


def _score_clips(settings: _Settings, *bucket: pa.Table) -> tuple[pa.Table, int, int]:
    """The bucket's clips with their scores, how many they are, and how many have frames in several slices."""
    runs = tables.concatenate(bucket, bucket[0].column_names)
    encoded = pc.dictionary_encode(runs["filename"].combine_chunks())
    names = encoded.dictionary
    clip_of_run = encoded.indices.to_numpy()
    frames = runs[_FRAMES].combine_chunks().take(clip_of_run.argsort())
    run_bounds = np.concatenate([[0], np.bincount(clip_of_run, minlength=len(names)).cumsum()])
    scores = _clip_scores(frames.values.to_numpy(), frames.offsets.to_numpy()[run_bounds], settings.per.rule)
    clips = pa.table({"filename": names, "score": scores, **settings.columns.of_clips(runs, clip_of_run, names)})
    return clips, len(clips), settings.columns.count_mixed(clips)


def _clip_scores(frames: Floats, bounds: Counts, rule: str) -> Floats:
    """Clip i has `frames[bounds[i]:bounds[i + 1]]`. Clips of one length are the rows of one matrix."""
    lengths = np.diff(bounds)
    scores = np.empty(len(lengths))
    for clips in _positions_by_value(lengths):
        matrix = frames[bounds[clips, None] + np.arange(lengths[clips[0]])]
        # Sorted, a mean does not depend on the order of the rows, even in its last digit.
        matrix.sort(axis=1)
        scores[clips] = _apply_rule(matrix, rule)
    return scores


def _positions_by_value(values: Counts) -> Sequence[Counts]:
    order = values.argsort(kind="stable")
    starts = np.flatnonzero(np.diff(values[order])) + 1
    return np.split(order, starts) if len(values) else []


def _apply_rule(matrix: Floats, rule: str) -> Floats:
    """To each row, which is in rising order."""
    length = matrix.shape[1]
    if rule == "min":
        return matrix[:, 0]
    if rule == "max":
        return matrix[:, -1]
    if rule == "median":
        matrix = matrix[:, (length - 1) // 2 : length // 2 + 1]
    # Rounding must not part clips whose frames all have one score.
    means: Floats = matrix.mean(axis=1)
    return means.clip(matrix[:, 0], matrix[:, -1])
