"""`kind: python`: a function of the user's own."""

import importlib
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from raypad._images.decode import Pixels
from raypad._images.hardware import Hardware
from raypad._images.samples import Crop, ImageSample
from raypad._models.aligning_config import AligningConfig
from raypad._models.folder_imports import FolderImports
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
        imports = FolderImports(folder, (folder / script).parent)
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
