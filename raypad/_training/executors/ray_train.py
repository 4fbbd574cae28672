"""Training on Ray, as the driver sees it: tasks make the crops, and Ray Train runs the workers."""

import logging
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import ray
import ray.train
from ray.train.torch import TorchTrainer

from raypad._models.training_record import Epoch
from raypad._runtime import ray_private
from raypad._runtime.ray_jobs import beside_driver, polling
from raypad._runtime.workers import own_errors
from raypad._training.batches import Batches
from raypad._training.crop_tally import CropTally
from raypad._training.executors.protocol import OnEpochs, OnImages
from raypad._training.executors.ray_crops import crop_on_ray
from raypad._training.executors.ray_workers import train_on_worker
from raypad._training.executors.relay import TrainingRelay
from raypad._training.executors.rendezvous import rendezvous_for
from raypad._training.loop import LoopConfig
from raypad._training.scaling import Scaling
from raypad._training.selection import Selection
from raypad._training.tasks import TrainingTask
from raypad.errors import RunError

_MOST_FAILURES = 3
# Workers that held whole CPUs would leave a small machine none to make lost crops again.
_CPUS_PER_WORKER = 0.5


class RayTraining:
    def __init__(self, scaling: Scaling) -> None:
        self._scaling = scaling

    @contextmanager
    def crop(self, selection: Selection, task: TrainingTask, on_images: OnImages) -> Iterator["RayTrainingSet"]:
        tally = CropTally()
        with own_errors(), beside_driver(TrainingRelay) as relay:
            crops = crop_on_ray(selection, task, tally, on_images)
            yield RayTrainingSet(tally, Batches.of(selection, crops.usable, crops.fetch), relay, self._scaling)


class RayTrainingSet:
    def __init__(self, tally: CropTally, batches: Batches, relay: Any, scaling: Scaling) -> None:
        self.tally = tally
        self.batches = batches
        self._relay = relay
        self._scaling = scaling

    def fit(self, config: LoopConfig, on_images: OnImages, on_epochs: OnEpochs) -> None:
        def pass_on(progress: tuple[int, Sequence[Epoch]]) -> None:
            images, history = progress
            on_images(images)
            on_epochs(history)

        os.environ.setdefault("RAY_TRAIN_ENABLE_STATE_TRACKING", "0")
        os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", "0.5")  # How soon the workers' end is noticed.
        # After Ray's own minute, workers that are still importing torch are started again, without end.
        os.environ.setdefault("RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S", "600")
        logging.getLogger("ray.train").setLevel(logging.CRITICAL)
        # Ray Train wants a folder for the run. It stays empty, since the loop keeps its own checkpoint.
        with tempfile.TemporaryDirectory(prefix="raypad-train-") as run_folder:
            trainer = self._trainer(config, run_folder)
            try:
                with polling(self._relay.training_progress, pass_on):
                    ray_private.fit_interruptibly(trainer)
            except ray.train.TrainingFailedError as error:
                cause = str(error).strip().splitlines()[-1]
                raise RunError(
                    f"Training failed {_MOST_FAILURES + 1} times. Run again to resume. The last fault: {cause}"
                ) from None

    def _trainer(self, config: LoopConfig, run_folder: str) -> TorchTrainer:
        # These go as handles, so that Ray Train's controller need not import timm.
        handles = {"config": ray.put(config), "batches": ray.put(self.batches)}
        return TorchTrainer(
            train_on_worker,
            train_loop_config={**handles, "relay": self._relay, "device": self._scaling.device},
            torch_config=rendezvous_for(self._scaling.device),
            scaling_config=ray.train.ScalingConfig(
                num_workers=self._scaling.workers,
                use_gpu=self._scaling.device == "cuda",
                resources_per_worker={"CPU": _CPUS_PER_WORKER},
            ),
            run_config=ray.train.RunConfig(
                name=config.checkpoint.folder.rpartition("/")[2],
                storage_path=run_folder,
                failure_config=ray.train.FailureConfig(max_failures=_MOST_FAILURES),
            ),
        )
