"""One unit inside an actor: its images stream out, its outcomes come back, and its tables are committed."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import pyarrow as pa

from raypad._datasets import packing, shards
from raypad._images.quads import parse_quad
from raypad._images.samples import ImageSample
from raypad._models.protocol import Outcome
from raypad._scoring.tasks import Job
from raypad._store import score_tables
from raypad._store.layout import Store
from raypad._store.plan import UnitHead


class UnitRows:
    """`outcomes` holds, for each model, None at the rows that it has yet to score."""

    def __init__(self, job: Job, models: Sequence[str]) -> None:
        self._job = job
        self._described: list[pa.Table] = []
        self.outcomes: dict[str, list[Outcome | None]] = {}
        for model in models:
            earlier = score_tables.outcomes_in(job.earlier[model]) if model in job.earlier else None
            kept = [None if outcome.score is None else outcome for outcome in earlier or ()]
            self.outcomes[model] = kept or [None] * job.unit.rows

    def samples(self) -> Iterator[ImageSample]:
        """Every row's image, in order."""
        unit = self._job.unit
        image, quad = unit.columns["image"], unit.columns.get("quad")
        left = unit.rows
        for table in shards.read_rows(unit.shard, unit.groups):
            table, left = table.slice(0, left), left - len(table)
            images, described = table[image].to_pylist(), table.drop_columns(image)
            if packing.DIGEST not in unit.columns:
                described = described.append_column(packing.DIGEST, [[packing.digest(each or b"") for each in images]])
            self._described.append(described)
            quads = table[quad].to_pylist() if quad else [None] * len(table)
            names = table[unit.columns["filename"]].to_pylist()
            for data, corners, name in zip(images, quads, names, strict=True):
                sample = ImageSample(data or b"", name=str(name))
                with suppress(ValueError):  # Other people's shards may hold anything. The card is then looked for.
                    sample.quad = parse_quad(corners)
                yield sample
            if isinstance(unit, UnitHead) and left <= 0:
                return

    def commit(self, store: Store, model: str) -> None:
        outcomes = [outcome for outcome in self.outcomes[model] if outcome is not None]
        uri = score_tables.table_uri(store, model, self._job.unit)
        score_tables.commit(uri, pa.concat_tables(self._described), outcomes, replace=model in self._job.earlier)
