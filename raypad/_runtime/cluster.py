"""Joining a running Ray cluster, or starting a private one."""

import logging
import os
import secrets
import socket
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal, Self
from unittest import mock

from raypad._runtime.console import say
from raypad._runtime.files import redacted
from raypad._runtime.workers import InProcess, OnRay, Workers
from raypad.errors import InputError

# Below these sizes one process finishes before Ray would have started.
_RAY_FROM_ROWS = 20_000_000
_RAY_FROM_FILES = 20_000


def _init(address: str, **options: Any) -> None:
    import ray

    # Ray's core prints an error about restartable actors for every Ray Data pool, though nothing is wrong.
    # Raising its log level silences that, but is itself announced on stderr.
    level, stderr = os.environ.get("RAY_BACKEND_LOG_LEVEL", "fatal"), os.dup(2)
    try:
        with mock.patch.dict(os.environ, RAY_BACKEND_LOG_LEVEL=level), open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


class Cluster:
    """The Ray cluster of one command. Nothing is imported, joined or started until it is needed."""

    def __init__(self, address: str | None) -> None:
        self._address = address or os.environ.get("RAY_ADDRESS")
        self._cleanup = ExitStack()
        # Under `uv run`, each worker would build an environment of its own.
        os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def workers(self, engine: Literal["auto", "local", "ray"], rows: int, files: int) -> Workers:
        if engine == "local" or (engine == "auto" and rows < _RAY_FROM_ROWS and files < _RAY_FROM_FILES):
            return InProcess()
        self.connect()
        return OnRay()

    def connect(self) -> None:
        import ray

        if ray.is_initialized():
            return
        if address := self._running():
            self._join(address)
        else:
            self._start_private()
        self._cleanup.callback(ray.shutdown)

    def _running(self) -> str | None:
        """The address of the cluster to join: the one named, else that of a live `ray start` on this machine."""
        from ray._private.utils import read_ray_address

        if self._address:
            return None if self._address == "local" else self._address
        if started := read_ray_address(None):
            host, _, port = started.rpartition(":")
            try:
                socket.create_connection((host.strip("[]"), int(port)), timeout=2).close()
            except OSError:  # The address file outlives a cluster that was killed.
                return None
        return started

    def _join(self, address: str) -> None:
        say(f"Joining the Ray cluster at {redacted(address)}")
        try:
            _init(address)
        except (ConnectionError, ValueError) as error:
            raise InputError(f"Cannot join Ray at {redacted(address)}: {error}. Check --address.") from None

    def _start_private(self) -> None:
        from ray._private import ray_constants

        say("Starting a private Ray cluster")
        # A head asks the cloud's metadata addresses about its host unless its home holds this file.
        home = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="raypad-"))
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        real_home = str(Path.home())
        private = {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Binds to loopback, on Linux too.
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32),
        }
        self._cleanup.enter_context(mock.patch.dict(os.environ, private))
        # Ray read the variable when it was imported.
        self._cleanup.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        with mock.patch.dict(os.environ, HOME=home):
            _init("local", include_dashboard=False, runtime_env={"env_vars": {"HOME": real_home}})

    def capacity(self, resource: Literal["CPU", "GPU"]) -> tuple[int, int]:
        """How much of a resource there is now, and the most that the autoscaler could provide."""
        import ray
        from ray._private.accelerators import NvidiaGPUAcceleratorManager as Gpus
        from ray._private.state import state

        if resource == "GPU" and not ray.is_initialized() and not self._running():
            visible = Gpus.get_current_process_visible_accelerator_ids()
            installed = Gpus.get_current_node_num_accelerators()
            here = installed if visible is None else min(installed, len(visible))
            return here, here
        self.connect()
        now = int(ray.cluster_resources().get(resource, 0))
        return now, max(now, (state.get_max_resources_from_cluster_config() or {}).get(resource, 0))
