"""What Ray Train runs on each of its workers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ray
import ray.train.torch
import torch

from raypad._models.training_record import Epoch
from raypad._runtime.nodes import Node
from raypad._runtime.options import Device
from raypad._training.loop import LoopConfig, Replica, run_epochs
from raypad._training.scaling import threads_on


def train_on_worker(arguments: Mapping[str, Any]) -> None:
    config: LoopConfig = ray.get(arguments["config"])
    config.checkpoint.require_reachable()
    replica = _this_replica(arguments["device"])
    torch.set_num_threads(replica.threads)
    run_epochs(config, replica, ray.get(arguments["batches"]), _RelayListener(arguments["relay"]))


def _this_replica(device: Device) -> Replica:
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
class _RelayListener:
    relay: Any

    def images_done(self, images: int) -> None:
        self.relay.set_images_trained.remote(images)

    def epochs_done(self, history: Sequence[Epoch]) -> None:
        # Waited for, because the worker may end straight after it.
        ray.get(self.relay.set_history.remote(history))
