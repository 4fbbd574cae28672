"""One unit inside a worker: its images stream out, its outcomes come back, and its tables are committed."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from raypad._datasets.reader import read_images
from raypad._images.samples import ImageSample
from raypad._models.protocol import Outcome
from raypad._scoring.tasks import Job
from raypad._store.score_tables import ScoreStore


class UnitScores:
    """The outcomes of some models on a unit, by row. Scores of an earlier table are kept, and its failures are not."""

    def __init__(self, store: ScoreStore, job: Job, models: Sequence[str]) -> None:
        self._store = store
        self._job = job
        self._columns: list[pa.Table] = []
        self._outcomes = {model: self._earlier_scores(model) for model in models}

    def _earlier_scores(self, model: str) -> dict[int, Outcome]:
        if model not in self._job.earlier:
            return {}
        outcomes = self._store.read_if_intact(self._job.earlier[model]) or []
        return {row: outcome for row, outcome in enumerate(outcomes) if outcome.score is not None}

    def samples(self) -> Iterator[ImageSample]:
        """Every row's image, in order."""
        unit = self._job.unit
        for rows in read_images(unit.shard, unit.groups, unit.columns, limit=unit.rows):
            self._columns.append(rows.described)
            yield from rows.samples

    def lacks(self, model: str, row: int) -> bool:
        return row not in self._outcomes[model]

    def record(self, model: str, row: int, outcome: Outcome) -> None:
        self._outcomes[model][row] = outcome

    def commit(self, model: str) -> None:
        unit = self._job.unit
        outcomes = [self._outcomes[model][row] for row in range(unit.rows)]
        self._store.commit(model, unit, pa.concat_tables(self._columns), outcomes, replace=model in self._job.earlier)
