"""Carrying a plan out: score what is missing, then reduce every model's tables on every dataset."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from raypad._datasets.packing import DIGEST
from raypad._datasets.tables import Source
from raypad._models.training_record import TrainingRecord
from raypad._pipeline import drift
from raypad._pipeline.evaluation import Evaluation
from raypad._pipeline.gates.builtin import drift_gates, failure_gates, unusable_gates
from raypad._pipeline.planning import Plan, set_aside
from raypad._reduction import compare
from raypad._reduction.label_join import join_labels
from raypad._reduction.reduce import Extras, FixedThreshold, Reduction, not_started
from raypad._reduction.request import Request
from raypad._reduction.scores import Scores, parts_of
from raypad._runtime import files
from raypad._runtime.cluster import Cluster
from raypad._runtime.console import say
from raypad._runtime.workers import Workers
from raypad._scoring import stage
from raypad._scoring.coordinator import Throughput
from raypad._scoring.stage import Scored
from raypad._scoring.tasks import Backlog
from raypad._store import fingerprints
from raypad._store.plan import Dataset
from raypad._store.score_tables import ScoreStore
from raypad.errors import InputError
from raypad.results import Execution

# From a model and a dataset to further thresholds to give rates at.
Further = Callable[[str, str], Mapping[str, FixedThreshold]]


@dataclass(frozen=True)
class ScoreTables:
    """A plan's scores as they lie in the store. Both mappings are by model fingerprint."""

    plan: Plan
    backlogs: Mapping[str, Backlog]
    scored: Mapping[str, Scored]

    def scores(
        self,
        model: str,
        dataset: Dataset,
        request: Request,
        labels: Source | None,
        workers: Workers,
        *,
        partial: bool = False,
    ) -> Scores:
        """A `partial` dataset is some of the shards that `labels` was written for."""
        resolved = self.plan.models[model]
        tables = self.scored[resolved.fingerprint].tables
        pieces = [ScoreStore(self.plan.store).piece(tables[unit.fingerprint], unit) for unit in dataset.units]
        columns = [name for name in request.wanted if any(name in piece.columns for piece in pieces)]
        training = resolved.model.training
        columns += [DIGEST] * bool(training)
        parts = parts_of(pieces, columns, workers)
        scores = Scores(
            model, dataset.name, resolved.model.config.higher, parts, columns, dataset.rows,
            self.provenance(model, dataset), self._execution(model, dataset),
            seen=training.seen_hashes() if training else None,
        )  # fmt: skip
        if labels is None:
            return scores
        shared = (
            partial or len(self.plan.datasets) > 1 or (self.plan.development is not None and not self.plan.dev_labels)
        )
        joined = join_labels(scores, labels, request.wanted, workers, complete=False, shared=shared)
        if joined.repeated:
            raise InputError(
                f"--labels cannot tell apart filenames that the prefixes of {dataset.name} share. "
                "Ingest each delivery with its own --prefix."
            )
        return joined

    def provenance(self, model: str, dataset: Dataset) -> dict[str, str]:
        found = {"dataset": dataset.location, "dataset_fingerprint": dataset.fingerprint}
        if resolved := self.plan.models.get(model):
            found |= {"model": resolved.model.location, "model_fingerprint": resolved.fingerprint}
            found |= {"kind": resolved.model.config.kind, **resolved.profile.stated()}
            if not resolved.model.trusted:
                found["sandbox"] = "bubblewrap" if resolved.limits.confined else "none"
            if resolved.model.training and resolved.model.training.mlflow_run:
                found["training_run"] = resolved.model.training.mlflow_run
        return found

    def _execution(self, model: str, dataset: Dataset) -> Execution:
        resolved = self.plan.models[model]
        left, seconds = self.backlogs[resolved.fingerprint].images, self.scored[resolved.fingerprint].seconds
        fresh = sum(left[unit.fingerprint] for unit in dataset.units)
        changes = fingerprints.library_changes(self.plan.store, resolved) if fresh < dataset.rows else []
        throughput = self.scored[resolved.fingerprint].throughput if fresh else Throughput()
        return Execution(
            scored=fresh,
            reused=dataset.rows - fresh,
            seconds=seconds if fresh else 0,
            images_per_second=left.total() / seconds if fresh else None,
            steady_images_per_second=throughput.steady,
            time_shares={
                stage: spent / sum(throughput.seconds.values()) for stage, spent in throughput.seconds.items()
            },
            notes=self.scored[resolved.fingerprint].model_status.notes + changes,
        )

    def with_drift(self, reduction: Reduction, dataset: Dataset) -> Reduction:
        result = reduction.result
        if (reference := self.plan.references.get(result.model)) is None:
            return reduction
        fast, slow = self.scored[self.plan.models[result.model].fingerprint], self.scored[reference.fingerprint]
        if slow.model_status.broken:
            found: dict[str, object] = {"notes": [*result.notes, "Its drift is unknown: reference mode did not start."]}
        else:
            found = {
                "drift": drift.measure(
                    ScoreStore(self.plan.store), result, dataset.drift_sample, fast.tables, slow.tables
                )
            }
        return replace(reduction, result=result.model_copy(update=found))


