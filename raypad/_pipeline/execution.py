"""Scoring what a plan lacks, and handing the store's tables to the reduce."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from raypad._datasets.packing import DIGEST
from raypad._datasets.tables import Source
from raypad._pipeline.plan import Plan
from raypad._reduction.label_join import LabelJoin
from raypad._reduction.request import Request
from raypad._reduction.scores import Scores, parts_of
from raypad._reduction.transforms import apply_transforms
from raypad._runtime.cluster import Cluster
from raypad._runtime.workers import Workers
from raypad._scoring import stage
from raypad._scoring.stage import Scored
from raypad._scoring.tasks import Backlog
from raypad._store.fingerprints import library_changes
from raypad._store.plan import Dataset
from raypad.errors import InputError
from raypad.results import Execution


@dataclass(frozen=True)
class ScoredPlan:
    """A plan whose scores are in the store.

    `backlogs` holds what there was to score, and `scored` how that went. Both are by model fingerprint.
    """

    plan: Plan
    backlogs: Mapping[str, Backlog]
    scored: Mapping[str, Scored]

    @property
    def every_model_started(self) -> bool:
        return not any(scored.model_status.broken for scored in self.scored.values())

    def of_model(self, model: str) -> Scored:
        """By the model's name."""
        return self.scored[self.plan.models[model].fingerprint]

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
        """The input of the reduce. A `partial` dataset is only some of the shards that `labels` was written for."""
        transforms = list(self.plan.transforms)
        if labels:
            shared = partial or self.plan.labels_serve_several_datasets
            transforms.append(LabelJoin(labels=labels, wanted=request.wanted, complete=False, shared=shared))
        scores = apply_transforms(self._stored_scores(model, dataset, request, workers), transforms, workers)
        if labels and scores.repeated:
            raise InputError(
                f"--labels cannot tell apart filenames that the prefixes of {dataset.name} share. "
                "Ingest each delivery with its own --prefix."
            )
        return scores

    def _stored_scores(self, model: str, dataset: Dataset, request: Request, workers: Workers) -> Scores:
        tables = self.of_model(model).tables
        score_store = self.plan.score_store
        pieces = [score_store.piece(tables[unit.fingerprint], unit) for unit in dataset.units]
        columns = [name for name in request.wanted if any(name in piece.columns for piece in pieces)]

        opened = self.plan.models[model].model
        training_images = None
        if opened.training:
            # Their digests tell which of the images the model was trained on.
            training_images = opened.training.seen_hashes()
            columns.append(DIGEST)
        return Scores(
            model=model,
            dataset=dataset.name,
            higher=opened.config.higher,
            parts=parts_of(pieces, columns, workers),
            columns=columns,
            rows=dataset.rows,
            provenance=self.provenance(model, dataset),
            execution=self._execution(model, dataset),
            seen=training_images,
            ingested=True,
        )

    def provenance(self, model: str, dataset: Dataset) -> dict[str, str]:
        """Where a result came from. Of a model that could not be opened, nothing is known."""
        provenance = {"dataset": dataset.location, "dataset_fingerprint": dataset.fingerprint}
        resolved = self.plan.models.get(model)
        if resolved is None:
            return provenance
        provenance["model"] = resolved.model.location
        provenance["model_fingerprint"] = resolved.fingerprint
        provenance["kind"] = resolved.model.config.kind
        provenance |= resolved.profile.stated()
        if not resolved.model.trusted:
            provenance["sandbox"] = "bubblewrap" if resolved.limits.confined else "none"
        if resolved.model.training and resolved.model.training.mlflow_run:
            provenance["training_run"] = resolved.model.training.mlflow_run
        return provenance

    def _execution(self, model: str, dataset: Dataset) -> Execution:
        resolved = self.plan.models[model]
        scored = self.of_model(model)
        images_by_unit = self.backlogs[resolved.fingerprint].images
        newly_scored = sum(images_by_unit[unit.fingerprint] for unit in dataset.units)
        reused = dataset.rows - newly_scored

        notes = list(scored.model_status.notes)
        if reused:
            notes += library_changes(self.plan.store, resolved)
        if not newly_scored:
            return Execution(reused=reused, notes=notes)

        seconds_by_step = scored.throughput.seconds
        busy_seconds = sum(seconds_by_step.values())
        return Execution(
            scored=newly_scored,
            reused=reused,
            seconds=scored.seconds,
            # All datasets are scored together, so the rate is that of them all.
            images_per_second=images_by_unit.total() / scored.seconds,
            steady_images_per_second=scored.throughput.steady,
            time_shares={step: seconds / busy_seconds for step, seconds in seconds_by_step.items()},
            notes=notes,
        )


def score(plan: Plan, cluster: Cluster, backlogs: Mapping[str, Backlog]) -> ScoredPlan:
    """Score the `backlogs`, and commit the scores to the store."""
    if plan.tracker:
        plan.tracker.prepare()  # MLflow is slow to start, so it does that meanwhile.
    scored = stage.score(
        cluster,
        plan.store,
        models=plan.models_by_fingerprint,
        units=[*plan.drift_sample, *plan.units],
        backlogs=backlogs,
        options=plan.options,
        strict=plan.strict,
        hidden=plan.hidden_paths,
    )
    return ScoredPlan(plan, backlogs, scored)


def damaged_backlogs(scored_plan: ScoredPlan) -> dict[str, Backlog] | None:
    """Drop the plan's damaged tables, and give what that leaves to score. None if no table was damaged."""
    backlogs = scored_plan.plan.backlogs(audit=True)
    for model, backlog in backlogs.items():
        # A model that did not start lacks its tables anyway.
        if backlog.images and not scored_plan.scored[model].model_status.broken:
            return backlogs
    return None


def score_again(first: ScoredPlan, cluster: Cluster, backlogs: Mapping[str, Backlog]) -> ScoredPlan:
    """Score more of the same plan. The images and the seconds of both rounds count."""
    second = score(first.plan, cluster, backlogs)
    all_backlogs = {
        model: replace(backlog, images=backlog.images | first.backlogs[model].images)
        for model, backlog in backlogs.items()
    }
    all_scored = {
        model: replace(scored, seconds=scored.seconds + first.scored[model].seconds)
        for model, scored in second.scored.items()
    }
    return ScoredPlan(first.plan, all_backlogs, all_scored)
