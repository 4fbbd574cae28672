"""Confinement by bubblewrap. Paths are the same inside as outside, and what is not named does not exist."""

import os
import re
import shutil
import socket
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import raypad
from raypad._scoring.probe import MachineError
from raypad.errors import InputError

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/sys/devices/system/cpu", "/sys/devices/system/node")
_SETTINGS = ("alternatives", "fonts", "ld.so.cache", "hosts", "nsswitch.conf", "os-release")
_NETWORK_SETTINGS = ("resolv.conf", "ssl/certs", "ssl/openssl.cnf", "pki/tls/certs", "pki/ca-trust")


@dataclass(frozen=True)
class Sandbox:
    """`scratch` is a folder that starts empty and lives in memory. `hidden` stays so even inside what is shown."""

    readable: Sequence[Path]
    hidden: Sequence[str]
    scratch: Path | None = None
    scratch_bytes: int = 4 << 30
    writable: Sequence[Path] = ()
    network: bool = False
    gpu: int | None = None

    def prefix(self) -> list[str]:
        """What goes before a command."""
        # With its own process namespace, the whole tree ends when the first process does.
        words = [require_bubblewrap(), "--unshare-all", "--cap-drop", "ALL", "--hostname", "localhost"]
        if self.network:
            words.append("--share-net")
        words += ["--proc", "/proc", "--dev", "/dev"]
        for folder in filter(None, ("/tmp", "/dev/shm", self.scratch)):
            words += ["--size", str(self.scratch_bytes), "--tmpfs", str(folder)]

        shown = self._shown()
        for path in shown:
            words += ["--ro-bind-try", path, path]
        for secret in self.hidden:
            words += _covers(secret, shown)
        for path in map(str, self.writable):
            words += ["--bind", path, path]
        if self.gpu is not None:
            for device in ("/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools", f"/dev/nvidia{self.gpu}"):
                words += ["--dev-bind-try", device, device]
        return [*words, "--remount-ro", "/dev", "--remount-ro", "/", "--"]

    def _shown(self) -> list[str]:
        settings = _SETTINGS + _NETWORK_SETTINGS if self.network else _SETTINGS
        shown = [*_SYSTEM, *(f"/etc/{name}" for name in settings), *map(str, self.readable)]
        if self.gpu is not None:
            shown.append("/sys")
        return shown


def _covers(secret: str, shown: Sequence[str]) -> list[str]:
    """Mounts that put something empty over a path, wherever one of the `shown` folders leads to it."""
    real_secret = Path(os.path.realpath(secret))
    if not real_secret.exists():
        return []
    words = []
    for folder in shown:
        real_folder = os.path.realpath(folder)
        if not real_secret.is_relative_to(real_folder):
            continue
        inside = str(folder / real_secret.relative_to(real_folder))
        if real_secret.is_dir():
            words += ["--tmpfs", inside, "--remount-ro", inside]
        else:
            words += ["--ro-bind", "/dev/null", inside]
    return words


def require_bubblewrap() -> str:
    program = shutil.which("bwrap")
    problem = _trial(program) if program else "bwrap is not on PATH"
    if problem:
        raise InputError(
            f"Submissions run confined, which {socket.gethostname()} cannot do ({problem}). Install bubblewrap 0.8 or "
            "later (apt-get install bubblewrap) and allow user namespaces, or accept the risk with --no-sandbox."
        )
    return str(program)


@cache
def _trial(program: str) -> str | None:
    """What goes wrong in the simplest sandbox, if anything does."""
    settings = ["--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--size", "4096", "--tmpfs", "/dev/shm"]
    done = subprocess.run([program, *settings, "true"], capture_output=True, text=True, check=False)
    if done.returncode == 0:
        return None
    return done.stderr.strip() or f"exit code {done.returncode}"


def own_python() -> list[Path]:
    """The folders that this interpreter, its libraries and raypad need."""
    libraries = [path for path in sys.path if path.endswith("-packages")]
    folders = [sys.prefix, sys.base_prefix, *libraries, *raypad.__path__]
    return [path for path in dict.fromkeys(map(Path, folders)) if path != Path("/")]


class Gpu(NamedTuple):
    """`device_number` is the N of /dev/nvidiaN."""

    device_number: int
    uuid: str


@cache
def own_gpu() -> Gpu:
    """The GPU that the executor gave this process."""
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    printed = ""
    if shutil.which("nvidia-smi"):
        printed = subprocess.run(["nvidia-smi", "-q", "-i", chosen], capture_output=True, text=True, check=False).stdout
    number = re.search(r"Minor Number\s*: (\d+)", printed)
    uuid = re.search(r"GPU UUID\s*: (\S+)", printed)
    if not number or not uuid:
        raise MachineError.on_this_node(
            f"has no nvidia-smi that describes the GPU {chosen}", "Check its driver, or give --device cpu."
        )
    return Gpu(int(number[1]), uuid[1])
