"""The machines that work can run on, and what each has to offer."""

import ctypes
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from raypad._runtime.console import counted

# What one actor or task asks Ray for, such as {"CPU": 4, "GPU": 0.25}.
Bundle = Mapping[str, float]


@dataclass(frozen=True)
class Node:
    """`id` is Ray's. A machine that is in no cluster has none. `memory` is in bytes, and 0 if it is not known."""

    cpus: float
    gpus: float
    id: str = ""
    host: str = ""
    memory: float = 0

    def room_for(self, bundle: Bundle) -> int:
        """How many such bundles fit on this node when it is idle."""
        limits = []
        if cpus := bundle.get("CPU"):
            limits.append(_times(cpus, within=self.cpus))
        if gpus := bundle.get("GPU"):
            # A share cannot span two GPUs.
            limits.append(int(self.gpus) * _times(gpus, within=1) if gpus < 1 else _times(gpus, within=self.gpus))
        return min(limits)


def _times(amount: float, *, within: float) -> int:
    """In binary floating point, 1 // 0.1 is 9."""
    return math.floor(within / amount + 1e-9)


def room_for(bundle: Bundle, nodes: Iterable[Node]) -> int:
    return sum(node.room_for(bundle) for node in nodes)


def describe_bundle(bundle: Bundle) -> str:
    return " and ".join(f"{amount:g} {resource}" for resource, amount in bundle.items() if amount)


def describe_nodes(nodes: list[Node]) -> str:
    cpus = sum(node.cpus for node in nodes)
    gpus = sum(node.gpus for node in nodes)
    return f"{cpus:g} CPU and {gpus:g} GPU on {counted(len(nodes), 'node')}"


def this_machine() -> Node:
    """What a private cluster would have, found without importing Ray."""
    return Node(cpus=_usable_cpus(), gpus=len(visible_gpus()), memory=_usable_memory())


def _usable_memory() -> int:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError, ValueError):  # Outside a container there is no such file, or its limit is "max".
        memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return memory


def _usable_cpus() -> int:
    cpus = len(os.sched_getaffinity(0))
    with suppress(OSError, ValueError):  # Outside a container there is no such file, or its quota is "max".
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cpus = min(cpus, max(1, int(quota) // int(period)))
    return cpus


def visible_gpus() -> list[str]:
    """The GPUs that this process may use, as CUDA_VISIBLE_DEVICES names them."""
    installed = _installed_gpus()
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is None:
        return [str(index) for index in range(installed)]
    return [name for name in chosen.split(",") if name not in ("", "-1", "NoDevFiles")][:installed]


def _installed_gpus() -> int:
    count = ctypes.c_uint(0)
    with _nvml() as nvml:
        if nvml:
            nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
    return count.value


def nvidia_driver_version() -> str | None:
    version = ctypes.create_string_buffer(80)
    with _nvml() as nvml:
        if nvml:
            nvml.nvmlSystemGetDriverVersion(version, len(version))
    return version.value.decode() or None


@contextmanager
def _nvml() -> Iterator[ctypes.CDLL | None]:
    """The NVIDIA driver's management library, by which Ray counts GPUs too. None where no driver answers."""
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        nvml = None
    if nvml is None or nvml.nvmlInit_v2() != 0:
        yield None
        return
    try:
        yield nvml
    finally:
        nvml.nvmlShutdown()
