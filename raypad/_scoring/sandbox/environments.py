"""A model's own environment, built once per node and named by its content."""

import hashlib
import os
import platform
import re
import shutil
import socket
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from filelock import FileLock

from raypad._runtime import files
from raypad._scoring.sandbox.bubblewrap import Sandbox, own_python
from raypad._scoring.sandbox.processes import Child, Scratch
from raypad.errors import InputError

_BUILD_SECONDS = 3600
# What pip and conda need to reach a mirror. A value with credentials in it is left out.
_NETWORK_VARIABLES = re.compile(
    r"(https?|no)_proxy|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|CONDA_(SSL_VERIFY|CHANNEL_ALIAS)"
    r"|PIP_(CERT|INDEX_URL|EXTRA_INDEX_URL|TRUSTED_HOST|DEFAULT_TIMEOUT)",
    re.IGNORECASE,
)
_NAMES_FILES = re.compile(
    r"(^|\s)(-[rcef]|--(requirement|constraint|editable|find-links))|file:|(^|\s)\.|^[\s-]*[\w.-]+/|\.(whl|zip|tar\.gz)\b",
    re.MULTILINE,
)


class BuildError(Exception):
    """`log` is what the installer printed."""

    def __init__(self, message: str, log: str) -> None:
        super().__init__(message)
        self.log = log


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "raypad")
    return Path(os.environ.get("RAYPAD_CACHE") or default).resolve()


def build(folder: Path, file: str, folder_digest: str, hidden: Sequence[str] | None) -> Path:
    """The prefix of the environment that `file` describes. `hidden` is None where the build is not confined.

    Two teams with one file share an environment, so the build sees their other files only if it refers to them.
    """
    text = (folder / file).read_bytes()
    whole = bool(_NAMES_FILES.search(text.decode("latin-1")))
    by_pip = file.endswith(".txt")
    causes = hashlib.sha256(text).hexdigest(), whole and folder_digest, by_pip and sys.version, hidden is None
    prefix = cache_folder() / "environments" / files.fingerprint(platform.machine(), *causes)
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if not (ready := prefix.with_suffix(".ready")).exists() or not prefix.exists():
            shutil.rmtree(prefix, ignore_errors=True)
            prefix.mkdir()
            with closing(Scratch()) as scratch:
                source = scratch.path / "source" / file
                source.parent.mkdir(parents=True)
                if whole:
                    shutil.copytree(folder, scratch.path / "source", dirs_exist_ok=True)
                source.write_bytes(text)
                _install(source, prefix / "env", scratch.path, hidden)
            ready.touch()
    return prefix / "env"


def _install(source: Path, prefix: Path, scratch: Path, hidden: Sequence[str] | None) -> None:
    if source.suffix == ".txt":
        steps = '"$0" -m venv "$1" && "$1/bin/python" -m pip install --no-cache-dir --requirement "$2"'
        command, needed = ["/bin/sh", "-c", steps, sys.executable, str(prefix), str(source)], own_python()
    else:
        tool = _conda()
        command = [str(tool), "env", "create", "--quiet", "--yes", "--prefix", str(prefix), "--file", str(source)]
        needed = [tool if tool.name == "micromamba" else tool.parents[1]]
    environment = {
        name: value
        for name, value in os.environ.items()
        if _NETWORK_VARIABLES.fullmatch(name) and value == files.redacted(value) and "@" not in value
    }
    needed += [Path(value) for value in environment.values() if value.startswith("/")]
    # Each build has a package cache of its own, which it could otherwise poison for the next.
    environment |= dict.fromkeys(("HOME", "TMPDIR", "MAMBA_ROOT_PREFIX"), str(scratch))
    environment |= {"CONDA_PKGS_DIRS": f"{scratch}/pkgs", "PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}
    if hidden is not None:
        command = [*Sandbox(needed, hidden, writable=[scratch, prefix.parent], network=True).prefix(), *command]
    child = Child(command, environment, source.parent)
    try:
        child.allow(_BUILD_SECONDS)
        failure = child.wait(None)
    finally:
        log = child.stop()
    if failure:
        shutil.rmtree(prefix.parent, ignore_errors=True)
        raise BuildError(f"The environment of {source.name} could not be built ({failure.partition(': ')[2]}).", log)


def _conda() -> Path:
    for name in ("micromamba", "mamba", "conda"):
        if found := shutil.which(name):
            return Path(found).resolve()
    raise InputError(f"A conda file needs micromamba, mamba or conda on PATH, and {socket.gethostname()} has none.")
