"""Where training runs, on how many workers, and how many cores each of them uses."""

from dataclasses import dataclass
from typing import Literal

from raypad._runtime.cluster import Cluster, Executor
from raypad._runtime.nodes import Bundle, Node, room_for
from raypad._runtime.options import Device, ExecutorChoice
from raypad._scoring.options import ScoringOptions
from raypad._scoring.profiles import settle_device
from raypad.errors import InputError

# From here on, cropping in several processes repays Ray's start.
_LARGE_FROM_IMAGES = 5000
_MOST_THREADS = 16


@dataclass(frozen=True)
class Scaling:
    executor: Executor
    device: Device
    workers: int


def training_device(cluster: Cluster, choice: ExecutorChoice, asked_for: Literal["auto", "cpu", "cuda"]) -> Device:
    """It is chosen as for scoring."""
    return settle_device(ScoringOptions(device=asked_for, executor=choice), cluster)


def settle_scaling(
    cluster: Cluster, choice: ExecutorChoice, *, device: Device, workers: int | None, images: int
) -> Scaling:
    """On Ray, this returns once the cluster has nodes for the workers. With no number given, each GPU gets one."""
    several_workers = workers is not None and workers > 1
    if choice == "local" and several_workers:
        raise InputError(f"--executor local trains with one worker, not {workers}. Leave out --workers or --executor.")
    is_large = several_workers or images >= _LARGE_FROM_IMAGES
    if cluster.choose_executor(choice, is_large=is_large, device=device) == "local":
        return Scaling("local", device, workers=1)

    bundle = least_bundle(device)
    cluster.wait_for([bundle] * (workers or 1), "worker")
    if workers is None:
        # Counted after the wait, because the node that came for one GPU may have brought several.
        workers = room_for(bundle, cluster.nodes()) if device == "cuda" else 1
    return Scaling("ray", device, workers)


def least_bundle(device: Device) -> Bundle:
    """What a worker needs. The images are cropped first, by tasks that need a whole CPU."""
    return {"CPU": 1, "GPU": 1} if device == "cuda" else {"CPU": 1}


def threads_on(node: Node, device: Device, *, workers_here: int) -> int:
    """A worker's share of its node's cores. Each asks this once it runs, as its node may not have been up before."""
    shares = max(node.gpus, 1) if device == "cuda" else workers_here
    return max(1, min(_MOST_THREADS, int(node.cpus / shares)))
