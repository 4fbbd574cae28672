"""Scoring what a plan lacks, and handing the store's scores to the reduce."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from raypad._datasets.packing import DIGEST
from raypad._datasets.tables import Source
from raypad._pipeline.backlogs import Backlogs
from raypad._pipeline.plan import Plan
from raypad._pipeline.stored_scores import StoredScores
from raypad._reduction.label_join import LabelJoin
from raypad._reduction.request import Request
from raypad._reduction.scores import Scores
from raypad._reduction.transforms import ScoreTransform, apply_transforms
from raypad._runtime.cluster import Cluster
from raypad._runtime.workers import Handle, Workers
from raypad._scoring import stage
from raypad._scoring.stage import Scored
from raypad._store.fingerprints import ResolvedModel, library_changes
from raypad._store.image_index import IMAGE
from raypad._store.plan import Dataset
from raypad._store.score_tables import OUTCOME_TYPES
from raypad.errors import InputError
from raypad.results import Execution


@dataclass(frozen=True)
class ScoredPlan:
    """A plan whose scores are in the store.

    `backlogs` holds what there was to score, and `scored` how that went, by model fingerprint.
    """

    plan: Plan
    backlogs: Backlogs
    scored: Mapping[str, Scored]
    stored: StoredScores

    @property
    def workers(self) -> Workers:
        """Those that hold the scores, and so do the reduce."""
        return self.stored.workers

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
        only: Sequence[Handle] | None = None,
        perturbation: str | None = None,
    ) -> Scores:
        """The input of the reduce. `only` says, for each bucket of the dataset's rows, which of them to take."""
        transforms: list[ScoreTransform] = list(self.plan.transforms)
        if labels:
            shared = only is not None or self.plan.labels_serve_several_datasets
            transforms.append(LabelJoin.of(labels, request, complete=False, shared=shared))
        stored_scores = self._stored_scores(model, perturbation, dataset, request, only)
        scores = apply_transforms(stored_scores, transforms, self.workers)
        if labels and scores.repeated:
            raise InputError(
                f"--labels cannot tell apart filenames that the prefixes of {dataset.name} share. "
                "Ingest each delivery with its own --prefix."
            )
        return scores

    def _stored_scores(
        self, model: str, perturbation: str | None, dataset: Dataset, request: Request, only: Sequence[Handle] | None
    ) -> Scores:
        resolved = self.plan.resolved(model, perturbation)
        available = [*self.stored.rows(dataset).columns, *OUTCOME_TYPES]
        columns = [name for name in request.wanted if name in available and name != DIGEST]
        training = resolved.model.training
        # The digests tell which of the images the model was trained on.
        if training or DIGEST in request.wanted:
            columns.append(DIGEST)

        buckets = self.stored.complete(resolved, dataset)
        masks = [None] * len(buckets) if only is None else only
        return Scores(
            model=model,
            dataset=dataset.name,
            higher=resolved.model.config.higher,
            parts=[self.workers.submit(_as_part, *pair, columns) for pair in zip(buckets, masks, strict=True)],
            columns=columns,
            rows=dataset.rows,
            provenance=self.provenance(model, dataset, perturbation),
            perturbation=perturbation,
            execution=self._execution(resolved, dataset),
            seen=training.seen_hashes() if training else None,
            ingested=True,
        )

    def provenance(self, model: str, dataset: Dataset, perturbation: str | None = None) -> dict[str, str]:
        """Where a result came from. Of a model that could not be opened, nothing is known."""
        provenance = {"dataset": dataset.location, "dataset_fingerprint": self.stored.fingerprint(dataset)}
        if model not in self.plan.models:
            return provenance
        resolved = self.plan.resolved(model, perturbation)
        if perturbation:
            provenance["perturbation"] = perturbation
        if resolved.reencoding and self.plan.options.reencode:
            provenance["reencoding"] = self.plan.options.reencode
        provenance["model"] = resolved.model.location
        if resolved.model.resolved:
            provenance["model_resolved"] = resolved.model.resolved
        provenance["model_fingerprint"] = resolved.fingerprint
        provenance["kind"] = resolved.model.config.kind
        provenance |= resolved.profile.stated()
        if not resolved.model.trusted:
            provenance["sandbox"] = "bubblewrap" if resolved.limits.confined else "none"
        elif resolved.model.config.version:  # A stranger's words reach only its own log.
            provenance["model_version"] = resolved.model.config.version
        if resolved.model.training and resolved.model.training.mlflow_run:
            provenance["training_run"] = resolved.model.training.mlflow_run
        return provenance

    def _execution(self, resolved: ResolvedModel, dataset: Dataset) -> Execution:
        """An image that several datasets have counts as scored in the first, and as reused in the others."""
        scored = self.scored[resolved.fingerprint]
        images_by_unit = self.backlogs.by_model[resolved.fingerprint].images
        newly_scored = sum(
            count for unit_id, count in images_by_unit.items() if self.plan.is_first_in(dataset, unit_id)
        )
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


def _as_part(bucket: pa.Table, mask: pa.ChunkedArray | None, columns: Sequence[str]) -> pa.Table:
    part = pa.table({name: bucket[IMAGE if name == DIGEST else name] for name in columns})
    return part if mask is None else part.filter(mask)


def score(plan: Plan, cluster: Cluster, backlogs: Backlogs) -> ScoredPlan:
    """Score the `backlogs`, and commit the scores to the store."""
    if plan.tracker:
        plan.tracker.prepare()  # MLflow is slow to start, so it does that meanwhile.
    scored = stage.score(
        cluster,
        plan.store,
        models=plan.models_by_fingerprint,
        units=[*plan.drift_sample, *plan.units],
        backlogs=backlogs.by_model,
        options=plan.options,
        strict=plan.strict,
        hidden=plan.hidden_paths,
    )
    return ScoredPlan(plan, backlogs, scored, StoredScores(plan, cluster))
