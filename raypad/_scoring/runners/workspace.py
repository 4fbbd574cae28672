"""Where a model's child processes run: its folder, its environment and, for a stranger's, walls around them."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from raypad._models.kinds.script import ProgramConfig
from raypad._runtime.files import DamagedError
from raypad._scoring.runners.attempts import StartError
from raypad._scoring.sandbox import bubblewrap, environments
from raypad._scoring.sandbox.processes import Child, Scratch
from raypad._store.fingerprints import ResolvedModel

_MOST_LOGS = 5


class Workspace:
    """`hidden` are local paths to keep from a confined model even where they lie in a folder that it needs.

    `logs` are in the model's own words, and for the run folder alone. `notes` are in raypad's.
    """

    def __init__(self, resolved: ResolvedModel, hidden: Sequence[str] = (), threads: int = 1) -> None:
        self.resolved, self._threads = resolved, threads
        self._hidden = hidden if resolved.limits.confined else None
        self.logs: list[str] = []
        self.notes: list[str] = []
        if resolved.limits.confined:
            bubblewrap.require_bubblewrap()
        self._scratch = Scratch()
        self.path, self.folder, self.home = (self._scratch.path / name for name in ("", "model", "home"))
        try:
            self.home.mkdir()
            self._unpack()
            self._prefix = self._environment()
        except BaseException:
            self.close()
            raise

    def _unpack(self) -> None:
        try:
            self.resolved.model.contents.copy_to(self.folder)
        except DamagedError as error:
            raise StartError("Its files are damaged, or zipped by a method other than Deflate.", str(error)) from None

    def _environment(self) -> Path | None:
        model = self.resolved.model
        if not isinstance(model.config, ProgramConfig) or not model.config.environment:
            return None
        try:
            return environments.build(self.folder, model.config.environment, model.digest, self._hidden)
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
        trusted, limits = self.resolved.model.trusted, self.resolved.limits
        programs = self._prefix / "bin" if self._prefix else Path(sys.executable).parent
        variables = dict(os.environ) if trusted else self._bare_variables()
        variables["PATH"] = f"{programs}{os.pathsep}{variables.get('PATH', os.defpath)}"
        if self._prefix:
            variables["CONDA_PREFIX"] = str(self._prefix)
            variables.pop("PYTHONPATH", None)
        if self._hidden is not None:
            gpu = None
            if self.resolved.profile.device == "cuda":
                gpu, variables["CUDA_VISIBLE_DEVICES"] = bubblewrap.own_gpu()
            # The prefix itself is a name that the build could have made a link of.
            readable = [*bubblewrap.own_python(), self.folder, *shown, *([self._prefix.parent] if self._prefix else [])]
            room = int((limits.memory_gb or 16) * 1e9 / 4)
            command = [*bubblewrap.Sandbox(readable, self._hidden, self.home, room, gpu=gpu).prefix(), *command]
        return Child(
            command, variables, self.folder, descriptors=descriptors, output=output, memory_gb=limits.memory_gb
        )

    def _bare_variables(self) -> dict[str, str]:
        on_gpu = self.resolved.profile.device == "cuda"
        return {
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            "HOME": str(self.home),
            "TMPDIR": str(self.home),
            "USER": "submission",
            "LANG": "C.UTF-8",
            "OMP_NUM_THREADS": str(self._threads),
            "CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0") if on_gpu else "",
            **({"LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")} if on_gpu else {}),
        }

    def log(self, heading: str, text: str) -> None:
        """The first few tell the story."""
        if len(self.logs) < _MOST_LOGS:
            self.logs.append(f"--- {heading}\n{text}")

    def close(self) -> None:
        self._scratch.close()
