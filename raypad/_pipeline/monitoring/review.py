"""Adding to a sweep's results what only time can tell: changes, the user's gates, and the rates so far."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from raypad._metrics.detail import Past
from raypad._metrics.keys import OWN_DECISIONS, ThresholdKey
from raypad._metrics.ranking import has_scores
from raypad._metrics.thresholds import threshold_value
from raypad._pipeline.evaluation import Evaluation
from raypad._pipeline.execution import ScoredPlan
from raypad._pipeline.gates.judging import SplitResult, judge
from raypad._pipeline.gates.rules import GateRule, applies_to, needs_old_and_new_images, stated_thresholds
from raypad._pipeline.monitoring.changes import change_since
from raypad._pipeline.monitoring.history import History, headline_rates
from raypad._pipeline.monitoring.past_runs import PastRun, load_past_run
from raypad._pipeline.monitoring.splitting import Splitter
from raypad._pipeline.plan import Plan
from raypad._pipeline.publishing import timestamp
from raypad._reduction.reduce import FixedThreshold, Reduction
from raypad._runtime.options import Higher
from raypad._store.plan import Dataset
from raypad.results import Change, Gate, Result


@dataclass(frozen=True)
class Reviewer:
    """What one tick is compared with: earlier ticks, the user's rules, and the pinned run if there is one."""

    plan: Plan
    history: History
    rules: Sequence[GateRule]
    pinned: PastRun | None

    def thresholds(self, model: str, dataset: str) -> dict[str, FixedThreshold]:
        """Those at which the gates need rates: the numbers that rules state, and the pinned run's thresholds."""
        thresholds = stated_thresholds(self.rules, model)
        if self.pinned is None:
            return thresholds
        # A pinned threshold stays in force for new weights, as a deployed one would, but not for a reversed scale.
        pinned_result = self.pinned.result(model, dataset)
        if pinned_result and pinned_result.higher == self._direction_of(model):
            for name, threshold in self.pinned.thresholds(model, dataset).items():
                thresholds[str(ThresholdKey.pinned(name))] = threshold
        return thresholds

    def _direction_of(self, model: str) -> Higher:
        for fusion in self.plan.request.fusions:
            if fusion.name == model:
                return fusion.direction([self._direction_of(member) for member in fusion.members])
        return self.plan.models[model].model.config.higher

    def review(self, evaluation: Evaluation, scored_plan: ScoredPlan) -> Evaluation:
        """All of it is about the clean images."""
        splitter = Splitter(scored_plan)
        results = [reduction.result for reduction in evaluation.reductions if not reduction.result.perturbation]
        gates = list(evaluation.gates)
        for result in results:
            gates += self._gates(result, splitter)
        return replace(
            evaluation,
            reductions=[self._with_history(reduction) for reduction in evaluation.reductions],
            gates=gates,
            changes=self._changes(results, splitter),
        )

    def _changes(self, results: Sequence[Result], splitter: Splitter) -> list[Change]:
        """Each result is compared with the last run in which its model had scores on its dataset."""
        load_once = cache(partial(load_past_run, self.history.store))
        changes = []
        for result in filter(has_scores, results):
            past = self.history.past_rates(result)
            previous_run = load_once(past[-1].run) if past else None
            if previous_run is None:
                continue
            if change := change_since(previous_run, result, self._dataset_of(result), splitter):
                changes.append(change)
        return changes

    def _gates(self, result: Result, splitter: Splitter) -> list[Gate]:
        rules = [rule for rule in self.rules if applies_to(rule, result)]
        pinned_result = self.pinned.result(result.model, result.dataset) if self.pinned else None
        split = SplitResult()
        if any(needs_old_and_new_images(rule) for rule in rules):
            split = self._split(result, splitter)
        return [gate for rule in rules for gate in judge(rule, result, pinned_result, split)]

    def _split(self, result: Result, splitter: Splitter) -> SplitResult:
        """The result on the images that the pinned run saw, and on those that came after."""
        if self.pinned is None:
            return SplitResult()
        if not has_scores(result):
            return SplitResult(obstacle="the model did not start")
        split = splitter.split(self._dataset_of(result), self.pinned)
        if split is None:
            return SplitResult(obstacle="the store no longer knows which images the pinned run saw. Pin a new run")
        if not split.new.images:
            return SplitResult()
        # The parts are judged at the whole's thresholds, not at ones fitted to each.
        thresholds = {
            name: FixedThreshold(threshold_value(result, name), threshold.source)
            for name, threshold in result.thresholds.items()
            if name != OWN_DECISIONS
        }
        on_new = splitter.result_on(split.new, result, thresholds)
        if on_new is None and not self.plan.request.where:
            return SplitResult(obstacle="none of the new images has a label")
        return SplitResult(old=splitter.result_on(split.old, result, thresholds), new=on_new)

    def _with_history(self, reduction: Reduction) -> Reduction:
        result = reduction.result
        if result.perturbation:
            return reduction
        present = Past(run=self.plan.run, created=timestamp(), images=result.images.total, rates=headline_rates(result))
        detail = reduction.detail.model_copy(update={"history": [*self.history.past_rates(result), present]})
        return replace(reduction, detail=detail)

    def _dataset_of(self, result: Result) -> Dataset:
        return next(dataset for dataset in self.plan.datasets if dataset.name == result.dataset)
