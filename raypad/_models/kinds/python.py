"""`kind: python`: a function of the user's own."""

import importlib
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from pydantic import Field

from raypad._images.decode import Pixels
from raypad._images.hardware import Hardware
from raypad._images.samples import ImageSample
from raypad._models.protocol import ModelConfig, Outcome, Profile, Scorer, require_file, scored
from raypad._models.staged_scorer import StagedScorer


class PythonConfig(ModelConfig):
    """`entry` names `load(device)`, which returns a function from a list of RGB arrays to their scores."""

    entry: str = Field(pattern=r"^[^:]+\.py:\w+$")

    @property
    def runs_own_code(self) -> bool:
        return True

    def check(self, files: Collection[str], place: str) -> None:
        script, _, _ = self.entry.partition(":")
        require_file(script, files, place)

    def load(self, folder: Path, profile: Profile) -> Scorer:
        script, _, function = self.entry.partition(":")
        imports = _Imports(folder, (folder / script).parent)
        with imports.active():
            module = importlib.import_module(Path(script).stem)
            predict = getattr(module, function)(profile.device)
        if not callable(predict):
            raise TypeError(f"{self.entry} returned {type(predict).__name__}, not a function that scores images")

        return _FunctionScorer(predict, imports)


class _FunctionScorer(StagedScorer[list[Pixels]]):
    def __init__(self, predict: Callable[[list[Pixels]], Any], imports: "_Imports") -> None:
        self._predict = predict
        self._imports = imports

    def prepare(self, samples: Sequence[ImageSample], hardware: Hardware) -> list[Pixels]:
        """Copies in main memory, which the function may change."""
        downloads: dict[int, Pixels] = {}
        if on_device := [index for index, sample in enumerate(samples) if not isinstance(sample.pixels, np.ndarray)]:
            from raypad._images.transfers import download

            with hardware.device_turn("model", len(on_device)):
                arrays = download([samples[index].pixels for index in on_device])
            downloads = dict(zip(on_device, arrays, strict=True))
        with hardware.host_work("model"):
            return [downloads[index] if index in downloads else sample.array() for index, sample in enumerate(samples)]

    def run(self, prepared: list[Pixels]) -> list[Outcome]:
        count = len(prepared)  # The function may change the list too.
        with self._imports.active():
            return _as_outcomes(self._predict(prepared), count)


def _as_outcomes(returned: Any, count: int) -> list[Outcome]:
    """From a tensor, an array, or any sequence of numbers."""
    values = returned.tolist() if hasattr(returned, "tolist") else list(returned)
    scores = np.asarray(values, np.float64)
    if scores.size != count:
        raise ValueError(f"{scores.size} scores came back for {count} images")
    return [scored(score) for score in scores.ravel().tolist()]


class _Imports:
    """A folder's own modules, visible only while its model runs, so that two models may each have a `net.py`."""

    def __init__(self, folder: Path, script_folder: Path) -> None:
        self._folder = folder
        self._paths = [str(script_folder), str(folder)]
        entries = [*folder.iterdir(), *script_folder.iterdir()]
        modules = {entry.stem for entry in entries if entry.suffix == ".py" or (entry / "__init__.py").exists()}
        # A folder of data may be named like a library, which it does not shadow.
        bare_folders = {entry.name for entry in entries if entry.is_dir() and entry.name not in sys.modules}
        self._names = modules | bare_folders
        self._modules: dict[str, ModuleType] = {}

    def _swap(self, modules: dict[str, ModuleType]) -> dict[str, ModuleType]:
        """Put these in place of the imported modules that have the folder's names, and return those."""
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
