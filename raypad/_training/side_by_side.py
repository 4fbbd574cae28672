"""Several trainings: in turn in this process, or as Ray tasks that run side by side where the cluster has room."""

import io
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import redirect_stderr
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from raypad._runtime.cluster import Cluster
from raypad._runtime.console import say
from raypad._runtime.nodes import Node, room_for
from raypad._runtime.workers import own_errors
from raypad._training.scaling import Scaling, least_bundle, threads_on

if TYPE_CHECKING:
    from raypad._training.job import TrainedNetworks, TrainingJob

# A title for the user, and what prepares the job. That is put off, because a job holds a network.
PlannedJob = tuple[str, Callable[[], "TrainingJob"]]
# The position of a planned job, the job, and what it gave.
FinishedJobs = Generator[tuple[int, "TrainingJob", "TrainedNetworks"], None, None]


def run_jobs(planned: Sequence[PlannedJob], cluster: Cluster, scaling: Scaling) -> FinishedJobs:
    """Each job as soon as it has finished. `scaling` is that of one job."""
    if scaling.executor == "local":
        return run_in_turn(planned, scaling)
    return _on_ray(planned, cluster.nodes(), scaling)


def run_in_turn(planned: Sequence[PlannedJob], scaling: Scaling) -> FinishedJobs:
    for position, (title, prepare) in enumerate(planned):
        say(f"{title}:")
        job = prepare()
        yield position, job, job.run(scaling)


def _on_ray(planned: Sequence[PlannedJob], nodes: Sequence[Node], scaling: Scaling) -> FinishedJobs:
    """A task is itself the one worker of its job. With more workers, it is the driver of a Ray Train run."""
    import ray

    from raypad._runtime.ray_jobs import beside_driver, polling

    if scaling.workers == 1:
        # Ray queues these tasks, and a cluster that can grow sees them wait.
        at_once = len(planned)
        cpus = cpus_per_job(nodes, scaling, jobs=len(planned))
        gpus = least_bundle(scaling.device).get("GPU", 0)
        scaling = replace(scaling, executor="local")
    else:
        at_once = max(1, room_for(least_bundle(scaling.device), nodes) // scaling.workers)
        cpus = 0
        gpus = 0
    # A process for each job, so that its memory is freed. Ray runs it again if it dies, from the checkpoint.
    task: Any = ray.remote(num_cpus=cpus, num_gpus=gpus, max_calls=1)(_run_job)

    waiting = deque(enumerate(planned))
    running: dict[Any, tuple[int, TrainingJob]] = {}
    with own_errors(), beside_driver(_Messages) as messages, polling(messages.take, _say_all):
        try:
            while waiting or running:
                while waiting and len(running) < at_once:
                    position, (title, prepare) = waiting.popleft()
                    job = prepare()
                    running[task.remote(job, scaling, _MessageStream(messages, title))] = (position, job)
                (finished,), _ = ray.wait(list(running))
                position, job = running.pop(finished)
                yield position, job, ray.get(finished)
        finally:
            for unfinished in running:
                ray.cancel(unfinished)


def cpus_per_job(nodes: Sequence[Node], scaling: Scaling, *, jobs: int) -> int:
    """The most cores, up to a worker's usual share, with which as many jobs fit as would with one core each."""
    least = least_bundle(scaling.device)
    at_once = min(jobs, room_for(least, nodes))
    most = max(threads_on(node, scaling.device, workers_here=1) for node in nodes if node.room_for(least))
    return max(cpus for cpus in range(1, most + 1) if room_for({**least, "CPU": cpus}, nodes) >= at_once)


class _Messages:
    """A Ray actor beside the driver, which holds what the tasks have said until the driver takes it."""

    def __init__(self) -> None:
        self._lines: list[str] = []

    def add(self, line: str) -> None:
        self._lines.append(line)

    def take(self) -> list[str]:
        taken = self._lines
        self._lines = []
        return taken


class _MessageStream(io.TextIOBase):
    """A task's stderr. Each line goes to the driver, under the job's title."""

    def __init__(self, messages: Any, title: str) -> None:
        self._messages = messages
        self._title = title

    def write(self, text: str) -> int:
        import ray

        for line in filter(None, text.splitlines()):
            # Waited for, because the task may end straight after it.
            ray.get(self._messages.add.remote(f"{self._title}: {line}"))
        return len(text)


def _run_job(job: "TrainingJob", scaling: Scaling, stderr: Any) -> "TrainedNetworks":
    """Ray sets OMP_NUM_THREADS to the task's CPUs, and training keeps within that."""
    with redirect_stderr(stderr):
        return job.run(scaling)


def _say_all(lines: Sequence[str]) -> None:
    for line in lines:
        say(line)
