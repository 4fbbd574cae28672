"""Training as the driver sees it: size the workers, make the crops, run Ray Train and take the best weights."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ray
import ray.data
import ray.train
from pyarrow import fs

from raypad._models.training_record import Epoch
from raypad._runtime import files
from raypad._runtime.cluster import Cluster
from raypad._runtime.console import counted, progress, say, some
from raypad._runtime.ray_jobs import beside_driver, polling, quiet_data
from raypad._runtime.workers import own_errors
from raypad._training.crops import crops
from raypad._training.loop import WorkerConfig, read_state, train_loop
from raypad._training.progress import TrainingProgress
from raypad._training.rendezvous import Rendezvous
from raypad._training.selection import Selection
from raypad._training.tasks import TrainingTask
from raypad._training.trainer import Trainer
from raypad.errors import InputError, RunError
from raypad.method import Method

_MOST_FAILURES = 3
_MOST_THREADS = 16


@dataclass(frozen=True)
class Scaling:
    workers: int
    on_gpus: bool
    threads: int


@dataclass(frozen=True)
class TrainingOutcome:
    """`weights` are the best epoch's. `digests` are those of the training and validation images."""

    weights: Mapping[str, Any]
    history: list[Epoch]
    digests: Sequence[str]


def scaling_for(cluster: Cluster, on_gpus: bool, workers: int | None) -> Scaling:
    cluster.connect()
    now, most = cluster.capacity("GPU" if on_gpus else "CPU")
    workers = workers or (max(1, now) if on_gpus else 1)
    if workers > most:
        raise InputError(
            f"{counted(workers, 'worker')} cannot fit: the cluster can have {most} {'GPU' if on_gpus else 'CPU'}."
        )
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    cores = [
        node.get("CPU", 0) / (node["GPU"] if on_gpus else workers) for node in nodes if node.get("GPU") or not on_gpus
    ]
    return Scaling(workers, on_gpus, min(_MOST_THREADS, max(1, int(max(cores, default=4)))))


def learn(
    selection: Selection,
    course: TrainingTask,
    start: Method,
    scaling: Scaling,
    seed: int,
    checkpoints: str,
    on_epoch: Callable[[Sequence[Epoch]], None],
) -> TrainingOutcome:
    """Training goes on from the last epoch that lies under `checkpoints`."""
    schedule = course.schedule
    with quiet_data() as context, own_errors(), beside_driver(TrainingProgress) as training_progress:
        context.execution_options.preserve_order = True  # Without it, a seed settles nothing.
        total = sum(len(chosen) for side in (selection.train, selection.validation) for chosen in side.values())
        with (
            progress("Aligning" if schedule.align else "Resizing", total) as update,
            polling(training_progress.images_cropped, update),
        ):
            train, validation = (
                crops(selection.units, side, course, training_progress)
                for side in (selection.train, selection.validation)
            )
        digests, failed, whole_frames = ray.get(training_progress.images.remote())
        if failed:
            say(f"Leaving out {counted(len(failed), 'image')} that cannot be decoded: {some(failed, len(failed))}")
        if whole_frames:
            say(f"No card was found in {counted(whole_frames, 'image')}, so the whole frame is used.")
        if (each := train.count() // scaling.workers) < 2 or not validation.count():
            lacking = "decode" if course.class_weights else "have a sound quad"
            raise InputError(
                f"Too few images {lacking} for {counted(scaling.workers, 'worker')} to train and validate."
            )
        # One shuffle of every row mixes the shards. Each epoch then shuffles blocks, and rows within a few of them.
        blocks = max(scaling.workers, each * scaling.workers // 64)
        train = train.repartition(blocks).random_shuffle(seed=seed).materialize()
        train = train.randomize_block_order(seed=ray.data.RandomSeedConfig(seed))

        size = min(schedule.batch_size, each)
        lesson = WorkerConfig(course, start, each // size, size, seed, scaling.threads, training_progress)
        images = schedule.epochs * lesson.steps * size * scaling.workers
        say(f"Training {course.title} on {counted(scaling.workers, 'GPU' if scaling.on_gpus else 'CPU worker')}")
        with progress("Training", images) as update:

            def heard(news: tuple[int, list[Epoch]]) -> None:
                update(news[0])
                on_epoch(news[1])

            with polling(training_progress.training, heard):
                state = read_state(
                    _fit(lesson, scaling, {"train": train, "validation": validation}, checkpoints, context)
                )
    return TrainingOutcome(state["best"], list(map(Epoch.model_validate, state["history"])), digests)


def _fit(lesson: WorkerConfig, scaling: Scaling, datasets: dict[str, Any], checkpoints: str, context: Any) -> Any:
    os.environ.setdefault("RAY_TRAIN_ENABLE_STATE_TRACKING", "0")
    os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", "0.5")  # A worker waits for this with each report.
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    folder, _, name = checkpoints.rpartition("/")
    filesystem, path = files.filesystem(folder)
    trainer = Trainer(
        train_loop,
        train_loop_config={"lesson": ray.put(lesson)},  # A handle, so that the controller need not import timm.
        torch_config=Rendezvous(),
        datasets=datasets,
        dataset_config=ray.train.DataConfig(["train"], context.execution_options),
        # Workers that held whole CPUs would starve Ray Data on a small machine, and hang.
        scaling_config=ray.train.ScalingConfig(
            num_workers=scaling.workers, use_gpu=scaling.on_gpus, resources_per_worker={"CPU": 0.5}
        ),
        run_config=ray.train.RunConfig(
            name=name,
            storage_path=path,
            storage_filesystem=None if files.is_local(folder) else fs.PyFileSystem(fs.FSSpecHandler(filesystem)),
            failure_config=ray.train.FailureConfig(max_failures=_MOST_FAILURES),
            checkpoint_config=ray.train.CheckpointConfig(num_to_keep=1),
        ),
    )
    try:
        return trainer.fit().checkpoint
    except ray.train.TrainingFailedError as error:
        cause = str(error).strip().splitlines()[-1]
        raise RunError(
            f"Training failed {_MOST_FAILURES + 1} times. Run again to resume. The last fault: {cause}"
        ) from None
