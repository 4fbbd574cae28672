"""`kind: python`: a function of the user's own."""

import importlib
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from raypad._images.decode import Pixels
from raypad._images.hardware import Hardware
from raypad._images.samples import Crop, ImageSample
from raypad._models.aligning_config import AligningConfig
from raypad._models.protocol import Outcome, Profile, Scorer, require_file, scored
from raypad._models.staged_scorer import StagedScorer

_Predict = Callable[[list[Pixels]], list[Outcome]]


class PythonConfig(AligningConfig):
    """`entry` names `load(device)`, which returns a function from a list of RGB arrays to their scores.

    With `align`, each array is the straightened card, in its own proportions and at the photo's resolution.
    """

    entry: str = Field(pattern=r"^[^:]+\.py:\w+$")

    @property
    def runs_own_code(self) -> bool:
        return True

    def check(self, files: Collection[str], place: str) -> None:
        script, _, _ = self.entry.partition(":")
        require_file(script, files, place)
        super().check(files, place)

    def load(self, folder: Path, profile: Profile) -> Scorer:
        script, _, function = self.entry.partition(":")
        imports = _Imports(folder, (folder / script).parent)
        with imports.active():
            module = importlib.import_module(Path(script).stem)
            score = getattr(module, function)(profile.device)
        if not callable(score):
            raise TypeError(f"{self.entry} returned {type(score).__name__}, not a function that scores images")

        def predict(images: list[Pixels]) -> list[Outcome]:
            count = len(images)  # The function may change the list too.
            with imports.active():
                return _as_outcomes(score(images), count)

        if self.align:
            return _AligningFunctionScorer(predict, self, folder, profile.device)
        return _FunctionScorer(predict)


class _FunctionScorer(StagedScorer[list[Pixels]]):
    def __init__(self, predict: _Predict) -> None:
        self._predict = predict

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
        return self._predict(prepared)


class _Cards(NamedTuple):
    crops: list[Crop]
    arrays: list[Pixels]


class _AligningFunctionScorer(StagedScorer[_Cards]):
    """Only a function that aligns imports torch."""

    def __init__(self, predict: _Predict, config: PythonConfig, folder: Path, device: str) -> None:
        from raypad._models.cropper import load_finder

        self._predict = predict
        self._finder = load_finder(config, folder, device)
        self._device = device

    def prepare(self, samples: Sequence[ImageSample], hardware: Hardware) -> _Cards:
        """With copies in main memory, which the function may change."""
        from raypad._images.cropping import working_on
        from raypad._images.transfers import download
        from raypad._models.cropper import crops_of

        crops = crops_of(samples, None, self._finder, self._device, hardware)
        with working_on(self._device, hardware, "model", len(crops)):
            return _Cards(crops, download([crop.pixels.permute(1, 2, 0) for crop in crops]))

    def run(self, prepared: _Cards) -> list[Outcome]:
        outcomes = self._predict(prepared.arrays)
        return [outcome.of_crop(crop) for outcome, crop in zip(outcomes, prepared.crops, strict=True)]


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
