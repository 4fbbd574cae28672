"""From score tables to results: every model on every dataset, ranked and held to the built-in gates."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from raypad._metrics.keys import GIVEN, ThresholdKey
from raypad._models.own_threshold import own_threshold
from raypad._models.training_record import TrainingRecord
from raypad._pipeline.drift import with_drift
from raypad._pipeline.evaluation import Evaluation
from raypad._pipeline.execution import ScoredPlan
from raypad._pipeline.gates.builtin import drift_gates, failure_gates, unusable_gates
from raypad._pipeline.plan import Plan, skip_if_unusable
from raypad._pipeline.shortcut_note import shortcut_notes
from raypad._reduction import compare
from raypad._reduction.combining import Development, combine, develop
from raypad._reduction.reduce import Extras, FixedThreshold, Reduction, not_started
from raypad._reduction.robustness import CleanImages, reduce_perturbed
from raypad._reduction.scores import Scores
from raypad._reporting.model_inputs import input_of
from raypad._store.plan import Dataset
from raypad.errors import InputError
from raypad.results import Gate

# Thresholds by their names.
Thresholds = Mapping[str, FixedThreshold]
# From the names of a model and a dataset to more thresholds to give rates at.
ExtraThresholds = Callable[[str, str], Thresholds]


def reduce(scored_plan: ScoredPlan, extra_thresholds: ExtraThresholds | None = None) -> Evaluation:
    plan = scored_plan.plan
    absent_models = _absent_models(scored_plan)
    reducer = _DatasetReducer(scored_plan, absent_models, extra_thresholds)
    development = reducer.development()

    reductions: list[Reduction] = []
    bad_datasets = dict(plan.bad_datasets)
    for dataset in plan.datasets:
        with skip_if_unusable(dataset.name, bad_datasets, strict=plan.strict):
            reductions += reducer.reduce(dataset, development)
    if not reductions:
        raise InputError("None of the datasets can be used, for the reasons above.")
    reducer.require_labels_were_used()

    clean = [reduction for reduction in reductions if not reduction.result.perturbation]
    perturbed = [reduction for reduction in reductions if reduction.result.perturbation]
    ranked = compare.leaderboard(clean, plan.options.baseline)
    return Evaluation(
        run=plan.run,
        reductions=[*ranked, *perturbed],
        comparisons=list(compare.comparisons(ranked)),
        gates=_gates(plan, [*ranked, *perturbed], absent_models=absent_models, bad_datasets=bad_datasets),
        logs=_logs(scored_plan),
    )


def _absent_models(scored_plan: ScoredPlan) -> dict[str, str]:
    """By name, why a model has no scores: it could not be opened, did not start, or is made of one such."""
    reasons = dict(scored_plan.plan.bad_models)
    for name in scored_plan.plan.models:
        if reason := scored_plan.of_model(name).model_status.broken:
            reasons[name] = reason
    for name in scored_plan.plan.bad_submissions:
        # The real reason may quote a stranger's files, so it goes to the log.
        reasons[name] = "Its folder cannot be used, as its log explains."
    for fusion in scored_plan.plan.request.fusions:
        if absent_members := [member for member in fusion.members if member in reasons]:
            reasons[fusion.name] = f"It is made of {absent_members[0]}, which did not start."
    return reasons


@dataclass
class _DatasetReducer:
    """Reduces all models on one dataset at a time, and counts the rows that `--labels` named along the way."""

    scored_plan: ScoredPlan
    absent_models: Mapping[str, str]
    extra_thresholds: ExtraThresholds | None
    labelled_rows: int = 0

    @property
    def plan(self) -> Plan:
        return self.scored_plan.plan

    @property
    def models(self) -> list[str]:
        """The names of those that have scores."""
        return [name for name in self.plan.models if name not in self.absent_models]

    def development(self) -> Development:
        """Each model's thresholds from the development set. Without one, those that come with it, if any."""
        plan = self.plan
        if plan.development is None:
            return Development({model: self._own_thresholds(model) for model in self.models})

        self._require_readable(plan.development)
        request = compare.for_development(plan.request, plan.options.dev_where)
        labels = plan.dev_labels or plan.labels
        all_scores = [self.scored_plan.scores(model, plan.development, request, labels) for model in self.models]
        if plan.dev_labels is None:
            self.labelled_rows += sum(scores.labelled for scores in all_scores)
        return develop(all_scores, request, self.scored_plan.workers)

    def _own_thresholds(self, name: str) -> Thresholds:
        """Those of its training. An export has one, which stands in for `--threshold`."""
        model = self.plan.models[name].model
        if model.training:
            return _validation_thresholds(model.training)
        exported = own_threshold(model) if model.trusted and not self.plan.request.thresholds[name] else None
        return {GIVEN: FixedThreshold(exported.value, "its export")} if exported else {}

    def reduce(self, dataset: Dataset, development: Development) -> list[Reduction]:
        """One reduction for each model, the absent ones included, and one for each perturbation of the others."""
        plan = self.plan
        self._require_readable(dataset)
        all_scores = self._scores(dataset, development, perturbation=None)
        thresholds = {scores.model: dict(development.thresholds.get(scores.model, {})) for scores in all_scores}
        if self.extra_thresholds:
            for model in thresholds:
                thresholds[model] |= self.extra_thresholds(model, dataset.name)
        extras = Extras(figures=True, rows_to=f"{plan.store.run(plan.run)}/rows")
        clean = compare.reduce_models(all_scores, plan.request, self.scored_plan.workers, extras, thresholds)
        notes = shortcut_notes(self.scored_plan, self.models[0], dataset) if self.models else []

        reductions = []
        for reduction in clean:
            result = with_drift(reduction.result, dataset, self.scored_plan)
            result = result.model_copy(update={"notes": [*result.notes, *notes]})
            resolved = plan.models.get(result.model)  # A fused model has no input of its own.
            detail = reduction.detail.model_copy(update={"input": input_of(resolved.model) if resolved else None})
            reductions.append(replace(reduction, result=result, detail=detail))
        for perturbation in plan.perturbations:
            reductions += reduce_perturbed(
                self._scores(dataset, development, perturbation),
                CleanImages(all_scores, clean, thresholds),
                plan.request,
                self.scored_plan.workers,
                Extras(rows_to=extras.rows_to),
            )
        for model, reason in self.absent_models.items():
            provenance = self.scored_plan.provenance(model, dataset)
            absent = not_started(
                model, dataset.name, images=dataset.rows, reason=reason, provenance=provenance, request=plan.request
            )
            reductions.append(absent)
        return reductions

    def _scores(self, dataset: Dataset, development: Development, perturbation: str | None) -> list[Scores]:
        """Of each model that has any, and then of those that are fused of them."""
        plan = self.plan
        all_scores = [
            self.scored_plan.scores(model, dataset, plan.request, plan.labels, perturbation=perturbation)
            for model in self.models
        ]
        self.labelled_rows += sum(scores.labelled for scores in all_scores)
        return combine(all_scores, plan.request, development, self.scored_plan.workers)

    def require_labels_were_used(self) -> None:
        labels = self.plan.labels
        if labels and self.models and not self.labelled_rows:
            raise InputError(f"No filename of {labels.location} is in any dataset. Write them the same way in both.")

    def _require_readable(self, dataset: Dataset) -> None:
        """A shard whose footer is sound may have turned out to be damaged when it was scored."""
        reasons_by_unit = dict(self.scored_plan.backlogs.unreadable)
        for scored in self.scored_plan.scored.values():
            reasons_by_unit |= scored.model_status.unreadable
        for unit in (*dataset.units, *dataset.drift_sample):
            if reason := reasons_by_unit.get(unit.id):
                raise InputError(reason)


