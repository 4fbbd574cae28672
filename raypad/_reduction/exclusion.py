"""`--on-failure exclude`: which images are dropped for every model."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from raypad._reduction.request import Request
from raypad._reduction.scores import Part, Scores, table_of
from raypad._reduction.tasks import map_parts
from raypad._runtime.workers import Workers
from raypad.errors import InputError


def excluded_filenames(compared: Sequence[Scores], request: Request, workers: Workers) -> pa.Array | None:
    """The filenames to drop beside each model's own failures, or None where failures are rejected instead."""
    if not request.exclude:
        return None
    failed = [pa.array([], pa.large_string())]
    if len(compared) > 1:
        for scores in compared:
            failed += _failed_filenames(scores, workers)
    return pa.concat_arrays(failed).unique().drop_null()


def _failed_filenames(scores: Scores, workers: Workers) -> list[pa.Array]:
    """None for a model that scored nothing at all: it is N/A, and not compared."""
    if "filename" not in scores.columns:
        raise InputError(
            f"--on-failure exclude drops an image for every model, but the scores of {scores.model} have no "
            "column 'filename' to tell images apart. Add it, or leave the option out."
        )
    outcomes = map_parts(workers, _failures_in, scores.parts)
    if not any(scored_count for scored_count, _ in outcomes):
        return []
    return [filenames for _, filenames in outcomes]


def _failures_in(part: Part) -> tuple[int, pa.Array]:
    """How many rows have a score, and the filenames of the others."""
    table = table_of(part, ["filename", "score"])
    is_scored = np.isfinite(table["score"].to_numpy())
    return int(is_scored.sum()), table["filename"].filter(~is_scored).combine_chunks()
