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

from raypad._images.samples import ImageSample, batches
from raypad._models.protocol import Profile, Scorer
from raypad._runtime import files
from raypad._scoring.coordinator import ModelStatus
from raypad._scoring.runners.attempts import StartError
from raypad._scoring.runners.in_process import Engine
from raypad._scoring.runners.isolated import IsolatedModel
from raypad._scoring.runners.workspace import Workspace
from raypad._scoring.shuffled_batches import score_shuffled
from raypad._scoring.tasks import Job
from raypad._scoring.unit_rows import UnitRows
from raypad._store.fingerprints import ResolvedModel
from raypad._store.layout import Store
from raypad.errors import InputError, RunError

_DECODED_AT_ONCE = {"cpu": 8, "cuda": 64}
# Lost nodes count too, so this allows for more than the one death that sends a unit to the supervisor.
_MOST_DEATHS = 8


@dataclass(frozen=True)
class Assignment:
    """What every actor of a pool is told. With `strict`, a trusted model that does not load stops the run."""

    store: Store
    candidates: Mapping[str, ResolvedModel]
    coordinator: Any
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
        self._runs_apart = any_model.model.is_isolated
        self._setting_up = threading.Lock()
        self._apart: IsolatedModel | None = None
        self._workspaces: list[Workspace] = []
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
                    self._assignment.coordinator.remark.remote(
                        model, ModelStatus(unreadable={job.unit.fingerprint: str(error)})
                    )
                )

    def _begin(self, job: Job) -> tuple[int, set[str]]:
        deaths, broken = ray.get(self._assignment.coordinator.begin.remote(job.unit.fingerprint))
        if deaths > _MOST_DEATHS:
            raise RunError(
                f"Actors died {deaths} times on {job.unit.shard.name}, even with the models in a child process. "
                "Check the nodes' memory, then run again."
            )
        return deaths, broken

    def _score_apart(self, jobs: Sequence[Job]) -> None:
        """The pool has this one model, and its child outlasts the task."""
        coordinator, work, (model,) = self._assignment.coordinator, jobs[0].unit.fingerprint, jobs[0].models

        def score() -> None:
            apart = self._apart = self._apart or IsolatedModel(self._workspace(model), self._batch_size(model))
            try:
                score_shuffled(
                    jobs,
                    model,
                    apart,
                    self._assignment.store,
                    partial(coordinator.advance.remote, work),
                    self._unless_damaged,
                    self._engine.stopwatch,
                )
            finally:
                coordinator.remark.remote(model, ModelStatus(None, apart.workspace.notes, apart.workspace.logs))
                apart.workspace.notes = []

        if model not in self._begin(jobs[0])[1]:
            self._guarded(model, score)
        ray.get(coordinator.end.remote(work, self._engine.stopwatch.take()))

    def _score(self, job: Job) -> None:
        coordinator, work = self._assignment.coordinator, job.unit.fingerprint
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
            read = self._engine.stopwatch.waiting_for("read", batches(rows.samples(), _DECODED_AT_ONCE[profile.device]))
            for samples in read if scorers else ():
                self._score_batch(rows, start, samples, scorers, None if deaths else profile)
                start += len(samples)
                coordinator.advance.remote(work, start)
            for model in scorers:
                rows.commit(self._assignment.store, model)
        ray.get(coordinator.end.remote(work, self._engine.stopwatch.take()))

    def _score_batch(
        self,
        rows: UnitRows,
        start: int,
        samples: Sequence[ImageSample],
        scorers: dict[str, Scorer],
        profile: Profile | None,
    ) -> None:
        """Without a `profile`, the scorers are children that decode for themselves."""
        wanted = {
            model: [at for at in range(len(samples)) if rows.outcomes[model][start + at] is None] for model in scorers
        }
        if profile:
            self._engine.decode([samples[at] for at in sorted(set().union(*wanted.values()))], profile)
        for model, chosen in wanted.items():
            outcomes = self._guarded(model, partial(scorers[model], [samples[at] for at in chosen]))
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
                logs = "".join(self._apart.workspace.logs[-1:]) if self._apart else ""
                printed = f"\n{(error.log or logs)[-2000:]}" if described.is_isolated else ""
                raise InputError(
                    f"The model {described.name} at {described.location} does not load. {error}{printed}"
                ) from None
            ray.get(self._assignment.coordinator.remark.remote(model, ModelStatus(str(error), [], [error.log])))
            return None

    def _workspace(self, model: str) -> Workspace:
        return Workspace(self._assignment.candidates[model], self._assignment.hidden, self._assignment.threads)

    def _batch_size(self, model: str) -> int:
        resolved = self._assignment.candidates[model]
        description = resolved.model.config
        return self._assignment.batch_size or description.batch_size or description.default_batch_size(resolved.profile)

    def _open(self, model: str, deaths: int, children: ExitStack) -> Scorer:
        """In the actor, unless an attempt at this unit has died."""
        if deaths:
            return children.enter_context(
                closing(IsolatedModel(self._workspace(model), self._batch_size(model), proven=True))
            )
        with self._setting_up:
            if model not in self._loaded:
                self._workspaces.append(workspace := self._workspace(model))  # Its folder lasts as long as it does.
                resolved, size = workspace.resolved, self._batch_size(model)
                description = resolved.model.config.model_copy(update={"batch_size": size})
                self._loaded[model] = self._engine.load(description, workspace.folder, resolved.profile)
        return partial(self._engine.score, self._loaded[model], batch_size=self._batch_size(model))
