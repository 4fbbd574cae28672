"""The Ray executor: a Ray Data actor pool, with a worker in each actor."""

import pickle
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ray
import ray.data
from ray.data.exceptions import ExecutionTimeoutError

from raypad._runtime.ray_jobs import NO_PROGRESS_HOURS, beside_driver, polling, quiet_data
from raypad._runtime.workers import own_errors
from raypad._scoring.coordinator import Coordinator, PoolReport
from raypad._scoring.executors.sizing import PoolSize
from raypad._scoring.tasks import Task
from raypad._scoring.worker import Worker
from raypad._scoring.worker_models import Assignment
from raypad.errors import InputError, RunError

# While one unit has the device, others are read, decoded and committed.
_TASKS_AT_ONCE = {"cpu": 2, "cuda": 3}


def run_pool(
    assignment: Assignment, tasks: Sequence[Task], size: PoolSize, on_progress: Callable[[int], None]
) -> PoolReport:
    # Ray Data merges and splits blocks, so the unit of commit is a row, and the actor does its own reading.
    rows = [{"task": pickle.dumps(task)} for task in tasks]
    tasks_at_once = _tasks_at_once(assignment, len(tasks), size)
    strategy = ray.data.ActorPoolStrategy(
        min_size=1,
        initial_size=size.initial,
        max_size=size.most,
        max_concurrent_calls_per_actor=tasks_at_once,
        max_tasks_in_flight_per_actor=tasks_at_once,
        enable_true_multi_threading=True,
    )
    try:
        with (
            quiet_data() as context,
            own_errors(),
            beside_driver(Coordinator) as coordinator,
            polling(coordinator.images, on_progress),
        ):
            # By default a pool grows only once tasks queue up at its actors, where no new actor could take them.
            context.autoscaling_config = ray.data.context.AutoscalingConfig(actor_pool_util_upscaling_threshold=0.75)
            answers = ray.data.from_items(rows, override_num_blocks=len(rows)).map_batches(
                ScoringActor,
                fn_constructor_args=[assignment, coordinator],
                batch_size=1,
                num_cpus=size.cpus,
                num_gpus=size.gpus,
                compute=strategy,
            )
            for batch in answers.iter_batches(batch_size=None, prefetch_batches=0):
                for answer in batch["error"]:
                    if error := pickle.loads(answer):
                        raise error
            report: PoolReport = ray.get(coordinator.report.remote())
            return report
    except ExecutionTimeoutError:
        raise RunError(
            f"No unit was finished for {NO_PROGRESS_HOURS} hours. Check that the cluster has room, then run again."
        ) from None


def _tasks_at_once(assignment: Assignment, tasks: int, size: PoolSize) -> int:
    model = assignment.first_model
    if model.model.is_isolated:
        return 1
    # With few tasks, a further one in flight would be taken from an actor that is still starting.
    return max(1, min(_TASKS_AT_ONCE[model.profile.device], tasks // size.initial))


class ScoringActor:
    def __init__(self, assignment: Assignment, coordinator: Any) -> None:
        self._worker = Worker(assignment, _ActorLink(coordinator))

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, list[bytes]]:
        """An error goes back as a value, which spares it Ray's retries and tracebacks."""
        try:
            for task in batch["task"]:
                self._worker.run(pickle.loads(task))
        except (InputError, RunError) as error:
            return {"error": [pickle.dumps(error)]}
        return {"error": [pickle.dumps(None)]}


class _ActorLink:
    """Reaches a coordinator that is a Ray actor."""

    def __init__(self, coordinator: Any) -> None:
        self._coordinator = coordinator

    def ask(self, method: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        return ray.get(self.tell(method, *arguments, **keywords))

    def tell(self, method: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        return getattr(self._coordinator, method.__name__).remote(*arguments, **keywords)