def _validation_thresholds(training: TrainingRecord) -> Thresholds:
    thresholds = {}
    for rate, value in training.best.thresholds.items():
        # A trained model's higher score means attack, and on such a scale the only infinite threshold is +inf.
        threshold = math.inf if value is None else value
        name = str(ThresholdKey.development(rate))
        thresholds[name] = FixedThreshold(threshold, "the validation images of its training")
    return thresholds


def _gates(
    plan: Plan, reductions: Sequence[Reduction], *, absent_models: Mapping[str, str], bad_datasets: Mapping[str, str]
) -> list[Gate]:
    results = [reduction.result for reduction in reductions if reduction.result.model not in absent_models]
    # A team's failure to start is a result. That of the user's own model is a fault.
    own_models = {*plan.bad_models, *(name for name, resolved in plan.models.items() if resolved.model.trusted)}
    own_absent_models = {name: reason for name, reason in absent_models.items() if name in own_models}
    return [
        *failure_gates(results, plan.options.max_failures),
        *drift_gates(results, plan.options.max_drift),
        *unusable_gates(models=own_absent_models, datasets=bad_datasets),
    ]


def _logs(scored_plan: ScoredPlan) -> dict[str, str]:
    """By name, what each model printed, or why its folder could not be used."""
    logs = {}
    for name in scored_plan.plan.models:
        printed = scored_plan.of_model(name).model_status.logs
        if any(printed):
            logs[name] = "\n".join(printed)
    return logs | dict(scored_plan.plan.bad_submissions)
