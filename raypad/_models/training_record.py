"""`training.json`: what `raypad train` leaves beside a model for `evaluate` to use."""

import base64
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from raypad._datasets.tables.columns import as_text, hashes
from raypad._metrics.hashing import Hashes
from raypad._metrics.keys import AV_RANK, EER

FILE = "training.json"
_STORED_HASH = np.dtype("<u8")  # 64 bits, in one byte order on every machine


class Epoch(BaseModel, frozen=True, defer_build=True):
    """One pass of training. `rates` and `thresholds` are of the validation images, with all attacks pooled."""

    epoch: int
    loss: float | None
    images_per_second: float
    rates: dict[str, float]
    thresholds: dict[str, float | None]

    def _merit(self) -> tuple[float, float, int]:
        """A key that sorts the best epoch first. A small validation set often ties, and then the later epoch wins."""
        return self.rates.get(AV_RANK, 1), self.rates.get(EER, 1), -self.epoch


class ChosenThreshold(BaseModel, frozen=True, defer_build=True):
    """A model's own threshold, and its errors on the validation images: `score >= value` means attack.

    `name` is that of the rate whose operating point it is. `value` is None where that point accepts every image.
    """

    name: str
    value: float | None
    attacks: int
    attacks_accepted: int
    bona_fide: int
    bona_fide_rejected: int

    @property
    def apcer(self) -> float:
        return self.attacks_accepted / self.attacks

    @property
    def bpcer(self) -> float:
        return self.bona_fide_rejected / self.bona_fide


class TrainingRecord(BaseModel, frozen=True, defer_build=True):
    """How a model was trained. Its weights are those of the epoch `best`.

    `seen` holds a hash of each training and validation image, so that `evaluate` can warn of a test set that has them.
    Format 1 began without `threshold`. Such a model's is the EER's among `best.thresholds`.
    `features` is the folder, within a store, that keeps what a probe made of its images.
    """

    format: Literal[1] = 1
    best: Epoch
    history: list[Epoch]
    mlflow_run: str | None
    config: dict[str, Any]
    versions: dict[str, str]
    seen: str
    threshold: ChosenThreshold | None = None
    features: str | None = None

    def seen_hashes(self) -> Hashes:
        return np.frombuffer(base64.b64decode(self.seen), _STORED_HASH)


def packed(digests: Sequence[str]) -> str:
    """The digests of images as `TrainingRecord.seen` holds them: hashed, sorted, and in base64."""
    image_hashes = np.unique(hashes(as_text(pa.array(digests))))
    return base64.b64encode(image_hashes.astype(_STORED_HASH).tobytes()).decode()
