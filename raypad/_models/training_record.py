"""`training.json`: what `raypad train` leaves beside a model for `evaluate` to use."""

import base64
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from raypad._datasets.tables.columns import as_text, hashes
from raypad._metrics.hashing import Hashes

FILE = "training.json"


class Epoch(BaseModel, frozen=True, defer_build=True):
    """`rates` and `thresholds` are of the validation images, with all attacks pooled."""

    epoch: int
    loss: float | None
    images_per_second: float
    rates: dict[str, float]
    thresholds: dict[str, float | None]

    def _merit(self) -> tuple[float, float, int]:
        """Lower is better. A small validation set often ties, and then the longer trained is kept."""
        return self.rates.get("av_rank", 1), self.rates.get("eer", 1), -self.epoch


class TrainingRecord(BaseModel, frozen=True, defer_build=True):
    """`seen` holds a 64-bit hash of each training and validation image, in base64."""

    format: Literal[1] = 1
    best: Epoch
    history: list[Epoch]
    mlflow_run: str | None
    config: dict[str, Any]
    versions: dict[str, str]
    seen: str

    def seen_hashes(self) -> Hashes:
        return np.frombuffer(base64.b64decode(self.seen), "<u8")


def packed(digests: Sequence[str]) -> str:
    return base64.b64encode(np.unique(hashes(as_text(pa.array(digests)))).astype("<u8").tobytes()).decode()
