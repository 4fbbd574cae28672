"""Sizing an actor pool from the cluster, and running tasks through it."""

import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import ray
import ray.data
from ray.data.exceptions import ExecutionTimeoutError

from raypad._models.kinds.service import ServiceConfig
from raypad._runtime.cluster import Cluster
from raypad._runtime.console import counted, progress, say
from raypad._runtime.ray_jobs import beside_driver, polling, quiet_data
from raypad._runtime.workers import own_errors
from raypad._scoring.actor import Assignment, ScoringActor
from raypad._scoring.coordinator import Coordinator, ModelStatus, Throughput
from raypad._scoring.options import ScoringOptions
from raypad._scoring.tasks import Job
from raypad._store.fingerprints import ResolvedModel
from raypad._store.layout import Store
from raypad._store.plan import UnitHead
from raypad.errors import InputError, RunError

_GPUS_PER_ACTOR = 0.25


@dataclass(frozen=True)
class PoolSize:
    """A pool starts with `initial` actors, and grows to `most` as the cluster does."""

    initial: int
    most: int
    cpus: float
    gpus: float


def pool_size(
    options: ScoringOptions,
    device: str,
    tasks: int,
    capacity: Mapping[str, tuple[int, int]],
    cpus_per_gpu: float | None,
) -> PoolSize:
    """`capacity` gives each resource now and at most. `cpus_per_gpu` is None while no GPU node is up."""
    gpus = (options.gpus_per_actor or _GPUS_PER_ACTOR) if device == "cuda" else 0
    cpus = options.cpus_per_actor or (min(4, cpus_per_gpu * gpus) if gpus and cpus_per_gpu is not None else 1)
    cpus = int(cpus) if cpus >= 1 else cpus  # Ray takes fractions under one only.

    def fitting(when: int) -> int:
        by_gpus = [capacity["GPU"][when] * int(1 / gpus)] if gpus else []
        return min([int(capacity["CPU"][when] / cpus)] * bool(cpus) + by_gpus)

    if (most := fitting(1)) < (options.actors or 1):
        each = f"{cpus:g} CPU" + (f" and {gpus:g} GPU" if gpus else "")
        raise InputError(
            f"{counted(options.actors or 1, 'actor')} with {each} each cannot fit: the cluster can have "
            f"{capacity['CPU'][1]} CPU and {capacity['GPU'][1]} GPU. Ask for less, or add nodes."
        )
    most = min(options.actors or most, tasks)
    return PoolSize(max(1, min(options.actors or fitting(0), most)), most, cpus, gpus)


def run_pool(
    cluster: Cluster,
    store: Store,
    candidates: Mapping[str, ResolvedModel],
    tasks: Sequence[Sequence[Job]],
    options: ScoringOptions,
    *,
    strict: bool,
    hidden: Sequence[str],
) -> tuple[dict[str, ModelStatus], Throughput]:
    """Score the tasks, and say how the models behaved and where the time went."""
    cluster.connect()
    capacity = {"CPU": cluster.capacity("CPU"), "GPU": cluster.capacity("GPU")}
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("GPU")]
    cpus_per_gpu = min((node.get("CPU", 0) / node["GPU"] for node in nodes), default=None)
    first = next(iter(candidates.values()))
    device, calls, most = first.profile.device, 1 if first.model.is_isolated else 2, len(tasks)
    if first.model.is_isolated:  # Such programs take all of a GPU's memory.
        options = options.model_copy(update={"gpus_per_actor": options.gpus_per_actor or 1})
    description = first.model.config
    if isinstance(description, ServiceConfig) and description.command and not first.limits.confined:
        most = 1  # Outside a sandbox, two servers on a node would want one port.
    size = pool_size(options, device, most, capacity, cpus_per_gpu)
    images = sum(job.unit.rows for task in tasks for job in task)
    sampled = sum(job.unit.rows for task in tasks for job in task if isinstance(job.unit, UnitHead))
    what = [counted(images - sampled, "image")] * (images > sampled)
    what += [f"a sample of {sampled:,} in reference mode"] * bool(sampled)
    names = ", ".join(dict.fromkeys(resolved.model.name for resolved in candidates.values()))
    say(f"Scoring {' and '.join(what)} with {names} on {counted(size.initial, f'{device} actor')}")

    # Ray Data merges and splits blocks, so the unit of commit is a row, and the actor does its own reading.
    rows = [{"task": pickle.dumps(task)} for task in tasks]
    try:
        with (
            quiet_data(),
            own_errors(),
            beside_driver(Coordinator) as coordinator,
            progress("Scoring", images) as update,
            polling(coordinator.images, update),
        ):
            threads = max(1, int(size.cpus))
            assignment = Assignment(store, candidates, coordinator, threads, options.batch_size, strict, hidden)
            scored = ray.data.from_items(rows, override_num_blocks=len(rows)).map_batches(
                ScoringActor,
                fn_constructor_args=[assignment],
                batch_size=1,
                num_cpus=size.cpus,
                num_gpus=size.gpus,
                compute=ray.data.ActorPoolStrategy(
                    min_size=1,
                    initial_size=size.initial,
                    max_size=size.most,
                    max_concurrent_calls_per_actor=calls,
                    # With few tasks, a second one in flight would be taken from an actor that is still starting.
                    max_tasks_in_flight_per_actor=calls if len(tasks) >= 2 * size.most else 1,
                    enable_true_multi_threading=True,
                ),
            )
            for batch in scored.iter_batches(batch_size=None, prefetch_batches=0):
                for error in filter(None, map(pickle.loads, batch["error"])):
                    raise error
            return ray.get(coordinator.model_status.remote()), ray.get(coordinator.throughput.remote())
    except ExecutionTimeoutError:
        raise RunError("No unit was finished for six hours. Check that the cluster has room, then run again.") from None
