"""A model's own Python environment, built from its conda or requirements file once on each node."""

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
from raypad._runtime.cache import cache_folder
from raypad._scoring.probe import MachineError
from raypad._scoring.sandbox.bubblewrap import Sandbox, own_python
from raypad._scoring.sandbox.processes import Child, Scratch
from raypad.errors import InputError

_BUILD_SECONDS = 3600
_MOST_FILE_BYTES = 10**6
_PROBE_REQUIREMENTS = "packaging"
_PROBE_CONDA_FILE = "channels: [conda-forge]\ndependencies: [tzdata]"
# What pip and conda need to reach a mirror. A value with credentials in it is left out.
_NETWORK_VARIABLES = re.compile(
    r"(https?|no)_proxy|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|CONDA_(SSL_VERIFY|CHANNEL_ALIAS)"
    r"|PIP_(CERT|INDEX_URL|EXTRA_INDEX_URL|TRUSTED_HOST|DEFAULT_TIMEOUT)",
    re.IGNORECASE,
)
# Signs that an environment file refers to other files of the model. A false alarm only costs a separate build.
_REFERS_TO_FILES = re.compile(
    r"""
      (^|\s)(-[rcef]|--(requirement|constraint|editable|find-links))  # an option of pip's that takes a path
    | file:                                                          # a file's URL
    | (^|\s)\.                                                       # a path that starts with a dot
    | ^[ \t-]*+[\w.-]++/                                             # an entry that starts with a folder
    | \.(whl|zip|tar\.gz)\b                                          # a package's archive
    """,
    re.MULTILINE | re.VERBOSE,
)


class BuildError(Exception):
    """An environment could not be built. `log` is what the installer printed."""

    def __init__(self, message: str, log: str) -> None:
        super().__init__(message)
        self.log = log


def build(folder: Path, file: str, folder_digest: str, hidden: Sequence[str] | None) -> Path:
    """Build the environment that `file` in the model's `folder` describes, unless it is cached. Returns its prefix.

    `hidden` lists what the installer must not see, and is None where the build is not confined. Two teams with the
    same file share an environment, so the build sees their other files only if that file refers to them.
    """
    if (folder / file).stat().st_size > _MOST_FILE_BYTES:
        raise BuildError(f"The environment of {file} could not be built (the file is over 1 MB).", log="")
    specification = (folder / file).read_bytes()
    needs_whole_folder = bool(_REFERS_TO_FILES.search(specification.decode("latin-1")))
    cache_key = files.fingerprint(
        platform.machine(),
        hashlib.sha256(specification).hexdigest(),
        folder_digest if needs_whole_folder else False,
        sys.version if file.endswith(".txt") else False,  # pip's environments are made from raypad's own Python.
        hidden is None,
    )
    cache_entry = cache_folder() / "environments" / cache_key
    prefix = cache_entry / "env"
    ready_marker = cache_entry.with_suffix(".ready")

    cache_entry.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{cache_entry}.lock"):
        if ready_marker.exists() and cache_entry.exists():
            return prefix
        shutil.rmtree(cache_entry, ignore_errors=True)
        cache_entry.mkdir()
        with closing(Scratch()) as scratch:
            folder_copy = scratch.path / "source"
            file_copy = folder_copy / file
            file_copy.parent.mkdir(parents=True)
            if needs_whole_folder:
                shutil.copytree(folder, folder_copy, dirs_exist_ok=True)
            file_copy.write_bytes(specification)
            try:
                _install(file_copy, prefix, scratch.path, hidden)
            except BuildError:
                _prove_installer(file_copy.suffix, prefix, hidden)
                raise
        ready_marker.touch()
    return prefix


def _prove_installer(suffix: str, prefix: Path, hidden: Sequence[str] | None) -> None:
    """Raise MachineError unless a small environment of raypad's own builds in the same place."""
    prefix.parent.mkdir(exist_ok=True)
    with closing(Scratch()) as scratch:
        file = scratch.path / f"probe{suffix}"
        file.write_text(_PROBE_REQUIREMENTS if suffix == ".txt" else _PROBE_CONDA_FILE)
        try:
            _install(file, prefix, scratch.path, hidden)
        except BuildError as error:
            last_line = files.redacted(error.log.strip().rpartition("\n")[2])
            raise MachineError.on_this_node(
                f"cannot build even a small environment of raypad's own ({last_line})",
                f"Check that it reaches its package index, and that {cache_folder()} and TMPDIR have room.",
            ) from None
    shutil.rmtree(prefix.parent, ignore_errors=True)


def _install(file: Path, prefix: Path, scratch: Path, hidden: Sequence[str] | None) -> None:
    command, installer_paths = _installer(file, prefix)
    network_variables = _network_variables()
    if hidden is not None:
        certificates = [Path(value) for value in network_variables.values() if value.startswith("/")]
        sandbox = Sandbox([*installer_paths, *certificates], hidden, writable=[scratch, prefix.parent], network=True)
        command = [*sandbox.prefix(), *command]
    variables = network_variables | {
        # Each build has a package cache of its own, which it could otherwise poison for the next.
        "HOME": str(scratch),
        "TMPDIR": str(scratch),
        "MAMBA_ROOT_PREFIX": str(scratch),
        "CONDA_PKGS_DIRS": f"{scratch}/pkgs",
        "PATH": "/usr/local/bin:/usr/bin:/bin",
        "LANG": "C.UTF-8",
    }

    child = Child(command, variables, file.parent)
    try:
        child.allow(_BUILD_SECONDS)
        failure = child.wait(None)
    finally:
        log = child.stop()
    if failure:
        shutil.rmtree(prefix.parent, ignore_errors=True)
        _, _, detail = failure.partition(": ")
        raise BuildError(f"The environment of {file.name} could not be built ({detail}).", log)


def _installer(file: Path, prefix: Path) -> tuple[list[str], list[Path]]:
    """The command that installs `file` at `prefix`, and the paths that it needs to read."""
    if file.suffix == ".txt":
        script = '"$0" -m venv "$1" && "$1/bin/python" -m pip install --no-cache-dir --requirement "$2"'
        return ["/bin/sh", "-c", script, sys.executable, str(prefix), str(file)], own_python()
    conda = _find_conda()
    command = [str(conda), "env", "create", "--quiet", "--yes", "--prefix", str(prefix), "--file", str(file)]
    # micromamba is one file. The others need the whole installation that they are in.
    installation = conda if conda.name == "micromamba" else conda.parents[1]
    return command, [installation]


def _network_variables() -> dict[str, str]:
    variables = {}
    for name, value in os.environ.items():
        if _NETWORK_VARIABLES.fullmatch(name):
            may_hold_credentials = "@" in value or value != files.redacted(value)
            if not may_hold_credentials:
                variables[name] = value
    return variables


def _find_conda() -> Path:
    for name in ("micromamba", "mamba", "conda"):
        if path := shutil.which(name):
            return Path(path).resolve()
    raise InputError(f"A conda file needs micromamba, mamba or conda on PATH, and {socket.gethostname()} has none.")
