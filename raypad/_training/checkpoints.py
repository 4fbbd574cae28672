"""The state after the last finished epoch. Both executors keep it in the same file, so each resumes the other."""

import hashlib
import io
import json
import pickle
import socket
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from raypad._images.finders import EDGES
from raypad._models.training_record import Epoch
from raypad._runtime import files
from raypad._training.format1 import RAY_TRAIN_INDEX
from raypad._training.options import Schedule
from raypad._training.selection import Selection
from raypad._training.tasks import TrainingTask, Weights
from raypad._training.threshold import ValidationScores
from raypad.errors import RunError
from raypad.method import Method

_STATE = "state.pt"
_MARKER = "README.txt"


@dataclass(frozen=True)
class TrainingState:
    """`parts` has the state dicts of the network, the optimiser and the loss scaler.

    `best_scores` are the validation scores of the best epoch. A finder has none, and format 1 kept none.
    """

    parts: Mapping[str, Any]
    history: list[Epoch]
    best_weights: Weights
    best_scores: ValidationScores | None


@dataclass(frozen=True)
class Checkpoint:
    """The folder of one training. It is a path or a URI."""

    folder: str

    def create(self) -> None:
        """A folder that cannot be written is thus refused before any work."""
        note = b"The checkpoint of a `raypad train`. Delete this folder once you have no more need to resume it.\n"
        files.write(f"{self.folder}/{_MARKER}", note)

    def require_reachable(self) -> None:
        """For a worker on another node, where a local path would quietly be another folder."""
        if files.stat(f"{self.folder}/{_MARKER}") is None:
            raise RunError(
                f"{files.redacted(self.folder)} cannot be found from {socket.gethostname()}. "
                "Give --checkpoints a URI, or a path that all nodes share."
            )

    def save(self, state: TrainingState) -> None:
        """The new state takes the place of the old one whole, or not at all."""
        history = [epoch.model_dump() for epoch in state.history]
        scores = state.best_scores._asdict() if state.best_scores else None
        buffer = io.BytesIO()
        torch.save({**state.parts, "best": state.best_weights, "best_scores": scores, "history": history}, buffer)
        files.write(f"{self.folder}/{_STATE}", buffer.getvalue())

    def load(self) -> TrainingState | None:
        """None if no epoch has finished."""
        uri = self._state_uri()
        if uri is None:
            return None
        data = files.read(uri)
        try:
            parts = dict(torch.load(io.BytesIO(data), map_location="cpu", weights_only=True))
        except (pickle.UnpicklingError, RuntimeError, EOFError, ValueError):
            raise files.DamagedError(uri, "it is no checkpoint") from None
        history = [Epoch.model_validate(epoch) for epoch in parts.pop("history")]
        best_weights = parts.pop("best")
        scores = parts.pop("best_scores", None)
        return TrainingState(parts, history, best_weights, ValidationScores(**scores) if scores else None)

    def _state_uri(self) -> str | None:
        own = f"{self.folder}/{_STATE}"
        if files.stat(own):
            return own
        index = f"{self.folder}/{RAY_TRAIN_INDEX}"
        if not files.stat(index):
            return None
        try:
            latest = json.loads(files.read(index))["latest_checkpoint_result"]
        except (ValueError, KeyError):
            raise files.DamagedError(index, "it names no checkpoint") from None
        if latest is None:
            return None
        released = f"{self.folder}/{latest['checkpoint_dir_name']}/{_STATE}"
        if not files.stat(released):
            raise files.DamagedError(index, "the checkpoint that it names is gone")
        return released


def checkpoint_name(
    task: TrainingTask, selection: Selection, network: Method, *, sources: Iterable[bytes], seed: int, workers: int
) -> str:
    """A training resumes whatever has the same name, so the name stands for all that shapes the weights.

    `network` has its starting weights, and `sources` is the code of a user's own method.
    """
    # These say where weights come from. The weights themselves count instead.
    origins = {"weights", "finder", "finder_epochs"}
    schedule = task.schedule.model_dump(include=Schedule.model_fields.keys() - origins)
    if task.model.finder_name not in (None, EDGES):  # Format 1 had no other.
        schedule["finder"] = task.model.finder_name
    starting_weights = [digest_of(network.state_dict(), sources), digest_of(task.finder or {})]
    return files.fingerprint(schedule, [seed, selection.fingerprint, workers, starting_weights])


def digest_of(weights: Weights, sources: Iterable[bytes] = ()) -> str:
    digest = hashlib.sha256(b"".join(sources))
    for name in sorted(weights):
        digest.update(weights[name].contiguous().numpy().tobytes())
    return digest.hexdigest()
