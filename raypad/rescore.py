"""`raypad rescore`: look at the datasets, score what is new, and say whether the models still hold."""

import os
from contextlib import suppress
from functools import partial

import raypad
from raypad._pipeline.evaluation import publish
from raypad._pipeline.execution import reduce, score
from raypad._pipeline.gates.rules import GateRule
from raypad._pipeline.monitoring.changes import Earlier, earlier
from raypad._pipeline.monitoring.history import History
from raypad._pipeline.monitoring.review import fixed_thresholds, review
from raypad._pipeline.monitoring.webhook import announce, announce_error
from raypad._pipeline.planning import Pending, Plan, make_plan, pending
from raypad._runtime import files
from raypad._runtime.cluster import Cluster
from raypad._runtime.console import counted, say
from raypad._runtime.names import require_models, unions
from raypad._runtime.options import option
from raypad.errors import InputError, RunError, TrackingError
from raypad.results import Execution, Run
from raypad.sweep import SweepConfig

__all__ = ["GateRule", "RescoreConfig", "dry_run", "rescore"]

_RULES = {"where", "label_map", "column", "convention", "on_failure"}
# These change how a tick runs, and nothing that it finds.
_INCIDENTAL = {"address", "actors", "batch_size", "cpus_per_actor", "engine", "max_new_images", "retry_failed"}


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
    url = config.webhook or os.environ.get("RAYPAD_WEBHOOK")
    try:
        return _tick(config, url)
    except (InputError, RunError) as error:
        # A watch that has stopped working must not pass for one with nothing to report.
        if url and not isinstance(error, TrackingError):
            with suppress(RunError):
                announce_error(error, url)
        raise


def _tick(config: RescoreConfig, url: str | None) -> Run:
    history = _history(config)
    with Cluster(config.address) as cluster:
        plan = _plan(config, cluster, history, writable=True)
        pinned = _pinned(config, plan)
        if last := _still_current(plan, history):
            say(f"Nothing is new since run {last.run}.")
            return last
        history.keep_profile(plan.profile)
        backlogs = plan.begin(pinned.run.run if pinned else None)
        most = max(backlogs[each.fingerprint].images.total() for each in plan.models.values())
        if config.max_new_images is not None and most > config.max_new_images:
            raise InputError(
                f"A model lacks {counted(most, 'image')}, and --max-new-images allows {config.max_new_images:,}. "
                "See why with --dry-run, then raise the limit."
            )
        findings, tables = reduce(
            score(plan, cluster, backlogs), cluster, partial(fixed_thresholds, config.gates, pinned, plan)
        )
        findings = review(findings, tables, history, config.gates, pinned, plan.workers(cluster))

    fault: RunError | None = None
    try:
        run = publish(findings, config, plan.store, plan.tracker, parent="rescore")
    except TrackingError as error:  # The alarm must not wait for MLflow.
        run, fault = error.run, error
    if run.status != "ok" and url:
        try:
            announce(run, url)
        except RunError as error:
            fault = RunError(f"{fault or ''} {error}".strip())
    if fault:
        raise TrackingError(str(fault), run)
    # A model that did not start may do so next time.
    settled = not any(each.model_status.broken for each in tables.scored.values())
    history.add(run, plan.state if settled else "")
    return run


def dry_run(config: RescoreConfig) -> list[Pending]:
    """What `rescore` would score, and why. Nothing is written."""
    with Cluster(config.address) as cluster:
        plan = _plan(config, cluster, _history(config), writable=False)
        _pinned(config, plan)
        return pending(plan)


def _history(config: RescoreConfig) -> History:
    rules, ask = config.model_dump(mode="json", include=_RULES), config.model_dump(mode="json", exclude=_INCIDENTAL)
    return History(
        files.output(config.out),
        files.fingerprint(rules)[:12],
        files.fingerprint(ask, raypad.__version__)[:12],
    )


def _plan(config: RescoreConfig, cluster: Cluster, history: History, *, writable: bool) -> Plan:
    """The stored profile is kept, so that a cluster whose GPUs are away does not score everything again."""
    return make_plan(
        config,
        unions(config.dataset),
        cluster,
        strict=False,
        writable=writable,
        kept=history.profile(),
        patient=history.was_whole,
    )


def _pinned(config: RescoreConfig, plan: Plan) -> Earlier | None:
    require_models(
        [rule.model for rule in config.gates if rule.model],
        [*plan.models, *plan.bad_models, *plan.bad_submissions],
        "A gate",
    )
    if unknown := {rule.dataset for rule in config.gates} - {None, *unions(config.dataset)}:
        raise InputError(f"A gate names {unknown.pop()!r}, which is not one of the datasets. Correct it.")
    for lacking in filter(None, (rule._unanswerable(plan.request) for rule in config.gates)):
        raise InputError(f"A gate needs {lacking}, or correct the gate.")
    if config.pinned is None:
        if any(rule._needs_pin() for rule in config.gates):
            raise InputError("A gate compares with the pinned run, but there is none. Give --pinned RUN.")
        return None
    if (found := earlier(plan.store.uri, config.pinned.rstrip("/").rpartition("/")[2])) is None:
        raise InputError(
            f"--pinned names {config.pinned!r}, which is no finished run on images. See the store's runs/."
        )
    now = config.model_dump(mode="json", include=_RULES)
    if differing := [f"--{key.replace('_', '-')}" for key, value in now.items() if found.run.config.get(key) != value]:
        raise InputError(
            f"The pinned run had another {' and '.join(differing)}, so its rates do not compare. Pin a new run."
        )
    return found


def _still_current(plan: Plan, history: History) -> Run | None:
    if plan.options.retry_failed or history.last.get("state") != plan.state:
        return None
    if (last := earlier(plan.store.uri, history.last["run"])) is None:
        return None
    idle = [
        each.model_copy(
            update={
                "execution": Execution(
                    reused=each.execution.scored + each.execution.reused,
                    seconds_per_image=each.execution.seconds_per_image,
                )
            }
        )
        for each in last.run.results
    ]
    return last.run.model_copy(update={"results": idle, "changes": []})


if __name__ == "__main__":
    from raypad._cli.main import run_as

    run_as("rescore")
