"""Confinement by bubblewrap. Paths are the same inside as outside, and what is not named does not exist."""

import os
import re
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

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
        return [require_bubblewrap(), *(word for words in self._arguments() for word in words), "--"]

    def _arguments(self) -> Iterator[Sequence[str]]:
        # With its own process namespace, the whole tree ends when the first process does.
        yield "--unshare-all", *["--share-net"] * self.network, "--cap-drop", "ALL", "--hostname", "localhost"
        yield "--proc", "/proc", "--dev", "/dev"
        for path in filter(None, ("/tmp", "/dev/shm", self.scratch)):
            yield "--size", str(self.scratch_bytes), "--tmpfs", str(path)
        settings = [f"/etc/{name}" for name in (*_SETTINGS, *_NETWORK_SETTINGS * self.network)]
        shown = [*_SYSTEM, *settings, *map(str, self.readable), *["/sys"] * (self.gpu is not None)]
        yield from (("--ro-bind-try", path, path) for path in shown)
        for secret in map(os.path.realpath, self.hidden):
            for path in shown:
                if os.path.exists(secret) and Path(secret).is_relative_to(real := os.path.realpath(path)):
                    inside = str(Path(path, os.path.relpath(secret, real)))
                    yield (
                        ("--tmpfs", inside, "--remount-ro", inside)
                        if os.path.isdir(secret)
                        else ("--ro-bind", "/dev/null", inside)
                    )
        yield from (("--bind", str(path), str(path)) for path in self.writable)
        if self.gpu is not None:
            devices = ("ctl", "-uvm", "-uvm-tools", self.gpu)
            yield from (("--dev-bind-try", f"/dev/nvidia{name}", f"/dev/nvidia{name}") for name in devices)
        yield "--remount-ro", "/dev", "--remount-ro", "/"


def require_bubblewrap() -> str:
    program = shutil.which("bwrap")
    if problem := _trial(program) if program else "bwrap is not on PATH":
        raise InputError(
            f"Submissions run confined, which {socket.gethostname()} cannot do ({problem}). Install bubblewrap 0.8 or "
            "later (apt-get install bubblewrap) and allow user namespaces, or accept the risk with --no-sandbox."
        )
    return str(program)


@cache
def _trial(program: str) -> str:
    walls = ["--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--size", "4096", "--tmpfs", "/dev/shm"]
    done = subprocess.run([program, *walls, "true"], capture_output=True, text=True, check=False)
    return (done.stderr.strip() or f"exit code {done.returncode}") if done.returncode else ""


def own_python() -> list[Path]:
    """The folders that this interpreter, its libraries and raypad need."""
    libraries = [path for path in sys.path if path.endswith("-packages")]
    folders = [sys.prefix, sys.base_prefix, *libraries, str(Path(__file__).parents[2])]
    return [path for path in dict.fromkeys(map(Path, folders)) if path != Path("/")]


@cache
def own_gpu() -> tuple[int, str]:
    """The device number and UUID of the GPU that Ray gave this process."""
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    described = subprocess.run(["nvidia-smi", "-q", "-i", chosen], capture_output=True, text=True, check=False).stdout
    number, uuid = re.search(r"Minor Number\s*: (\d+)", described), re.search(r"GPU UUID\s*: (\S+)", described)
    if not number or not uuid:
        raise InputError(f"nvidia-smi on {socket.gethostname()} does not describe the GPU {chosen}. Use --device cpu.")
    return int(number[1]), uuid[1]
