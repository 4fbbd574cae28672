"""What a plan's models lack. Images are known by their content, so unseen shards are hashed before that can be said."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from raypad._pipeline.plan import Plan
from raypad._runtime import files
from raypad._runtime.cluster import Cluster
from raypad._scoring.tasks import Backlog
from raypad._store import format1, lookup
from raypad._store.fingerprints import ResolvedModel
from raypad._store.image_index import ImageIndex, IndexTable, unknown_units
from raypad._store.image_rows import IndexedRows, load_rows
from raypad._store.score_tables import ScoreStore
from raypad._store.table_folders import StoredTable, retrying
from raypad._store.usage import record_usage

_MODELS_AT_ONCE = 4


@dataclass(frozen=True)
class Backlogs:
    """What is left to score, by model fingerprint, and by unit id why a shard's images could not be read."""

    by_model: Mapping[str, Backlog]
    unreadable: Mapping[str, str] = field(default_factory=dict)


def begin(plan: Plan, cluster: Cluster, pinned: str | None = None) -> Backlogs:
    """Claim the run's scores against pruning, then see which of them are missing."""
    record_usage(
        plan.store, plan.run, models=plan.models_by_fingerprint, units=plan.units, datasets=plan.datasets, pinned=pinned
    )
    return find_backlogs(plan, cluster)


def find_backlogs(plan: Plan, cluster: Cluster) -> Backlogs:
    """A dry run hashes unseen shards too, and keeps nothing."""
    return retrying(partial(_find_backlogs, plan, cluster))


@dataclass
class ModelTables:
    """What a model's folder holds. Those of `format1` are by the fingerprint of their unit."""

    current: list[StoredTable]
    format1: dict[str, files.File]


def compacted_tables(plan: Plan, cluster: Cluster) -> dict[str, ModelTables]:
    """By model fingerprint, once small tables have been merged."""

    models = list(plan.models_by_fingerprint)
    listed = list(files.in_threads(partial(_listed, plan.score_store), models))
    workers = plan.store_workers(cluster, table_count=sum(len(tables.current) for tables in listed))

    def compact(model_and_tables: tuple[str, ModelTables]) -> ModelTables:
        model, tables = model_and_tables
        has_changed = plan.score_store.compact(model, tables.current, workers)
        return _listed(plan.score_store, model) if has_changed else tables

    compacted = list(files.in_threads(compact, zip(models, listed, strict=True), _MODELS_AT_ONCE))
    ImageIndex(plan.store).compact(workers)
    return dict(zip(models, compacted, strict=True))


def _listed(score_store: ScoreStore, model: str) -> ModelTables:
    folder = score_store.folder(model)
    listing = folder.listing()
    return ModelTables(folder.tables_among(listing.values()), format1.tables_among(listing))


def _find_backlogs(plan: Plan, cluster: Cluster) -> Backlogs:
    tables = compacted_tables(plan, cluster)
    index = ImageIndex(plan.store).tables()
    unknown = unknown_units(plan.units, index)
    has_scores = any(model.current or model.format1 for model in tables.values())
    if not has_scores and sum(len(dataset.prefixes) for dataset in plan.all_datasets) == 1:
        return _everything(plan, unindexed={unit.id for unit in unknown})

    unreadable: dict[str, files.DamagedError] = {}
    if unknown:
        hashed = ImageIndex(plan.store).hash_units(unknown, cluster.readers(plan.options.executor))
        index += hashed.tables
        unreadable = hashed.unreadable
        # Each task has made a table, and rows cannot be gathered from tens of thousands.
        if len(hashed.tables) > 1 and ImageIndex(plan.store).compact(plan.store_workers(cluster)):
            index = ImageIndex(plan.store).tables()
    if unreadable and plan.strict:
        raise next(iter(unreadable.values()))

    units = [unit for unit in plan.units if unit.id not in unreadable]
    most_scores = max(sum(table.rows for table in model.current) for model in tables.values())
    rows = load_rows(units, (), index, plan.store_workers(cluster, rows=most_scores))
    finder = _Finder(plan, rows, index, tables, format1.Remembered(plan.store, plan.options._renames()))
    models = {resolved.fingerprint: resolved for resolved in plan.evaluated_models}
    by_model = dict(zip(models, files.in_threads(finder.backlog, models.values(), _MODELS_AT_ONCE), strict=True))
    for name, reference in plan.reference_models.items():
        is_scoring = bool(by_model[plan.models[name].fingerprint].images)
        by_model[reference.fingerprint] = finder.drift_backlog(reference, is_scoring=is_scoring)
    return Backlogs(by_model, {unit_id: str(error) for unit_id, error in unreadable.items()})


