"""Where a model's child processes run: its folder, its environment and, for a stranger's, a sandbox."""

import json
import os
import socket
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import IO

from raypad._models.programs import ProgramConfig, StartError
from raypad._runtime.files import DamagedError
from raypad._scoring import probe
from raypad._scoring.runners import child
from raypad._scoring.sandbox import bubblewrap, environments, relay
from raypad._scoring.sandbox.processes import Child, Scratch, python_call
from raypad._store.fingerprints import ResolvedModel
from raypad.errors import InputError

_MOST_LOGS = 5
_PROBE_SECONDS = 300
_LONGEST_SOCKET_PATH = 107


class Workspace:
    """`hidden` are local paths to keep from a confined model even where they lie in a folder that it needs.

    `logs` are in the model's own words, and for the run folder alone. `notes` are in raypad's.
    """

    def __init__(self, resolved: ResolvedModel, hidden: Sequence[str] = (), threads: int = 1) -> None:
        self.resolved = resolved
        self.image_seconds = resolved.limits.image_seconds
        self.start_seconds = resolved.limits.start_seconds
        self.logs: list[str] = []
        self.notes: list[str] = []
        self._hidden = hidden
        self._threads = threads
        self._is_confined = resolved.limits.confined
        self._is_on_gpu = resolved.profile.device == "cuda"
        if self._is_confined:
            bubblewrap.require_bubblewrap()

        self._scratch = Scratch()
        self.path = self._scratch.path
        self.folder = self.path / "model"
        self.home = self.path / "home"
        try:
            self.home.mkdir()
            self._unpack()
            self._environment = self._build_environment()
        except BaseException:
            self.close()
            raise

    def _unpack(self) -> None:
        try:
            self.resolved.model.copy_to(self.folder)
        except DamagedError as error:
            raise StartError("Its files are damaged, or zipped by a method other than Deflate.", str(error)) from None

    def _build_environment(self) -> Path | None:
        model = self.resolved.model
        if not isinstance(model.config, ProgramConfig) or not model.config.environment:
            return None
        hidden = self._hidden if self._is_confined else None
        try:
            return environments.build(self.folder, model.config.environment, model.digest, hidden)
        except environments.BuildError as error:
            raise StartError(str(error), error.log) from None

    def start(
        self,
        command: Sequence[str],
        *,
        shown: Sequence[Path] = (),
        descriptors: Sequence[int] = (),
        output: IO[bytes] | None = None,
    ) -> Child:
        """Run `command` in the model's folder. If confined, it can read `shown` too, and write to `home` only."""
        return Child(
            [*self._sandbox_prefix(shown), *command],
            self._variables(),
            self.folder,
            descriptors=descriptors,
            output=output,
            memory_gb=self.resolved.limits.memory_gb,
        )

    def start_server(self, command: Sequence[str], port: int) -> tuple[Child, Path]:
        """A sandbox has a network of its own, so requests reach the port through a Unix socket that it inherits."""
        with socket.socket() as trial:
            if not self._is_confined and trial.connect_ex(("127.0.0.1", port)) == 0:
                raise StartError(f"Port {port} is taken by another program, which would be sent the images.")
        path = self.path / "relay"
        if len(os.fsencode(path)) > _LONGEST_SOCKET_PATH:
            raise InputError(f"The path {path} is too long for a socket. Set TMPDIR to a shorter folder.")
        path.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(path))
            listener.listen(128)
            relayed = [sys.executable, "-I", "-S", relay.__file__, str(listener.fileno()), str(port), *command]
            return self.start(relayed, descriptors=[listener.fileno()]), path

    def prove(self, *, thoroughly: bool = False) -> None:
        """Raise MachineError unless raypad's own code works where the model runs.

        On a GPU, or `thoroughly`, the probe runs inside the sandbox. Otherwise it runs here, and a process only has
        to start there, which is far quicker.
        """
        profile = self.resolved.profile
        kind = self.resolved.model.config.kind
        if self._is_on_gpu or thoroughly:
            command = python_call(child.prove, json.dumps(asdict(profile)), kind)
        else:
            probe.prove(profile, kind)
            command = ["/bin/true"]  # By its path, because the model's own programs come first on PATH.
        process = Child([*self._sandbox_prefix(()), *command], self._variables(), self.folder)
        try:
            process.allow(_PROBE_SECONDS)
            failure = process.wait(None)
        finally:
            printed = process.stop()
        if failure:
            last_line = printed.strip().rpartition("\n")[2]
            raise probe.MachineError.on_this_node(
                f"fails raypad's own probe in the place where {self.resolved.model.name} runs ({failure})",
                last_line or "Check it with `raypad doctor`.",
            )

    def _sandbox_prefix(self, shown: Sequence[Path]) -> list[str]:
        if not self._is_confined:
            return []
        readable = [*bubblewrap.own_python(), self.folder, *shown]
        if self._environment:  # The environment itself is a name that its build could have made a link of.
            readable.append(self._environment.parent)
        sandbox = bubblewrap.Sandbox(
            readable,
            self._hidden,
            scratch=self.home,
            scratch_bytes=int((self.resolved.limits.memory_gb or 16) * 1e9 / 4),
            gpu=bubblewrap.own_gpu().device_number if self._is_on_gpu else None,
        )
        return sandbox.prefix()

    def _variables(self) -> dict[str, str]:
        variables = dict(os.environ) if self.resolved.model.trusted else self._bare_variables()
        programs = self._environment / "bin" if self._environment else Path(sys.executable).parent
        variables["PATH"] = f"{programs}{os.pathsep}{variables.get('PATH', os.defpath)}"
        if self._environment:
            variables["CONDA_PREFIX"] = str(self._environment)
            variables.pop("PYTHONPATH", None)
        if self._is_confined and self._is_on_gpu:
            variables["CUDA_VISIBLE_DEVICES"] = bubblewrap.own_gpu().uuid
        return variables

    def _bare_variables(self) -> dict[str, str]:
        variables = {
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            "HOME": str(self.home),
            "TMPDIR": str(self.home),
            "USER": "submission",
            "LANG": "C.UTF-8",
            "OMP_NUM_THREADS": str(self._threads),
            "CUDA_VISIBLE_DEVICES": "",
        }
        if self._is_on_gpu:
            variables["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0")
            variables["LD_LIBRARY_PATH"] = os.environ.get("LD_LIBRARY_PATH", "")
        return variables

    def log(self, heading: str, text: str) -> None:
        """The first few tell the story."""
        if len(self.logs) < _MOST_LOGS:
            self.logs.append(f"--- {heading}\n{text}")

    def note(self, message: str) -> None:
        self.notes.append(message)

    def take_notes(self) -> list[str]:
        """Those since the last call."""
        notes = self.notes
        self.notes = []
        return notes

    def close(self) -> None:
        self._scratch.close()
