"""How workers find each other. torch's own way listens on every interface, which a private cluster must not."""

import os
import tempfile
from datetime import timedelta
from typing import Any

import ray
from ray.train.torch import TorchConfig, config
from torch import distributed


class Rendezvous(TorchConfig):
    @property
    def backend_cls(self) -> type:
        return _Backend


class _Backend(config._TorchBackend):
    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        addresses = worker_group.execute(ray.util.get_node_ip_address)
        if not set(addresses) <= {"127.0.0.1", "::1", "localhost"}:
            super().on_start(worker_group, backend_config)
            return
        _, file = worker_group.execute_single(0, tempfile.mkstemp)
        worker_group.execute(config._set_torch_distributed_env_vars)
        worker_group.execute(_meet, file=file, settings=backend_config)


def _meet(file: str, settings: TorchConfig) -> None:
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    distributed.init_process_group(
        settings.backend,
        f"file://{file}",
        timedelta(seconds=settings.timeout_s),
        world_size=int(os.environ["WORLD_SIZE"]),
        rank=int(os.environ["RANK"]),
    )
