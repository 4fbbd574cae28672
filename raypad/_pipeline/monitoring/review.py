"""Adding to a sweep's findings what only time can tell: changes, gates and the rates so far."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, partial

from raypad._metrics.detail import Past
from raypad._metrics.thresholds import threshold_value
from raypad._pipeline.evaluation import Evaluation
from raypad._pipeline.execution import ScoreTables
from raypad._pipeline.gates import rules as gates
from raypad._pipeline.gates.rules import GateRule
from raypad._pipeline.monitoring import changes
from raypad._pipeline.monitoring.changes import Earlier
from raypad._pipeline.monitoring.history import History, headline
from raypad._pipeline.planning import Plan
from raypad._reduction.reduce import FixedThreshold
from raypad._runtime.workers import Workers
from raypad.results import Change


def fixed_thresholds(
    rules: Sequence[GateRule], pinned: Earlier | None, plan: Plan, model: str, dataset: str
) -> dict[str, FixedThreshold]:
    """A pinned threshold stays in force for new weights, as a deployed one would, but not for a reversed scale."""
    then = pinned and pinned.result(model, dataset)
    pinned = pinned if then and then.higher == plan.models[model].model.config.higher else None
    return gates.stated_thresholds(rules, model) | (pinned.thresholds(model, dataset, "pinned_") if pinned else {})


def review(
    findings: Evaluation,
    tables: ScoreTables,
    history: History,
    rules: Sequence[GateRule],
    pinned: Earlier | None,
    workers: Workers,
) -> Evaluation:
    datasets, load = {each.name: each for each in tables.plan.datasets}, cache(partial(changes.earlier, history.store))
    reductions, changed, judged = [], list[Change](), list(findings.gates)
    for reduction in findings.reductions:
        result, past = reduction.result, history.of(reduction.result)
        dataset, started = datasets[result.dataset], bool(result.overall.labels)
        if started and past and (before := load(past[-1].run)):
            changed += filter(None, [changes.change_of(result, dataset, before, tables, workers)])

        own, parts = [rule for rule in rules if rule._applies(result)], {}
        if pinned and started and any(rule.worse_by is not None or rule.images == "new" for rule in own):
            old, new = pinned.split(dataset)
            # The parts are judged at the whole's thresholds, not at ones fitted to each.
            fixed = {
                name: FixedThreshold(threshold_value(result, name), each.source)
                for name, each in result.thresholds.items()
                if name != "class"
            }
            if new.units:
                parts = {
                    name: changes.on_part(tables, result.model, part, fixed, workers)
                    for name, part in (("old", old), ("new", new))
                }
        then = pinned.result(result.model, result.dataset) if pinned else None
        judged += [gate for rule in own for gate in gates.judge(rule, result, then, parts)]

        now = Past(
            run=findings.run,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            images=result.images.total,
            rates=headline(result),
        )
        reductions.append(replace(reduction, detail=reduction.detail.model_copy(update={"history": [*past, now]})))
    return replace(findings, reductions=reductions, gates=judged, changes=changed)