def _everything(plan: Plan, unindexed: set[str]) -> Backlogs:
    """No hash could spare any scoring. So the images are read once, and the workers hash them as they score."""
    by_model = {}
    for resolved in plan.evaluated_models:
        by_model[resolved.fingerprint] = Backlog(Counter({unit.id: unit.rows for unit in plan.units}), unindexed)
    for reference in plan.reference_models.values():
        by_model[reference.fingerprint] = Backlog(Counter({head.id: head.rows for head in plan.drift_sample}))
    return Backlogs(by_model)


@dataclass(frozen=True)
class _Finder:
    """Sets the rows of all the plan's datasets against each model's scores."""

    plan: Plan
    rows: IndexedRows
    index: Sequence[IndexTable]
    tables: Mapping[str, ModelTables]
    remembered: format1.Remembered

    def backlog(self, resolved: ResolvedModel) -> Backlog:
        tables = self.tables[resolved.fingerprint]
        self._take_over(resolved, format1.own_donors(self.rows.units, tables.format1))
        backlog = self._of_units(resolved)
        if not (backlog.images and tables.format1):
            return backlog
        for dataset in self.plan.all_datasets:
            self._take_over(resolved, self.remembered.donors(dataset, backlog.images, tables.format1))
        return self._of_units(resolved)

    def drift_backlog(self, reference: ResolvedModel, *, is_scoring: bool) -> Backlog:
        """The drawn images that reference mode lacks.

        A copy of a dataset draws other images. Unless the model `is_scoring` anyway, half a sample of any will do.
        """
        heads = self.plan.drift_sample
        self._take_over(reference, format1.own_donors(heads, self.tables[reference.fingerprint].format1))
        # Each dataset has a sample of its own, so an image counts as lacking in all that have it.
        wanted = self._wanted(reference, dataset_numbers=[0] * len(self.rows.units)).rows
        starts = dict(zip((unit.id for unit in self.rows.units), self.rows.first_positions, strict=False))

        backlog = Backlog(Counter())
        for dataset in self.plan.datasets:
            if any(unit.id not in starts for unit in dataset.units):
                continue  # A shard of it cannot be read.
            sampled = sum((~wanted[starts[unit.id] :][: unit.rows]).sum() for unit in dataset.units)
            if is_scoring or 2 * sampled < sum(head.rows for head in dataset.drift_sample):
                for head in dataset.drift_sample:
                    backlog.add(head, wanted[starts[head.whole.id] :][: head.rows])
        return backlog

    def _take_over(self, resolved: ResolvedModel, donors: Sequence[format1.Donor]) -> None:
        if not donors:
            return
        decodes = not resolved.model.config.decodes_for_itself
        takeover = format1.Takeover(self.plan.store, resolved.fingerprint, decodes)
        # Another model's takeover may have given the index the rows of these tables.
        index = [*self.index, *ImageIndex(self.plan.store).tables()]
        tables = self.tables[resolved.fingerprint]
        tables.current += takeover.run(donors, self.rows.units, index, self.rows.workers)
        for donor in donors:
            tables.format1.pop(donor.made_from.fingerprint, None)

    @cached_property
    def _dataset_numbers(self) -> list[int]:
        return [self.plan.first_dataset_of[unit.id] for unit in self.rows.units]

    def _wanted(self, resolved: ResolvedModel, dataset_numbers: Sequence[int]) -> lookup.Wanted:
        joined = lookup.with_outcomes(
            self.rows, self.tables[resolved.fingerprint].current, with_quads=resolved.uses_quads
        )
        return lookup.wanted_rows(
            self.rows,
            joined,
            dataset_numbers,
            with_quads=resolved.uses_quads,
            retry=self.plan.options.retry_failed,
        )

    def _of_units(self, resolved: ResolvedModel) -> Backlog:
        wanted = self._wanted(resolved, self._dataset_numbers)
        units = self.rows.units
        starts = self.rows.first_positions
        backlog = Backlog(Counter())
        only_retried = set()
        unit_numbers = np.flatnonzero(np.logical_or.reduceat(wanted.rows, starts[:-1]))
        for number in unit_numbers.tolist():
            if resolved.perturbation and self.plan.is_first_in(self.plan.development, units[number].id):
                continue
            positions = slice(starts[number], starts[number + 1])
            backlog.add(units[number], wanted.rows[positions])
            if (wanted.retried[positions] == wanted.rows[positions]).all():
                only_retried.add(units[number].id)
        return replace(backlog, retried=only_retried)
