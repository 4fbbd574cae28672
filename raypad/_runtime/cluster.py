"""Where a command's work runs: on this machine, on a private Ray cluster, or on one that it joins."""

import os
import socket
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Literal, Self

from raypad._runtime import ray_private
from raypad._runtime.console import counted, say
from raypad._runtime.nodes import Bundle, Node, describe_bundle, describe_nodes, room_for, this_machine
from raypad._runtime.options import NODE_TIMEOUT_SECONDS, ClusterOptions, Device, ExecutorChoice
from raypad._runtime.ray_start import joined_cluster, private_cluster, private_cluster_is_up
from raypad._runtime.workers import InProcess, OnRay, Workers
from raypad.errors import InputError

Executor = Literal["local", "ray"]

# Below these sizes one process finishes a reduce before Ray would have started.
_RAY_FROM_ROWS = 20_000_000
_RAY_FROM_FILES = 20_000
_REMINDER_SECONDS = 60


class Cluster:
    """The Ray cluster of one command. Nothing is imported, joined or started until it is needed."""

    def __init__(self, address: str | None, node_timeout: float = NODE_TIMEOUT_SECONDS) -> None:
        self._address = address or os.environ.get("RAY_ADDRESS")
        self._node_timeout = node_timeout
        self._cleanup = ExitStack()
        # Under `uv run`, each worker would build an environment of its own.
        os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")

    @classmethod
    def from_options(cls, options: ClusterOptions) -> Self:
        return cls(options.address, options.node_timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def choose_executor(self, choice: ExecutorChoice, *, is_large: bool, device: Device) -> Executor:
        """`auto` says what it chose, and why."""
        if choice != "auto":
            return choice
        if self._address or not self.is_fixed:
            reason = "there is a cluster to use"
        elif device == "cuda":
            reason = "the job uses GPUs"
        elif is_large:
            reason = "the job is large"
        else:
            say("Executor: local, since the job is small and there is no Ray cluster to join")
            return "local"
        say(f"Executor: ray, since {reason}")
        return "ray"

    def workers(self, engine: ExecutorChoice, rows: int, files: int) -> Workers:
        """For a reduce over this many rows and files."""
        is_small = rows < _RAY_FROM_ROWS and files < _RAY_FROM_FILES
        if engine == "local" or (engine == "auto" and is_small):
            return InProcess()
        self.wait_for([{"CPU": 1}], "task")
        return OnRay()

    def readers(self, executor: ExecutorChoice) -> Workers:
        """For tasks that read images and run no model. One machine's threads do that as fast as its Ray would."""
        if executor == "local" or self.is_fixed:
            return InProcess()
        self.wait_for([{"CPU": 1}], "task")
        return OnRay()

    @property
    def is_fixed(self) -> bool:
        """Whether this machine is all that there is. How far a joined cluster can grow, Ray does not tell."""
        return private_cluster_is_up.is_set() or not (_is_connected() or self._address_to_join)

    @cached_property
    def _address_to_join(self) -> str | None:
        """The one that was named, else that of a live `ray start` on this machine."""
        if self._address:
            return None if self._address == "local" else self._address
        started = ray_private.address_of_ray_start()
        return started if started and _answers(started) else None

    def connect(self) -> None:
        if _is_connected():
            return
        if self._address_to_join:
            self._cleanup.enter_context(joined_cluster(self._address_to_join))
        else:
            self._cleanup.enter_context(private_cluster())

    def nodes(self) -> list[Node]:
        """Those that are up now. This starts no private cluster."""
        if self.is_fixed and not private_cluster_is_up.is_set():
            return [this_machine()]
        import ray

        self.connect()
        return [
            Node(
                cpus=node["Resources"].get("CPU", 0),
                gpus=node["Resources"].get("GPU", 0),
                id=node["NodeID"],
                host=node["NodeManagerHostname"],
                memory=node["Resources"].get("memory", 0),
            )
            for node in ray.nodes()
            if node["Alive"]
        ]

    def wait_for(self, bundles: Sequence[Bundle], what: str, *, spare: int = 0) -> None:
        """Connect, and return once the nodes are large enough for `bundles`, which are all alike and each for a `what`.

        Where nodes have to be added, room for `spare` more bundles is asked for too, but not waited for.
        Other jobs may be using those nodes. Ray then queues the work, for as long as that takes.
        """
        self.connect()
        if self._holds(bundles):
            return
        wanted = f"{counted(len(bundles), what)} with {describe_bundle(bundles[0])}"
        if len(bundles) > 1:
            wanted += " each"
        if self.is_fixed:
            raise InputError(f"{wanted} cannot fit: there are {describe_nodes(self.nodes())}. Ask for less.")

        from ray.util.placement_group import placement_group, remove_placement_group

        # An autoscaler adds nodes for a group that is pending. Unlike `request_resources`, which holds for the whole
        # cluster until someone replaces it, the group ends with this job.
        requests = [placement_group([dict(bundle) for bundle in bundles])]
        requests += [placement_group([dict(bundles[0])]) for _ in range(spare)]
        try:
            self._wait_until_it_holds(bundles, wanted)
        finally:
            for request in requests:
                remove_placement_group(request)

    def _holds(self, bundles: Sequence[Bundle]) -> bool:
        return room_for(bundles[0], self.nodes()) >= len(bundles)

    def _wait_until_it_holds(self, bundles: Sequence[Bundle], wanted: str) -> None:
        deadline = time.monotonic() + self._node_timeout
        next_reminder = 0.0
        while not self._holds(bundles):
            now = time.monotonic()
            present = describe_nodes(self.nodes())
            if now > deadline:
                remedy = "give --device cpu" if bundles[0].get("GPU") else "ask for less"
                raise InputError(
                    f"After {self._node_timeout:g} s the cluster still has no room for {wanted}: it has {present}. "
                    f"Check that it can add such a node, raise --node-timeout, or {remedy}."
                )
            if now >= next_reminder:
                say(f"Waiting up to {deadline - now:.0f} s for room for {wanted}. The cluster has {present}.")
                next_reminder = now + _REMINDER_SECONDS
            time.sleep(0.5)


def _is_connected() -> bool:
    """The caller may have run `ray.init` itself. If Ray is not even imported, it has not."""
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())


def _answers(address: str) -> bool:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=2).close()
    except OSError:
        return False
    return True
