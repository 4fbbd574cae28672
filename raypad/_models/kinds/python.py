"""`kind: python`: a function of the user's own."""

import importlib
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from pydantic import Field

from raypad._images.samples import ImageSample
from raypad._models.protocol import ModelConfig, Outcome, Profile, Scorer, require_file, scored


class PythonConfig(ModelConfig):
    """`entry` names `load(device)`, which returns a function from a list of RGB arrays to their scores."""

    entry: str = Field(pattern=r"^[^:]+\.py:\w+$")

    def check(self, files: Collection[str], place: str) -> None:
        require_file(self.entry.partition(":")[0], files, place)

    def load(self, folder: Path, profile: Profile) -> Scorer:
        script, _, function = self.entry.partition(":")
        imports = _Imports(folder, (folder / script).parent)
        with imports.active():
            predict = getattr(importlib.import_module(Path(script).stem), function)(profile.device)
        if not callable(predict):
            raise TypeError(f"{self.entry} returned {type(predict).__name__}, not a function that scores images")

        def score(samples: Sequence[ImageSample]) -> list[Outcome]:
            with imports.active():
                return as_outcomes(predict([sample.array() for sample in samples]), len(samples))

        return score


def as_outcomes(returned: Any, count: int) -> list[Outcome]:
    scores = np.asarray(returned.tolist() if hasattr(returned, "tolist") else list(returned), np.float64)
    if scores.size != count:
        raise ValueError(f"{scores.size} scores came back for {count} images")
    return [scored(score) for score in scores.ravel().tolist()]


class _Imports:
    """A folder's own modules, visible only while its model runs, so that two models may each have a `net.py`."""

    def __init__(self, folder: Path, script_folder: Path) -> None:
        self._folder = folder
        self._paths = [str(script_folder), str(folder)]
        entries = [*folder.iterdir(), *script_folder.iterdir()]
        own = {entry.stem for entry in entries if entry.suffix == ".py" or (entry / "__init__.py").exists()}
        # A folder of data may be named like a library, which it does not shadow.
        self._names = own | {entry.name for entry in entries if entry.is_dir() and entry.name not in sys.modules}
        self._modules: dict[str, ModuleType] = {}

    def _swap(self, modules: dict[str, ModuleType]) -> dict[str, ModuleType]:
        names = [name for name in list(sys.modules) if name.partition(".")[0] in self._names]
        removed = {name: sys.modules.pop(name) for name in names}
        sys.modules.update(modules)
        return removed

    @contextmanager
    def active(self) -> Iterator[None]:
        hidden = self._swap(self._modules)
        sys.path[:0] = self._paths
        try:
            with chdir(self._folder):
                yield
        finally:
            sys.path[:] = [path for path in sys.path if path not in self._paths]
            self._modules = self._swap(hidden)
