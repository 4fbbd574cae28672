"""The pass over all parts that sorts each of them, and adds up what they held."""

from dataclasses import dataclass

from raypad._datasets.buckets import bucket_count
from raypad._reduction import merge
from raypad._reduction.prepare import PartOptions, Tally, prepare
from raypad._reduction.repeats import note_repeats
from raypad._reduction.rows import MOST_CELLS, RowSelection, too_many_cells
from raypad._reduction.scores import MOST_LISTED, Scores
from raypad._reduction.tasks import with_progress
from raypad._runtime.workers import Handle, Workers, scatter_each

# A part has up to four million rows or a thousand files, and takes a second or two.
LONG_FROM_PARTS = 8


@dataclass(frozen=True)
class PreparedScores:
    """`scores` now notes any repeated filenames, and `runs` has the handle of each part's sorted runs."""

    scores: Scores
    runs: list[Handle]
    tally: Tally


def prepare_parts(
    scores: Scores, selection: RowSelection, workers: Workers, *, with_examples: bool, rows_to: str | None
) -> PreparedScores:
    """`rows_to` is a prefix for a copy of the rows."""
    repeat_buckets = 0
    if scores.check_repeats and "filename" in scores.columns:
        repeat_buckets = bucket_count(scores.rows)
    shared_selection = workers.put(selection)
    calls = []
    for index, part in enumerate(scores.parts):
        options = PartOptions(
            sample_stride=merge.sample_stride(),
            most_failures=MOST_LISTED // len(scores.parts),
            with_examples=with_examples,
            rows_to=f"{rows_to}/part-{index:05}.parquet" if rows_to else None,
            seen=None if scores.images else scores.seen,
            repeat_buckets=repeat_buckets,
        )
        calls.append([part, shared_selection, options])

    runs = []
    hash_buckets = []
    tally = Tally()
    outputs = scatter_each(workers, 2 + repeat_buckets, prepare, calls)
    is_long = len(calls) >= LONG_FROM_PARTS
    for output in with_progress(outputs, "Reading scores", len(calls), "parts", is_long=is_long):
        part_runs, part_tally, *part_hashes = output
        runs.append(part_runs)
        hash_buckets.append(part_hashes)
        tally.add(workers.get(part_tally))
        if len(tally.total) > MOST_CELLS:
            raise too_many_cells(selection.by)

    tally.images = scores.images or tally.images
    tally.found.update(scores.found or ())
    if repeat_buckets and tally.total:
        scores = note_repeats(scores, hash_buckets, workers)
    return PreparedScores(scores, runs, tally)
