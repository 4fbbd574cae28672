"""`raypad rescore`: look at the datasets, score what is new, and say whether the models still hold."""

import os
from contextlib import suppress
from typing import cast

from raypad._pipeline.backlogs import Backlogs, begin
from raypad._pipeline.evaluation import Evaluation, publish
from raypad._pipeline.execution import score
from raypad._pipeline.gates.rules import GateRule, check_rules, needs_pinned_run
from raypad._pipeline.monitoring.history import History
from raypad._pipeline.monitoring.past_runs import PastRun, load_past_run, load_pinned_run
from raypad._pipeline.monitoring.review import Reviewer
from raypad._pipeline.monitoring.webhook import announce_error, announce_failed_gates
from raypad._pipeline.pending import Pending, pending
from raypad._pipeline.plan import Plan
from raypad._pipeline.planning import make_plan
from raypad._pipeline.reducing import reduce
from raypad._runtime.cluster import Cluster
from raypad._runtime.console import counted, say
from raypad._runtime.names import unions
from raypad._runtime.options import option
from raypad.errors import InputError, RunError, TrackingError
from raypad.results import Execution, Result, Run
from raypad.sweep import SweepConfig

__all__ = ["GateRule", "RescoreConfig", "dry_run", "rescore"]


class RescoreConfig(SweepConfig):
    """Score only what is new, reduce over everything, say what changed, and check the gates of --config."""

    pinned: str | None = option(None, "RUN", "The run of this store that gates compare with.")
    max_new_images: int | None = option(None, "N", "Stop, scoring nothing, if a model lacks more images.", ge=0)
    webhook: str | None = option(
        None, "URL", "Post failed gates here, else to RAYPAD_WEBHOOK.", exclude=True, repr=False
    )
    gates: tuple[GateRule, ...] = ()


def rescore(config: RescoreConfig) -> Run:
    """With nothing new, it gives the last run again, and starts no Ray, loads no model and tracks nothing."""
    webhook = config.webhook or os.environ.get("RAYPAD_WEBHOOK")
    try:
        return _tick(config, webhook)
    except TrackingError:
        raise
    except (InputError, RunError) as error:
        # A watch that has stopped working must not pass for one with nothing to report.
        if webhook:
            with suppress(RunError):
                announce_error(error, webhook)
        raise


def dry_run(config: RescoreConfig) -> list[Pending]:
    """What `rescore` would score, and why. Nothing is written."""
    with Cluster.from_options(config) as cluster:
        plan = _plan(config, cluster, History.for_options(config), writable=False)
        _check_gates(config, plan)
        _pinned_run(config, plan)
        return pending(plan, cluster)


def _tick(config: RescoreConfig, webhook: str | None) -> Run:
    history = History.for_options(config)
    with Cluster.from_options(config) as cluster:
        plan = _plan(config, cluster, history, writable=True)
        _check_gates(config, plan)
        pinned = _pinned_run(config, plan)
        if last_run := _last_run_if_nothing_is_new(plan, history):
            say(f"Nothing is new since run {last_run.run}.")
            return last_run

        history.store_profile(plan.profile)
        backlogs = begin(plan, cluster, pinned.name if pinned else None)
        _refuse_too_many_new_images(plan, backlogs, config.max_new_images)
        scored_plan = score(plan, cluster, backlogs)

        reviewer = Reviewer(plan, history, config.gates, pinned)
        evaluation = reduce(scored_plan, reviewer.thresholds)
        evaluation = reviewer.review(evaluation, scored_plan)

    run = _publish_and_announce(evaluation, plan, webhook)
    # A model that did not start may do so next time, so such a tick is not the last word on its input.
    history.add(run, plan.fingerprint if scored_plan.every_model_started else None)
    return run


def _plan(config: RescoreConfig, cluster: Cluster, history: History, *, writable: bool) -> Plan:
    """The stored profile is kept, so that a cluster whose GPUs are away does not score everything again."""
    return make_plan(
        config,
        unions(config.dataset),
        cluster,
        strict=False,
        writable=writable,
        stored_profile=history.stored_profile(),
        was_read_before=history.was_read_before,
    )


def _check_gates(config: RescoreConfig, plan: Plan) -> None:
    models = [*plan.models, *plan.bad_models, *plan.bad_submissions, *plan.request.fused_models]
    check_rules(config.gates, plan.request, models=models, datasets=unions(config.dataset))
    if config.pinned is None and any(needs_pinned_run(rule) for rule in config.gates):
        raise InputError("A gate compares with the pinned run, but there is none. Give --pinned RUN.")


def _pinned_run(config: RescoreConfig, plan: Plan) -> PastRun | None:
    return None if config.pinned is None else load_pinned_run(config.pinned, plan)


def _last_run_if_nothing_is_new(plan: Plan, history: History) -> Run | None:
    """The last run as it would come out now: with every score reused, and nothing changed."""
    if plan.options.retry_failed:
        return None
    name = history.last_run_of(plan.fingerprint)
    last = load_past_run(plan.store.uri, name) if name else None
    if last is None:
        return None
    results = [_with_all_reused(result) for result in last.run.results]
    return last.run.model_copy(update={"results": results, "changes": []})


def _with_all_reused(result: Result) -> Result:
    execution = Execution(
        reused=result.execution.scored + result.execution.reused,
        seconds_per_image=result.execution.seconds_per_image,
        decoders=result.execution.decoders,
    )
    return result.model_copy(update={"execution": execution})


def _refuse_too_many_new_images(plan: Plan, backlogs: Backlogs, limit: int | None) -> None:
    most_images = max(backlogs.by_model[resolved.fingerprint].images.total() for resolved in plan.evaluated_models)
    if limit is not None and most_images > limit:
        raise InputError(
            f"A model lacks {counted(most_images, 'image')}, and --max-new-images allows {limit:,}. "
            "See why with --dry-run, then raise the limit."
        )


def _publish_and_announce(evaluation: Evaluation, plan: Plan, webhook: str | None) -> Run:
    """Failed gates are announced even if MLflow is down, or a bug in a report follows the writing of the results."""
    faults = []
    try:
        run = publish(evaluation, plan.options, plan.store, plan.tracker, parent="rescore")
    except TrackingError as error:
        run = cast(Run, error.run)
        faults.append(str(error))
    except Exception:
        finished = load_past_run(plan.store.uri, plan.run)
        if webhook and finished:
            with suppress(RunError):
                announce_failed_gates(finished.run, webhook)
        raise

    if webhook:
        try:
            announce_failed_gates(run, webhook)
        except RunError as error:
            faults.append(str(error))
    if faults:
        raise TrackingError(" ".join(faults), run)
    return run


if __name__ == "__main__":
    from raypad._cli.main import run_as

    run_as("rescore")
