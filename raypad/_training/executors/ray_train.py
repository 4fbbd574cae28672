"""Training on Ray, as the driver sees it: Ray Data makes the crops, and Ray Train runs the workers."""

import logging
import os
import pickle
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import ray
import ray.data
import ray.train
from ray.train.torch import TorchTrainer

from raypad._models.training_record import Epoch
from raypad._runtime import ray_private
from raypad._runtime.ray_jobs import beside_driver, polling, quiet_data
from raypad._runtime.workers import own_errors
from raypad._store.plan import Unit
from raypad._training.crop_tally import CropTally
from raypad._training.executors.protocol import OnEpochs, OnImages
from raypad._training.executors.ray_workers import BLOCK_ROWS, crop_units, train_on_worker
from raypad._training.executors.relay import TrainingRelay
from raypad._training.executors.rendezvous import rendezvous_for
from raypad._training.loop import LoopConfig
from raypad._training.scaling import Scaling
from raypad._training.selection import Selection, TrainingExample
from raypad._training.tasks import TrainingTask
from raypad.errors import RunError

_MOST_FAILURES = 3
# Workers that held whole CPUs would starve Ray Data on a small machine, and hang.
_CPUS_PER_WORKER = 0.5


class RayTraining:
    def __init__(self, scaling: Scaling) -> None:
        self._scaling = scaling

    @contextmanager
    def crop(self, selection: Selection, task: TrainingTask, on_images: OnImages) -> Iterator["RayTrainingSet"]:
        with quiet_data() as context, own_errors(), beside_driver(TrainingRelay) as relay:
            context.execution_options.preserve_order = True  # Without it, a seed settles nothing.
            with polling(relay.images_cropped, on_images):
                training = _crops(selection.units, selection.train, task, relay)
                validation = _crops(selection.units, selection.validation, task, relay)
            training_set = RayTrainingSet(training, validation, relay, self._scaling)
            del training  # The set lets go of these crops once it has shuffled them.
            yield training_set


def _crops(
    units: Sequence[Unit], examples: Mapping[int, Sequence[TrainingExample]], task: TrainingTask, relay: Any
) -> Any:
    """A dataset in the object store, whose columns are the fields of `CropBatch`. Each unit is one Ray task."""
    rows = [{"work": pickle.dumps((units[index], unit_examples))} for index, unit_examples in examples.items()]
    work: Any = ray.data.from_items(rows, override_num_blocks=len(rows))
    return work.map_batches(crop_units, batch_size=1, fn_args=(task, relay)).materialize()


class RayTrainingSet:
    def __init__(self, training: Any, validation: Any, relay: Any, scaling: Scaling) -> None:
        self.tally: CropTally = ray.get(relay.tally.remote())
        self.training_images: int = training.count()
        self.validation_images: int = validation.count()
        self._training = training
        self._validation = validation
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
        execution_options = ray.data.DataContext.get_current().execution_options
        return TorchTrainer(
            train_on_worker,
            # The config goes as a handle, so that Ray Train's controller need not import timm.
            train_loop_config={"config": ray.put(config), "relay": self._relay, "device": self._scaling.device},
            torch_config=rendezvous_for(self._scaling.device),
            datasets={"training": self._shuffled(config.seed), "validation": self._validation},
            dataset_config=ray.train.DataConfig(datasets_to_split=["training"], execution_options=execution_options),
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

    def _shuffled(self, seed: int) -> Any:
        """One shuffle of every row mixes the shards. Each epoch then shuffles the blocks, which takes no CPU."""
        workers = self._scaling.workers
        images_used = self.training_images // workers * workers
        blocks = max(workers, images_used // BLOCK_ROWS)
        self._training = self._training.repartition(blocks).random_shuffle(seed=seed).materialize()
        return self._training.randomize_block_order(seed=ray.data.RandomSeedConfig(seed))
