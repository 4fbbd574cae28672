"""How many workers a pool has, and what each of them claims."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from raypad._runtime.console import counted
from raypad._runtime.nodes import Bundle, Node, describe_bundle, describe_nodes, room_for
from raypad._scoring.options import ScoringOptions
from raypad._store.fingerprints import ResolvedModel
from raypad.errors import InputError

_GPUS_PER_WORKER = 0.25
_MOST_CPUS_PER_GPU_WORKER = 4
# The weights that a quarter of a 16 GB GPU holds beside its batches. The driver cannot ask a cluster's GPUs their size.
WEIGHTS_PER_GPU_SHARE = 2 << 30

# A worker holds Python, torch and some photos and, while a model loads, its weights twice.
_WORKER_BYTES = 1 << 30
_COPIES_OF_WEIGHTS = 2
# Under this size, it is not the weights that decide how many workers a node holds.
_LARGE_WEIGHTS = 128 << 20

# About half a minute of one worker's time with a baseline model.
_IMAGES_WORTH_A_WORKER = {"cpu": 200, "cuda": 20_000}
_MOST_WORKERS_ASKED_FOR = 256


@dataclass(frozen=True)
class PoolSize:
    """A pool starts with `initial` workers, and grows to `most` as the cluster does."""

    initial: int
    most: int
    cpus: float
    gpus: float

    @property
    def threads(self) -> int:
        return max(1, int(self.cpus))


def least_bundle(options: ScoringOptions, model: ResolvedModel, weights: int = 0) -> Bundle:
    """What a node must have for one worker, whose models' files have `weights` bytes."""
    if model.profile.device == "cpu":
        return {"CPU": options.cpus_per_actor or 1}
    # A program of its own may take all of a GPU's memory.
    gpus = options.gpus_per_actor or (1 if model.model.is_isolated else _share_of_gpu(weights))
    return {"CPU": options.cpus_per_actor, "GPU": gpus} if options.cpus_per_actor else {"GPU": gpus}


def _share_of_gpu(weights: int) -> float:
    """A quarter, a half or all of it."""
    quarters = math.ceil(weights / WEIGHTS_PER_GPU_SHARE)
    return 1 if quarters > 2 else _GPUS_PER_WORKER * max(1, quarters)


def worker_memory(weights: int) -> int:
    """In bytes of main memory."""
    return _WORKER_BYTES + _COPIES_OF_WEIGHTS * weights


def within_memory(least: Bundle, nodes: Sequence[Node], weights: int) -> Bundle:
    """With enough of a node's cores that no more workers fit there than its memory holds. One always fits.

    Claiming cores puts them to use, and holds for the like nodes that a cluster adds later.
    """
    if weights < _LARGE_WEIGHTS:
        return least
    able = [node for node in nodes if node.cpus and node.room_for(least)]
    claims = []
    for node in able:
        most = max(1, int(node.memory // worker_memory(weights)))
        if node.memory and most < node.room_for(least):
            claims.append(_fewest_cpus(node, most))
    if not claims:
        return least
    return {**least, "CPU": min(max(claims), max(int(node.cpus) for node in able))}


def _fewest_cpus(node: Node, workers: int) -> int:
    """That leave room for no more than this many workers."""
    return int(node.cpus) // (workers + 1) + 1


def workers_worth_starting(images: int, model: ResolvedModel) -> int:
    """How many to ask an empty cluster for. Ray Data asks for more while work is left and these are busy."""
    return min(_MOST_WORKERS_ASKED_FOR, math.ceil(images / _IMAGES_WORTH_A_WORKER[model.profile.device]))


def pool_size(least: Bundle, nodes: Sequence[Node], *, tasks: int, requested: int | None, can_grow: bool) -> PoolSize:
    """From the nodes that are up. Where more can come, one of these already has room for the `least` bundle."""
    gpus = least.get("GPU", 0)
    cpus = least.get("CPU") or _share_of_cores(gpus, nodes)
    bundle = {"CPU": cpus, "GPU": gpus}
    room = room_for(bundle, nodes)
    if not can_grow and room < (requested or 1):
        raise InputError(
            f"{counted(requested or 1, 'actor')} with {describe_bundle(bundle)} each cannot fit: there are "
            f"{describe_nodes(list(nodes))}. Ask for less, or join a larger cluster."
        )
    most = min(tasks, requested or (tasks if can_grow else room))
    return PoolSize(initial=max(1, min(room, most)), most=most, cpus=cpus, gpus=gpus)


def _share_of_cores(gpus: float, nodes: Sequence[Node]) -> float:
    """As large a share of a node's cores as the worker has of its GPUs."""
    cpus_per_gpu = min((node.cpus / node.gpus for node in nodes if node.gpus), default=0)
    cpus = min(_MOST_CPUS_PER_GPU_WORKER, cpus_per_gpu * gpus)
    return int(cpus) if cpus >= 1 else cpus  # Ray takes fractions under one only.
