"""Reading the store once a plan is scored: each dataset's rows, and each model's outcomes beside them."""

from functools import partial

from raypad._pipeline.backlogs import compacted_tables
from raypad._pipeline.measuring import with_wanted_image_columns
from raypad._pipeline.plan import Plan
from raypad._runtime import files
from raypad._runtime.cluster import Cluster
from raypad._runtime.workers import Handle
from raypad._store import lookup
from raypad._store.fingerprints import ResolvedModel
from raypad._store.image_index import FACT_TYPES, ImageIndex, unknown_units
from raypad._store.image_rows import IndexedRows, load_rows
from raypad._store.plan import Dataset
from raypad._store.table_folders import TableGoneError, retrying
from raypad.errors import RunError


class StoredScores:
    """It reads each dataset and each model's scores on it once, however often they are asked for."""

    def __init__(self, plan: Plan, cluster: Cluster) -> None:
        self._plan = plan
        self._cluster = cluster
        compacted = retrying(partial(compacted_tables, plan, cluster))
        self._tables = {model: tables.current for model, tables in compacted.items()}
        most_scores = max(sum(table.rows for table in tables) for tables in self._tables.values())
        self.workers = cluster.workers(plan.options.engine, max(most_scores, plan.rows), files=0)
        self._rows: dict[tuple[str, str], IndexedRows] = {}
        self._joined: dict[tuple[str, str, str], list[Handle]] = {}

    def rows(self, dataset: Dataset) -> IndexedRows:
        key = (dataset.name, dataset.fingerprint)
        if key not in self._rows:
            self._rows[key] = retrying(partial(self._load_rows, dataset))
        return self._rows[key]

    def _load_rows(self, dataset: Dataset) -> IndexedRows:
        index = ImageIndex(self._plan.store).tables()
        if unknown := unknown_units(dataset.units, index):
            raise self._incomplete(sum(unit.rows for unit in unknown), f"hashes of {dataset.name}")
        rows = load_rows(dataset.units, [*self._plan.columns, *FACT_TYPES], index, self.workers)
        return with_wanted_image_columns(rows, self._plan, self._cluster)

    def fingerprint(self, dataset: Dataset) -> str:
        """Of the dataset's content. If no model has started, it may not have been hashed, and its files stand in."""
        if not any(self._tables.values()):
            return dataset.fingerprint
        return self.rows(dataset).fingerprint

    def with_outcomes(self, resolved: ResolvedModel, dataset: Dataset) -> list[Handle]:
        """The buckets of `rows`, with whatever outcomes the model has."""
        key = (resolved.fingerprint, dataset.name, dataset.fingerprint)
        if key not in self._joined:
            self._joined[key] = retrying(partial(self._join, resolved, self.rows(dataset)))
        return self._joined[key]

    def _join(self, resolved: ResolvedModel, rows: IndexedRows) -> list[Handle]:
        try:
            return lookup.with_outcomes(rows, self._tables[resolved.fingerprint], with_quads=resolved.uses_quads)
        except TableGoneError:
            self._tables[resolved.fingerprint] = self._plan.score_store.folder(resolved.fingerprint).tables()
            raise

    def complete(self, resolved: ResolvedModel, dataset: Dataset) -> list[Handle]:
        """The same, with an outcome in every row. That rests on the plan and the store, not on an executor's word."""
        joined = self.with_outcomes(resolved, dataset)
        if missing := dataset.rows - lookup.count_found(self.rows(dataset), joined):
            raise self._incomplete(missing, f"scores of {resolved.model.name}")
        return joined

    def _incomplete(self, count: int, what: str) -> RunError:
        return RunError(
            f"{count:,} {what} did not reach {files.redacted(self._plan.store.uri)}, or were removed meanwhile. "
            "Check that every node shares it, then run again."
        )
