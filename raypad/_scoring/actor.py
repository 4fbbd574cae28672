"""The Ray Data actor. It holds the models, reads its own units and commits their tables."""

import pickle
import socket
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import ray

from raypad._images.samples import Photo, batches
from raypad._models.protocol import Profile, Scorer
from raypad._runtime import files
from raypad._scoring.coordinator import Conduct
from raypad._scoring.runners.attempts import StartError
from raypad._scoring.runners.in_process import Engine
from raypad._scoring.runners.isolated import Apart
from raypad._scoring.runners.workspace import Workplace
from raypad._scoring.shuffled_batches import score_bundle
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
    """What every actor of a pool is told. With `strict`, a trusted model that does not load stops the run."""

    store: Store
    candidates: Mapping[str, Candidate]
    ledger: Any
    threads: int
    batch_size: int | None
    strict: bool
    hidden: Sequence[str] = ()


class ScoringActor:
    """Two calls run at once, so that one unit is read and decoded while the models work on the other."""

    def __init__(self, assignment: Assignment) -> None:
        self._assignment = assignment
        any_model = next(iter(assignment.candidates.values()))
        self._engine = Engine(assignment.threads, any_model.limits)
        self._runs_apart = any_model.model.runs_apart
        self._setting_up = threading.Lock()
        self._apart: Apart | None = None
        self._workplaces: list[Workplace] = []
        self._loaded: dict[str, Scorer] = {}

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, list[bytes]]:
        """An error goes back as a value, which spares it Ray's retries and tracebacks."""
        try:
            self._require_store()
            for task in batch["task"]:
                if self._runs_apart:
                    self._score_apart(pickle.loads(task))
                else:
                    for job in pickle.loads(task):
                        with self._unless_damaged(job):
                            self._score(job)
        except (InputError, RunError) as error:
            return {"error": [pickle.dumps(error)]}
        return {"error": [pickle.dumps(None)]}

    def _require_store(self) -> None:
        store = self._assignment.store
        if files.is_local(store.uri) and not files.stat(store.marker):
            raise InputError(
                f"The node {socket.gethostname()} cannot see {store.uri}. Use object storage, or a path that all "
                "nodes share."
            )

    @contextmanager
    def _unless_damaged(self, job: Job) -> Iterator[None]:
        """Unless the run is strict, a damaged shard costs its dataset, and not the others."""
        try:
            yield
        except files.DamagedError as error:
            if self._assignment.strict or error.uri != job.unit.shard.file.uri:
                raise
            for model in job.models:
                ray.get(
                    self._assignment.ledger.remark.remote(model, Conduct(unreadable={job.unit.fingerprint: str(error)}))
                )

    def _begin(self, job: Job) -> tuple[int, set[str]]:
        deaths, broken = ray.get(self._assignment.ledger.begin.remote(job.unit.fingerprint))
        if deaths > _MOST_DEATHS:
            raise RunError(
                f"Actors died {deaths} times on {job.unit.shard.name}, even with the models in a child process. "
                "Check the nodes' memory, then run again."
            )
        return deaths, broken

    def _score_apart(self, jobs: Sequence[Job]) -> None:
        """The pool has this one model, and its child outlasts the task."""
        ledger, work, (model,) = self._assignment.ledger, jobs[0].unit.fingerprint, jobs[0].models

        def score() -> None:
            apart = self._apart = self._apart or Apart(self._workplace(model), self._batch_size(model))
            try:
                score_bundle(
                    jobs,
                    model,
                    apart,
                    self._assignment.store,
                    partial(ledger.advance.remote, work),
                    self._unless_damaged,
                    self._engine.stopwatch,
                )
            finally:
                ledger.remark.remote(model, Conduct(None, apart.workplace.notes, apart.workplace.logs))
                apart.workplace.notes = []

        if model not in self._begin(jobs[0])[1]:
            self._guarded(model, score)
        ray.get(ledger.end.remote(work, self._engine.stopwatch.take()))

    def _score(self, job: Job) -> None:
        ledger, work = self._assignment.ledger, job.unit.fingerprint
        deaths, broken = self._begin(job)
        with ExitStack() as children:
            scorers = {}
            for model in job.models:
                if model not in broken and (
                    scorer := self._guarded(model, partial(self._open, model, deaths, children))
                ):
                    scorers[model] = scorer
            rows, start = UnitRows(job, list(scorers)), 0
            profile = self._assignment.candidates[job.models[0]].profile  # A job's models share one.
            read = self._engine.stopwatch.waiting_for("read", batches(rows.photos(), _DECODED_AT_ONCE[profile.device]))
            for photos in read if scorers else ():
                self._score_batch(rows, start, photos, scorers, None if deaths else profile)
                start += len(photos)
                ledger.advance.remote(work, start)
            for model in scorers:
                rows.commit(self._assignment.store, model)
        ray.get(ledger.end.remote(work, self._engine.stopwatch.take()))

    def _score_batch(
        self, rows: UnitRows, start: int, photos: Sequence[Photo], scorers: dict[str, Scorer], profile: Profile | None
    ) -> None:
        """Without a `profile`, the scorers are children that decode for themselves."""
        wanted = {
            model: [at for at in range(len(photos)) if rows.outcomes[model][start + at] is None] for model in scorers
        }
        if profile:
            self._engine.decode([photos[at] for at in sorted(set().union(*wanted.values()))], profile)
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
            described = self._assignment.candidates[model].model
            if self._assignment.strict and described.trusted:
                logs = "".join(self._apart.workplace.logs[-1:]) if self._apart else ""
                printed = f"\n{(error.log or logs)[-2000:]}" if described.runs_apart else ""
                raise InputError(
                    f"The model {described.name} at {described.location} does not load. {error}{printed}"
                ) from None
            ray.get(self._assignment.ledger.remark.remote(model, Conduct(str(error), [], [error.log])))
            return None

    def _workplace(self, model: str) -> Workplace:
        return Workplace(self._assignment.candidates[model], self._assignment.hidden, self._assignment.threads)

    def _batch_size(self, model: str) -> int:
        candidate = self._assignment.candidates[model]
        description = candidate.model.description
        return (
            self._assignment.batch_size or description.batch_size or description.default_batch_size(candidate.profile)
        )

    def _open(self, model: str, deaths: int, children: ExitStack) -> Scorer:
        """In the actor, unless an attempt at this unit has died."""
        if deaths:
            return children.enter_context(closing(Apart(self._workplace(model), self._batch_size(model), proven=True)))
        with self._setting_up:
            if model not in self._loaded:
                self._workplaces.append(workplace := self._workplace(model))  # Its folder lasts as long as it does.
                candidate, size = workplace.candidate, self._batch_size(model)
                description = candidate.model.description.model_copy(update={"batch_size": size})
                self._loaded[model] = self._engine.load(description, workplace.folder, candidate.profile)
        return partial(self._engine.score, self._loaded[model], batch_size=self._batch_size(model))
