"""How workers find each other. torch's own way listens on every interface, which a private cluster must not."""

import os
import tempfile
from datetime import timedelta
from typing import Any

import ray
from ray.train.torch import TorchConfig
from torch import distributed

from raypad._runtime import ray_private
from raypad._runtime.options import Device

_LOOPBACK = {"127.0.0.1", "::1", "localhost"}


def rendezvous_for(device: Device) -> TorchConfig:
    """The backend is named here. Left to itself, torch would take NCCL alone on any machine that has a GPU."""
    return _Rendezvous(backend="nccl" if device == "cuda" else "gloo")


class _Rendezvous(TorchConfig):
    @property
    def backend_cls(self) -> type:
        return _LoopbackBackend


class _LoopbackBackend(ray_private.torch_backend_class()):  # type: ignore[misc]
    """Workers that all run on loopback meet through a file. Any others meet in Ray's usual way."""

    def on_start(self, worker_group: Any, backend_config: TorchConfig) -> None:
        addresses = worker_group.execute(ray.util.get_node_ip_address)
        if not set(addresses) <= _LOOPBACK:
            super().on_start(worker_group, backend_config)
            return
        _, file = worker_group.execute_single(0, tempfile.mkstemp)
        worker_group.execute(_meet, file=file, config=backend_config)


def _meet(file: str, config: TorchConfig) -> None:
    ray_private.set_torch_distributed_variables()
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    distributed.init_process_group(
        backend=config.backend,
        init_method=f"file://{file}",
        timeout=timedelta(seconds=config.timeout_s),
        world_size=int(os.environ["WORLD_SIZE"]),
        rank=int(os.environ["RANK"]),
    )
