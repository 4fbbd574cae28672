"""The scoring stage as the driver sees it: run a pool for what is missing."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial

from raypad._datasets.tables import consecutive
from raypad._runtime import files, ray_private
from raypad._runtime.cluster import Cluster, Executor
from raypad._runtime.console import counted, progress, say
from raypad._runtime.nodes import this_machine
from raypad._scoring.coordinator import ModelStatus, PoolReport, Throughput
from raypad._scoring.executors.sizing import (
    WEIGHTS_PER_GPU_SHARE,
    PoolSize,
    least_bundle,
    pool_size,
    within_memory,
    workers_worth_starting,
)
from raypad._scoring.options import ScoringOptions
from raypad._scoring.tasks import Backlog, Task, shared_tasks, shuffled_tasks
from raypad._scoring.trial_load import why_it_cannot_load
from raypad._scoring.worker_models import Assignment, refusal_to_load
from raypad._store import fingerprints
from raypad._store.fingerprints import ResolvedModel
from raypad._store.layout import Store
from raypad._store.plan import Unit, UnitHead

# From this many scores on, Ray's start is a small part of a job.
_LARGE_JOB_SCORES = 10_000


@dataclass(frozen=True)
class Scored:
    """How scoring went for one model."""

    seconds: float
    model_status: ModelStatus
    throughput: Throughput = field(default_factory=Throughput)


def score(
    cluster: Cluster,
    store: Store,
    *,
    models: Mapping[str, ResolvedModel],
    units: Sequence[Unit],
    backlogs: Mapping[str, Backlog],
    options: ScoringOptions,
    strict: bool,
    hidden: Sequence[str],
) -> dict[str, Scored]:
    """Models are keyed by fingerprint. Those that fit together share each read, and the others take turns."""
    scored = {model: Scored(0, ModelStatus()) for model in backlogs}
    waiting = {model: models[model] for model, backlog in backlogs.items() if backlog.images}
    if not waiting:
        return scored

    missing_scores = sum(backlog.images.total() for backlog in backlogs.values())
    device = next(iter(waiting.values())).profile.device
    executor = cluster.choose_executor(options.executor, is_large=missing_scores >= _LARGE_JOB_SCORES, device=device)
    if executor == "ray":  # A local worker finds the same faults as soon.
        for model, reason in _unloadable(waiting, store, strict=strict).items():
            scored[model] = scored[waiting.pop(model).clean.fingerprint] = Scored(0, ModelStatus(broken=reason))
    for turn in _turns(waiting, options.models_at_once):
        assignment = Assignment(store, turn, strict=strict, batch_size=options.batch_size, hidden=hidden)
        list(files.in_threads(partial(fingerprints.record_model, store), turn.values()))
        turn_backlogs = {model: backlogs[model] for model in turn}
        if assignment.first_model.model.is_isolated:
            tasks = shuffled_tasks(units, turn_backlogs, perturbations=sum(bool(each.steps) for each in turn.values()))
        else:
            tasks = shared_tasks(units, turn_backlogs)

        started = time.monotonic()
        report = _run_pool(executor, cluster, assignment, tasks, options)
        seconds = time.monotonic() - started
        for model, resolved in turn.items():
            status = report.statuses.get(resolved.clean.fingerprint, ModelStatus())
            scored[model] = Scored(seconds, status, report.throughput)
            scored[resolved.clean.fingerprint] = scored[model]  # Its status counts even if it lacked no clean image.
    return scored


def _unloadable(waiting: Mapping[str, ResolvedModel], store: Store, *, strict: bool) -> dict[str, str]:
    """The reason for each, by fingerprint. In a `strict` run the first is refused."""
    reasons: dict[str, str | None] = {}
    for model in (resolved.model for resolved in waiting.values()):
        if model.digest not in reasons:
            reasons[model.digest] = why_it_cannot_load(model, store)
        if strict and (reason := reasons[model.digest]):
            raise refusal_to_load(model, reason)
    by_fingerprint = {model: reasons[resolved.model.digest] for model, resolved in waiting.items()}
    return {model: reason for model, reason in by_fingerprint.items() if reason}


def _turns(waiting: Mapping[str, ResolvedModel], models_at_once: int) -> list[dict[str, ResolvedModel]]:
    """Submissions go first, so that a node that cannot confine them is found before hours are spent."""
    # A model shares a pool with its reference and its perturbations.
    isolated: defaultdict[str, list[ResolvedModel]] = defaultdict(list)
    by_reference: defaultdict[str, list[ResolvedModel]] = defaultdict(list)
    for resolved in waiting.values():
        family = isolated if resolved.model.is_isolated else by_reference
        family[resolved.reference.fingerprint].append(resolved)

    turns = list(isolated.values())
    families = list(by_reference.values())
    sizes = [(1, family[0].model.contents.size) for family in families]
    for positions in consecutive(sizes, (models_at_once, WEIGHTS_PER_GPU_SHARE)):
        turns.append([resolved for position in positions for resolved in families[position]])
    return [{resolved.fingerprint: resolved for resolved in turn} for turn in turns]


def _run_pool(
    executor: Executor, cluster: Cluster, assignment: Assignment, tasks: Sequence[Task], options: ScoringOptions
) -> PoolReport:
    images = sum(job.images for task in tasks for job in task)
    size = _size_pool(executor, cluster, assignment, options, tasks=len(tasks), images=images)
    with ExitStack() as stack:
        if executor == "ray":
            cluster.connect()
            from raypad._scoring.executors.ray_data import run_pool

            if cluster.is_fixed:
                stack.enter_context(ray_private.no_ray_data_helper_actors())
        else:
            from raypad._scoring.executors.local import run_pool

        say(_announcement(executor, assignment, tasks, size))
        on_progress = stack.enter_context(progress("Scoring", images))
        return run_pool(replace(assignment, threads=size.threads), tasks, size, on_progress)


def _size_pool(
    executor: Executor, cluster: Cluster, assignment: Assignment, options: ScoringOptions, *, tasks: int, images: int
) -> PoolSize:
    model = assignment.first_model
    least = least_bundle(options, model, assignment.weights)
    busy_workers = min(tasks, model.model.config.most_workers(confined=model.limits.confined) or tasks)
    can_grow = executor == "ray" and not cluster.is_fixed
    if can_grow:  # The pool is sized by the nodes, so one must be up.
        wanted = min(busy_workers, options.actors or workers_worth_starting(images, model))
        cluster.wait_for([least], "actor", spare=wanted - 1)
    nodes = cluster.nodes() if executor == "ray" else [this_machine()]
    if not options.actors and not options.cpus_per_actor:
        least = within_memory(least, nodes, assignment.weights)
    return pool_size(least, nodes, tasks=busy_workers, requested=options.actors, can_grow=can_grow)


def _announcement(executor: Executor, assignment: Assignment, tasks: Sequence[Task], size: PoolSize) -> str:
    jobs = [job for task in tasks for job in task]
    sampled = sum(job.images for job in jobs if isinstance(job.unit, UnitHead))
    images = sum(job.images for job in jobs) - sampled
    work = []
    if images:
        work.append(counted(images, "image"))
    perturbations = {resolved.perturbation for resolved in assignment.models.values()} - {()}
    if perturbations:
        work.append(f"{counted(len(perturbations), 'perturbation')} of them")
    if sampled:
        work.append(f"a sample of {sampled:,} in reference mode")
    names = dict.fromkeys(resolved.model.name for resolved in assignment.models.values())
    device = assignment.first_model.profile.device
    workers = counted(size.initial, f"{device} actor" if executor == "ray" else f"local {device} worker")
    if size.most > size.initial:
        workers += f", and up to {size.most:,} if the cluster grows"
    return f"Scoring {' and '.join(work)} with {', '.join(names)} on {workers}"
