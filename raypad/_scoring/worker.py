"""The worker: it reads units, scores them and commits their tables. Both executors run it, and it knows neither."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager

from raypad._images.perturbations import Steps
from raypad._images.samples import ImageSample, batches
from raypad._models.programs import StartError
from raypad._models.protocol import Outcome, Scorer
from raypad._runtime import files
from raypad._scoring.coordinator import Attempt, Coordinator, CoordinatorLink, ModelStatus
from raypad._scoring.probe import MachineError
from raypad._scoring.runners.attempts import one_line
from raypad._scoring.runners.in_process import Engine
from raypad._scoring.runners.isolated import IsolatedModel
from raypad._scoring.shuffled_batches import ShuffledBatches
from raypad._scoring.tasks import Job, Task
from raypad._scoring.unit_scores import UnitScores
from raypad._scoring.worker_models import Assignment, WorkerModels, refusal_to_load
from raypad._store.fingerprints import ResolvedModel
from raypad._store.score_tables import ScoreStore
from raypad.errors import RunError

_DECODED_AT_ONCE = {"cpu": 8, "cuda": 128}
# Lost nodes count too, so this allows for more than the one death that sends a unit to the supervisor.
_MOST_DEATHS = 8


class Worker:
    """Trusted models run in this process, which a crash or a hang ends. The executor then starts another.

    Several threads may `run` at once, so that one unit is read and decoded while the models work on another.
    """

    def __init__(self, assignment: Assignment, coordinator: CoordinatorLink) -> None:
        self._assignment = assignment
        self._coordinator = coordinator
        self._store = ScoreStore(assignment.store)
        self._engine = Engine(assignment.threads, assignment.first_model.limits)
        self._models = WorkerModels(assignment, self._engine)
        self._isolated: IsolatedModel | None = None
        # The children of several units would each load the models, in memory that is sized for one copy.
        self._supervising = threading.Lock()

    def run(self, task: Task) -> None:
        self._assignment.store.require_visible()
        try:
            if self._assignment.first_model.model.is_isolated:
                self._score_shuffled(task)
            else:
                for job in task:
                    self._score_with_one_read(job)
        except (MemoryError, OSError) as error:  # Such as a full scratch disk. A model's own errors never get here.
            remedy = "Check its memory and its temporary folder, then run again."
            raise MachineError.on_this_node(f"failed ({one_line(error)})", remedy) from None

    def _score_with_one_read(self, job: Job) -> None:
        with self._attempt(job) as attempt, self._unless_damaged(job), ExitStack() as children:
            scorers = self._start_models(job, attempt, children)
            if not scorers:
                return
            unit = UnitScores(self._store, job, list(scorers))
            profile = self._assignment.models[job.models[0]].profile  # A job's models share one.
            done = 0
            read = batches(unit.samples(), _DECODED_AT_ONCE[profile.device])
            for samples in self._engine.stopwatch.waiting_for("read", read):
                by_row = dict(zip(unit.wanted_rows[done:], samples, strict=False))
                if not attempt.deaths:  # Children decode for themselves.
                    self._engine.decode(samples, profile)
                scorers = self._score_perturbations(unit, by_row, scorers)
                done += len(samples)
                self._coordinator.tell(Coordinator.advance, job.unit.id, done)
            for model in scorers:
                self._models.record_imports(self._assignment.models[model])
                unit.commit(model)

    def _start_models(self, job: Job, attempt: Attempt, children: ExitStack) -> dict[str, Scorer]:
        """Once a worker has died on this unit, the models run in children, where an image can fail alone."""
        if attempt.deaths:
            children.enter_context(self._supervising)
        started: dict[str, Scorer] = {}
        clean_models = {model: self._assignment.models[model].clean for model in job.models}
        for model, resolved in {clean.fingerprint: clean for clean in clean_models.values()}.items():
            if model in attempt.broken_models:
                continue
            with self._unless_it_does_not_start(resolved):
                if attempt.deaths:
                    started[model] = children.enter_context(closing(self._models.isolated(resolved, has_scored=True)))
                else:
                    started[model] = self._models.in_process(resolved)
        return {
            model: started[clean.fingerprint] for model, clean in clean_models.items() if clean.fingerprint in started
        }

    def _score_perturbations(
        self, unit: UnitScores, samples: Mapping[int, ImageSample], scorers: Mapping[str, Scorer]
    ) -> dict[str, Scorer]:
        """One perturbation at a time, for all the models that want it. Gives the scorers that still work."""
        scorers_by_steps: defaultdict[Steps, dict[str, Scorer]] = defaultdict(dict)
        for model, scorer in scorers.items():
            scorers_by_steps[self._assignment.models[model].steps][model] = scorer
        working: dict[str, Scorer] = {}
        for steps, alike in scorers_by_steps.items():
            given = {row: sample for row, sample in samples.items() if any(unit.lacks(model, row) for model in alike)}
            if steps:
                given = dict(zip(given, self._engine.perturb(list(given.values()), steps), strict=True))
            working |= self._score_batch(unit, given, alike)
        return working

    def _score_batch(
        self, unit: UnitScores, samples: Mapping[int, ImageSample], scorers: Mapping[str, Scorer]
    ) -> dict[str, Scorer]:
        """Gives the scorers that still work. A child may turn out not to start."""
        working = {}
        for model, scorer in scorers.items():
            rows = []
            for row, sample in samples.items():
                if unit.lacks(model, row) and sample.failure:
                    unit.record(model, row, Outcome(failure=sample.failure))
                elif unit.lacks(model, row):
                    rows.append(row)
            with self._unless_it_does_not_start(self._assignment.models[model]):
                outcomes = scorer([samples[row] for row in rows])
                for row, outcome in zip(rows, outcomes, strict=True):
                    unit.record(model, row, outcome)
                working[model] = scorer
        return working

    def _score_shuffled(self, task: Task) -> None:
        """The pool has this one model, and its child process outlasts the task."""
        resolved = self._assignment.first_model.clean
        with self._attempt(task[0]) as attempt, self._unless_it_does_not_start(resolved):
            if resolved.fingerprint in attempt.broken_models:
                return
            self._isolated = self._isolated or self._models.isolated(resolved)
            try:
                self._feed(self._isolated, task)
            finally:
                workspace = self._isolated.workspace
                news = ModelStatus(notes=workspace.take_notes(), logs=workspace.logs)
                self._coordinator.tell(Coordinator.update_status, resolved.fingerprint, news)

    def _feed(self, isolated: IsolatedModel, task: Task) -> None:
        stopwatch = self._engine.stopwatch
        first_unit = task[0].unit.id
        images = sum(job.images for job in task)
        steps = {model: resolved.steps for model, resolved in self._assignment.models.items()}
        with closing(ShuffledBatches(steps)) as shuffled:
            for job in task:
                with self._unless_damaged(job), stopwatch.timing("read"):
                    shuffled.add(UnitScores(self._store, job, job.models))
            for share in stopwatch.waiting_for("model", shuffled.score(isolated)):
                self._coordinator.tell(Coordinator.advance, first_unit, round(share * images))
            shuffled.commit()
        self._coordinator.tell(Coordinator.advance, first_unit, images)

    @contextmanager
    def _attempt(self, job: Job) -> Iterator[Attempt]:
        """The coordinator counts an attempt that begins and never ends as a death."""
        attempt = self._coordinator.ask(Coordinator.begin, job.unit.id)
        if attempt.deaths > _MOST_DEATHS:
            raise RunError(
                f"Workers died {attempt.deaths} times on {job.unit.shard.name}, even with the models in a child "
                "process. Check the nodes' memory, then run again."
            )
        yield attempt
        self._coordinator.ask(Coordinator.end, job.unit.id, self._engine.stopwatch.take())

    @contextmanager
    def _unless_damaged(self, job: Job) -> Iterator[None]:
        """Unless the run is strict, a damaged shard costs its dataset, and not the others."""
        try:
            yield
        except files.DamagedError as error:
            if self._assignment.strict or error.uri != job.unit.shard.file.uri:
                raise
            news = ModelStatus(unreadable={job.unit.id: str(error)})
            for model in job.models:
                self._coordinator.ask(Coordinator.update_status, self._assignment.models[model].clean.fingerprint, news)

    @contextmanager
    def _unless_it_does_not_start(self, resolved: ResolvedModel) -> Iterator[None]:
        """Such a model is left out from then on, unless it is the user's own and the run is strict."""
        try:
            yield
        except StartError as error:
            model = resolved.model
            if self._assignment.strict and model.trusted:
                reason = f"{error}\n{error.log[-2000:]}" if model.is_isolated else str(error)
                raise refusal_to_load(model, reason) from None
            news = ModelStatus(broken=str(error), logs=[error.log])
            self._coordinator.ask(Coordinator.update_status, resolved.clean.fingerprint, news)
