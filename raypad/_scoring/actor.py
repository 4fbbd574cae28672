"""The Ray Data actor. It holds the models, reads its own units and commits their tables."""

import pickle
import socket
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import ray

from raypad import _storage
from raypad._images.photos import Photo, batches
from raypad._models.folder import copy_to
from raypad._models.protocol import Outcome, Scorer
from raypad._scoring.attempts import StartError, bisect
from raypad._scoring.in_process import Engine
from raypad._scoring.ledger import Broken
from raypad._scoring.supervisor import Supervised
from raypad._scoring.tasks import Job
from raypad._scoring.unit_rows import UnitRows
from raypad._store.fingerprints import Candidate
from raypad._store.layout import Store
from raypad.errors import InputError, RunError

_DECODED_AT_ONCE = {"cpu": 8, "cuda": 64}
# Lost nodes count too, so this allows for more than the one death that sends a unit to the supervisor.
_MOST_DEATHS = 8


@dataclass(frozen=True)
class Assignment:
    """What every actor of a pool is told. With `strict`, a model that does not load stops the run."""

    store: Store
    candidates: Mapping[str, Candidate]
    ledger: Any
    threads: int
    batch_size: int | None
    strict: bool


class ScoringActor:
    """Two calls run at once, so that one unit is read and decoded while the models work on the other."""

    def __init__(self, assignment: Assignment) -> None:
        self._assignment = assignment
        any_model = next(iter(assignment.candidates.values()))
        self._profile = any_model.profile
        self._engine = Engine(self._profile, assignment.threads, any_model.limits.image_seconds)
        self._scratch = tempfile.TemporaryDirectory(prefix="raypad-")
        self._setting_up = threading.RLock()
        self._folders: dict[str, Path] = {}
        self._loaded: dict[str, Scorer] = {}

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, list[bytes]]:
        """An error goes back as a value, which spares it Ray's retries and tracebacks."""
        try:
            self._require_store()
            for task in batch["task"]:
                for job in pickle.loads(task):
                    self._score(job)
        except (InputError, RunError) as error:
            return {"error": [pickle.dumps(error)]}
        return {"error": [pickle.dumps(None)]}

    def _require_store(self) -> None:
        store = self._assignment.store
        if _storage.is_local(store.uri) and not _storage.stat(store.marker):
            raise InputError(
                f"The node {socket.gethostname()} cannot see {store.uri}. Use object storage, or a path that all "
                "nodes share."
            )

    def _score(self, job: Job) -> None:
        ledger, work = self._assignment.ledger, job.unit.fingerprint
        deaths, broken = ray.get(ledger.begin.remote(work))
        if deaths > _MOST_DEATHS:
            raise RunError(
                f"Actors died {deaths} times on {job.unit.shard.name}, even with the models in a child process. "
                "Check the nodes' memory, then run again."
            )
        with ExitStack() as children:
            scorers = {}
            for model in job.models:
                if model not in broken and (
                    scorer := self._guarded(model, partial(self._open, model, deaths, children))
                ):
                    scorers[model] = scorer
            rows, start = UnitRows(job, list(scorers)), 0
            for photos in batches(rows.photos(), _DECODED_AT_ONCE[self._profile.device]) if scorers else ():
                self._score_batch(rows, start, photos, scorers, decode=not deaths)
                start += len(photos)
                ledger.advance.remote(work, start)
            for model in scorers:
                rows.commit(self._assignment.store, model)
        ray.get(ledger.end.remote(work))

    def _score_batch(
        self, rows: UnitRows, start: int, photos: Sequence[Photo], scorers: dict[str, Scorer], *, decode: bool
    ) -> None:
        wanted = {
            model: [at for at in range(len(photos)) if rows.outcomes[model][start + at] is None] for model in scorers
        }
        if decode:
            self._engine.decode([photos[at] for at in sorted(set().union(*wanted.values()))])
        for model, chosen in wanted.items():
            outcomes = self._guarded(model, partial(scorers[model], [photos[at] for at in chosen]))
            if outcomes is None:
                del scorers[model]
            for at, outcome in zip(chosen, outcomes or (), strict=False):
                rows.outcomes[model][start + at] = outcome

    def _guarded(self, model: str, action: Callable[[], Any]) -> Any:
        """The action's result, or None if the model turns out not to start."""
        try:
            return action()
        except StartError as error:
            if self._assignment.strict:
                described = self._assignment.candidates[model].model
                raise InputError(f"The model {described.name} at {described.location} does not load. {error}") from None
            ray.get(self._assignment.ledger.give_up.remote(model, Broken(str(error), error.log)))
            return None

    def _open(self, model: str, deaths: int, children: ExitStack) -> Scorer:
        """In the actor, unless an attempt at this unit has died."""
        candidate = self._assignment.candidates[model]
        description = candidate.model.description
        size = self._assignment.batch_size or description.batch_size or description.default_batch_size(self._profile)
        if deaths:
            supervised = Supervised(candidate, self._folder(model))
            children.callback(supervised.close)
            return partial(_in_batches, supervised, size)
        with self._setting_up:
            if model not in self._loaded:
                self._loaded[model] = self._engine.load(description, self._folder(model))
        return partial(self._engine.score, self._loaded[model], batch_size=size)

    def _folder(self, model: str) -> Path:
        with self._setting_up:
            if model not in self._folders:
                copy_to(self._assignment.candidates[model].model, folder := Path(self._scratch.name, model))
                self._folders[model] = folder
            return self._folders[model]


def _in_batches(attempt: Scorer, size: int, photos: Sequence[Photo]) -> list[Outcome]:
    return [each for start in range(0, len(photos), size) for each in bisect(attempt, photos[start : start + size])]
