"""Scoring several units as one shuffled whole, so that a batch's make-up gives no label away."""

import os
import secrets
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import IO

from raypad._images.samples import ImageSample
from raypad._scoring.runners.isolated import IsolatedModel
from raypad._scoring.stopwatch import Stopwatch
from raypad._scoring.tasks import Job
from raypad._scoring.unit_rows import UnitRows
from raypad._store.layout import Store


@dataclass(frozen=True)
class _Waiting:
    sample: ImageSample
    rows: UnitRows
    row: int


def score_shuffled(
    jobs: Sequence[Job],
    model: str,
    apart: IsolatedModel,
    store: Store,
    advance: Callable[[int], None],
    guard: Callable[[Job], AbstractContextManager[None]],
    stopwatch: Stopwatch,
) -> None:
    """The images wait in a file with no name, which vanishes with this process. `guard` may pass over a unit."""
    units, waiting = [], list[_Waiting]()
    with tempfile.TemporaryFile() as spool:
        for job in jobs:
            with guard(job), stopwatch.timing("read"):
                rows = UnitRows(job, [model])
                waiting += list(_spooled(rows, model, spool))
                units.append(rows)
        spool.flush()
        secrets.SystemRandom().shuffle(waiting)
        done = 0
        for outcomes in stopwatch.waiting_for("model", apart.batches([each.sample for each in waiting])):
            for each, outcome in zip(waiting[done:], outcomes, strict=False):
                each.rows.outcomes[model][each.row] = outcome
            advance(done := done + len(outcomes))
    for rows in units:
        rows.commit(store, model)
    advance(sum(job.unit.rows for job in jobs))


def _spooled(rows: UnitRows, model: str, spool: IO[bytes]) -> Iterator[_Waiting]:
    for row, sample in enumerate(rows.samples()):
        if rows.outcomes[model][row] is None:
            read = partial(os.pread, spool.fileno(), len(sample.data), spool.tell())
            spool.write(sample.data)
            yield _Waiting(ImageSample(read, sample.quad, sample.name), rows, row)