def score(plan: Plan, cluster: Cluster, backlogs: Mapping[str, Backlog]) -> ScoreTables:
    units = [*plan.drift_sample, *plan.units]
    scored = stage.score(
        cluster, plan.store, plan.runners, units, backlogs, plan.options, strict=plan.strict, hidden=plan.secrets
    )
    return ScoreTables(plan, backlogs, scored)


def reduce(
    tables: ScoreTables, cluster: Cluster, fixed: Further = lambda model, dataset: {}
) -> tuple[Evaluation, ScoreTables]:
    """Also gives the tables that were used, which are new ones if some turned out damaged."""
    try:
        return _reduce(tables, cluster, fixed), tables
    except files.DamagedError:
        damaged = tables.plan.backlogs(audit=True)
        if not any(left.images for model, left in damaged.items() if not tables.scored[model].model_status.broken):
            raise
    say("Some score tables are damaged. Scoring their units again.")
    mended = score(tables.plan, cluster, damaged)
    both = {model: replace(left, images=left.images | tables.backlogs[model].images) for model, left in damaged.items()}
    seconds = {model: each.seconds + tables.scored[model].seconds for model, each in mended.scored.items()}
    tables = ScoreTables(tables.plan, both, {m: replace(each, seconds=seconds[m]) for m, each in mended.scored.items()})
    return _reduce(tables, cluster, fixed), tables


def _reduce(tables: ScoreTables, cluster: Cluster, fixed: Further) -> Evaluation:
    plan, options = tables.plan, tables.plan.options
    model_status = {name: tables.scored[each.fingerprint].model_status for name, each in plan.models.items()}
    absent = dict(plan.bad_models) | {name: each.broken for name, each in model_status.items() if each.broken}
    # The reason may quote a stranger's files, so it goes to the log.
    absent |= dict.fromkeys(plan.bad_submissions, "Its folder cannot be used, as its log explains.")
    models = [name for name in plan.models if name not in absent]
    workers = plan.workers(cluster)

    labelled = 0
    carried = {model: _validation_thresholds(plan.models[model].model.training) for model in models}
    if plan.development:
        _require_whole(plan.development, tables)
        request, labels = compare.for_development(plan.request, options.dev_where), plan.dev_labels or plan.labels
        for model in models:
            development = tables.scores(model, plan.development, request, labels, workers)
            labelled += 0 if plan.dev_labels else development.labelled
            carried[model] = compare.carry(development, request, workers)

    reductions: list[Reduction] = []
    extras = Extras(figures=True, rows_to=f"{plan.store.run(plan.run)}/rows")
    for dataset in plan.datasets:
        with set_aside(dataset.name, plan.bad_datasets, plan.strict):
            _require_whole(dataset, tables)
            compared = [tables.scores(model, dataset, plan.request, plan.labels, workers) for model in models]
            labelled += sum(scores.labelled for scores in compared)
            thresholds = {model: {**carried[model], **fixed(model, dataset.name)} for model in models}
            assessed = compare.reduce_models(compared, plan.request, workers, extras, thresholds)
            reductions += [tables.with_drift(each, dataset) for each in assessed]
            reductions += [
                not_started(model, dataset.name, dataset.rows, reason, tables.provenance(model, dataset), plan.request)
                for model, reason in absent.items()
            ]
    if not reductions:
        raise InputError("None of the datasets can be used, for the reasons above.")
    if plan.labels and models and not labelled:
        raise InputError(f"No filename of {plan.labels.location} is in any dataset. Write them the same way in both.")
    ranked = compare.leaderboard(reductions, options.baseline)
    started = [each.result for each in ranked if each.result.model not in absent]
    # A team's failure to start is a result. That of the user's own model is a fault.
    trusted = [*plan.bad_models, *(name for name, each in plan.models.items() if each.model.trusted)]
    own = {name: why for name, why in absent.items() if name in trusted}
    gates = [*failure_gates(started, options.max_failures), *drift_gates(started, options.max_drift)]
    gates += unusable_gates(models=own, datasets=plan.bad_datasets)
    logs = {name: "\n".join(each.logs) for name, each in model_status.items() if any(each.logs)} | dict(
        plan.bad_submissions
    )
    return Evaluation(plan.run, ranked, list(compare.comparisons(ranked)), gates, logs)


def _require_whole(dataset: Dataset, tables: ScoreTables) -> None:
    unreadable = {unit: why for each in tables.scored.values() for unit, why in each.model_status.unreadable.items()}
    for unit in (*dataset.units, *dataset.drift_sample):
        if why := unreadable.get(unit.fingerprint):
            raise InputError(why)


def _validation_thresholds(training: TrainingRecord | None) -> dict[str, FixedThreshold]:
    """A log-odds threshold that is not finite rejects only failures."""
    return {
        f"dev_{name}": FixedThreshold(math.inf if value is None else value, "the validation images of its training")
        for name, value in (training.best.thresholds if training else {}).items()
    }
