"""What runs on Ray's workers: the task that crops a unit, and the function that Ray Train calls."""

import pickle
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import ray
import torch

from raypad._models.training_record import Epoch
from raypad._runtime.nodes import Node
from raypad._runtime.options import Device
from raypad._training.cropping import CropBatch, Cropper, batch_of, read_examples
from raypad._training.loop import LoopConfig, Replica, run_epochs
from raypad._training.scaling import threads_on
from raypad._training.tasks import TrainingTask

BLOCK_ROWS = 64
_SHUFFLED_BATCHES = 8


def crop_units(rows: Mapping[str, Any], task: TrainingTask, relay: Any) -> Iterator[dict[str, np.ndarray]]:
    """Each row's `work` is a unit and its examples, pickled. Gives blocks of crops."""
    cropper = Cropper(task)
    for work in rows["work"]:
        unit, examples = pickle.loads(work)
        cropped = (cropper.crop(example, sample) for example, sample in read_examples(unit, examples))
        while True:
            block = list(islice(cropped, BLOCK_ROWS))
            if not block:
                break
            ray.get(relay.add_crops.remote([example.report for example in block]))
            if batch := batch_of(block):
                yield batch._asdict()


def train_on_worker(arguments: Mapping[str, Any]) -> None:
    config: LoopConfig = ray.get(arguments["config"])
    config.checkpoint.require_reachable()
    replica = _this_replica(arguments["device"])
    torch.set_num_threads(replica.threads)
    run_epochs(config, replica, _ShardBatches(config), _RelayListener(arguments["relay"]))


def _this_replica(device: Device) -> Replica:
    import ray.train.torch  # The tasks that crop do without it.

    context = ray.train.get_context()
    return Replica(
        # Ray does not hide a node's GPUs from workers that asked for none.
        device=ray.train.torch.get_device() if device == "cuda" else torch.device("cpu"),
        threads=threads_on(_this_node(), device, workers_here=context.get_local_world_size()),
        rank=context.get_world_rank(),
        world_size=context.get_world_size(),
    )


def _this_node() -> Node:
    node_id = ray.get_runtime_context().get_node_id()
    resources = next(node["Resources"] for node in ray.nodes() if node["NodeID"] == node_id)
    return Node(cpus=resources.get("CPU", 0), gpus=resources.get("GPU", 0))


@dataclass(frozen=True)
class _ShardBatches:
    """Ray Train splits the training images equally among the workers, and gives each all the validation images."""

    config: LoopConfig

    def training(self, epoch: int) -> Iterator[CropBatch]:
        batches = _shard("training").iter_batches(
            batch_size=self.config.batch_size,
            drop_last=True,
            prefetch_batches=2,
            local_shuffle_buffer_size=_SHUFFLED_BATCHES * self.config.batch_size,
            local_shuffle_seed=self.config.seed + epoch,
        )
        for columns in batches:
            yield CropBatch(**columns)

    def validation(self) -> Iterator[CropBatch]:
        for columns in _shard("validation").iter_batches(batch_size=self.config.batch_size):
            yield CropBatch(**columns)


def _shard(name: str) -> Any:
    import ray.train

    return ray.train.get_dataset_shard(name)


@dataclass(frozen=True)
class _RelayListener:
    relay: Any

    def images_done(self, images: int) -> None:
        self.relay.set_images_trained.remote(images)

    def epochs_done(self, history: Sequence[Epoch]) -> None:
        # Waited for, because the worker may end straight after it.
        ray.get(self.relay.set_history.remote(history))
