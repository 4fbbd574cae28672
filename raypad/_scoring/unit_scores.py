"""One unit inside a worker: its images stream out, their outcomes come back, and are committed."""

from collections.abc import Iterator, Sequence

from raypad._images.samples import ImageSample
from raypad._models.protocol import Outcome
from raypad._scoring.tasks import Job
from raypad._store.image_index import UnitRows
from raypad._store.score_tables import ScoreStore


class UnitScores:
    """The outcomes of some models on the rows of a unit that they lack.

    They are stored under the hash of the bytes that were scored, whatever the driver took a row to be.
    """

    def __init__(self, store: ScoreStore, job: Job, models: Sequence[str]) -> None:
        self._store = store
        self._job = job
        self.models = models
        self._rows = UnitRows(job.unit)
        self._index_needs_rows = job.is_unindexed
        self._outcomes: dict[str, dict[int, Outcome]] = {model: {} for model in models}
        # The rows that some model lacks.
        self.wanted_rows = [row for row in range(job.unit.rows) if any(self.lacks(model, row) for model in models)]

    def samples(self) -> Iterator[ImageSample]:
        """The images of the `wanted_rows`."""
        wanted = set(self.wanted_rows)
        for row, sample in enumerate(self._rows.samples()):
            if row in wanted:
                yield sample

    def lacks(self, model: str, row: int) -> bool:
        wanted = self._job.some_rows.get(model)
        return wanted is None or bool(wanted[row])

    def record(self, model: str, row: int, outcome: Outcome) -> None:
        self._outcomes[model][row] = outcome

    def commit(self, model: str) -> None:
        self._store.commit(model, self._rows.table(), self._outcomes[model], with_rows=self._index_needs_rows)
        self._index_needs_rows = False
