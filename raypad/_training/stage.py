"""Training as the driver sees it: crop the images, run the epochs, and take the best weights."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from raypad._models.methods.lora import Lora
from raypad._models.methods.probe import Probe
from raypad._models.training_record import Epoch
from raypad._reduction.crop_counts import uneven_failures
from raypad._runtime import files
from raypad._runtime.console import counted, progress, say, some
from raypad._store.layout import open_store
from raypad._training.adapters import merged, with_adapters
from raypad._training.checkpoints import Checkpoint, TrainingState, checkpoint_name
from raypad._training.crop_tally import CropTally
from raypad._training.executors.local import LocalTraining
from raypad._training.executors.protocol import OnEpochs, TrainingExecutor, TrainingSet
from raypad._training.features import Describer
from raypad._training.loop import LoopConfig
from raypad._training.model_folder import inner_weights
from raypad._training.options import Schedule
from raypad._training.probing import described, feature_store, standardise
from raypad._training.scaling import Scaling
from raypad._training.selection import Selection
from raypad._training.starting import InitialModel, initial_finder
from raypad._training.tasks import TargetKind, TrainingTask, Weights, detector_task, finder_task
from raypad._training.threshold import ValidationScores
from raypad.errors import InputError, RunError
from raypad.method import Method

# Batch normalisation needs two.
_LEAST_IMAGES_PER_WORKER = 2


@dataclass(frozen=True)
class TrainingOutcome:
    """`weights` and `validation` are the best epoch's. `digests` are those of the training and validation images."""

    best: Epoch
    weights: Weights
    validation: ValidationScores | None
    history: list[Epoch]
    digests: Sequence[str]
    features: str | None = None


@dataclass(frozen=True)
class TrainingStage:
    """What the networks of one command share. Each gets a folder of its own under `checkpoints`."""

    selection: Selection
    scaling: Scaling
    seed: int
    checkpoints: str
    features: str  # the store of a probe

    def train_finder(self, epochs: int, on_epochs: OnEpochs) -> Weights:
        task = finder_task(epochs)
        outcome = self._train(task, initial_finder(task.model, self.seed), on_epochs, sources=())
        return inner_weights(outcome.weights)

    def train_detector(
        self, schedule: Schedule, model: InitialModel, finder: Weights | None, on_epochs: OnEpochs
    ) -> TrainingOutcome:
        task = detector_task(schedule, model.config, self.selection, finder)
        if isinstance(model.method, Probe):
            return self._train_probe(task, model.method, on_epochs)
        if isinstance(model.method, Lora):
            adapted = with_adapters(model.method, self.seed)
            outcome = self._train(task, adapted, on_epochs, sources=())
            return replace(outcome, weights=merged(adapted, outcome.weights))
        return self._train(task, model.method, on_epochs, sources=model.sources.values())

    def _train(
        self, task: TrainingTask, method: Method, on_epochs: OnEpochs, *, sources: Iterable[bytes]
    ) -> TrainingOutcome:
        """`sources` is the code of a user's own method."""
        checkpoint = self._checkpoint(task, method, sources)
        with ExitStack() as cleanup:
            with progress("Aligning" if task.schedule.align else "Resizing", self.selection.images) as update:
                training_set = cleanup.enter_context(self._executor().crop(self.selection, task, update))
            return self._run_epochs(task, method, checkpoint, training_set, on_epochs)

    def _train_probe(self, task: TrainingTask, probe: Probe, on_epochs: OnEpochs) -> TrainingOutcome:
        """The workers compute features. The head then learns from them in this process."""
        store = feature_store(open_store(self.features), probe, task)
        head_stage = replace(self, scaling=Scaling("local", "cpu", workers=1))
        head_task = replace(task, from_features=True)
        with described(self.selection, Describer(probe, task, store, self.scaling.device), self.scaling) as features:
            head = probe.cpu().head
            standardise(head, features.batches)
            checkpoint = head_stage._checkpoint(head_task, head, sources=())
            outcome = head_stage._run_epochs(head_task, head, checkpoint, features, on_epochs)
        head.load_state_dict(outcome.weights)
        return replace(outcome, weights=probe.state_dict(), features=files.redacted(store.folder.uri))

    def _checkpoint(self, task: TrainingTask, method: Method, sources: Iterable[bytes]) -> Checkpoint:
        name = checkpoint_name(
            task, self.selection, method, sources=sources, seed=self.seed, workers=self.scaling.workers
        )
        checkpoint = Checkpoint(f"{self.checkpoints}/{name}")
        checkpoint.create()
        return checkpoint

    def _run_epochs(
        self, task: TrainingTask, method: Method, checkpoint: Checkpoint, training_set: TrainingSet, on_epochs: OnEpochs
    ) -> TrainingOutcome:
        """It goes on from the checkpoint's last epoch, if that has one."""
        _say_what_was_cropped(training_set.tally, self.selection.classes)
        config = self._loop_config(task, method, checkpoint, training_set)
        finished = _finished_epochs(checkpoint)
        if finished:
            say(f"Resuming after epoch {len(finished)} of {task.schedule.epochs}")
            on_epochs(finished)
        if len(finished) < task.schedule.epochs:
            self._fit(training_set, config, on_epochs, epochs_done=len(finished))

        state = _final_state(checkpoint, task.schedule.epochs)
        return TrainingOutcome(
            best=task.best_of(state.history),
            weights=state.best_weights,
            validation=state.best_scores,
            history=state.history,
            digests=training_set.tally.digests(),
        )

    def _executor(self) -> TrainingExecutor:
        if self.scaling.executor == "local":
            return LocalTraining(self.scaling.device)
        from raypad._training.executors.ray_train import RayTraining

        return RayTraining(self.scaling)

    def _loop_config(
        self, task: TrainingTask, method: Method, checkpoint: Checkpoint, training_set: TrainingSet
    ) -> LoopConfig:
        images_per_worker = len(training_set.batches.training) // self.scaling.workers
        if images_per_worker < _LEAST_IMAGES_PER_WORKER or not len(training_set.batches.validation):
            usable = "decode" if task.targets is TargetKind.CLASS else "have a sound quad"
            workers = counted(self.scaling.workers, "worker")
            raise InputError(f"Too few images {usable} for {workers} to train and validate.")
        batch_size = min(task.schedule.batch_size, images_per_worker)
        return LoopConfig(
            task=task,
            method=method,
            checkpoint=checkpoint,
            steps_per_epoch=images_per_worker // batch_size,
            batch_size=batch_size,
            seed=self.seed,
        )

    def _fit(self, training_set: TrainingSet, config: LoopConfig, on_epochs: OnEpochs, *, epochs_done: int) -> None:
        workers = self.scaling.workers
        hardware = counted(workers, "GPU" if self.scaling.device == "cuda" else "CPU worker")
        say(f"Training {config.task.title} on {hardware}")
        images_per_epoch = config.steps_per_epoch * config.batch_size * workers
        epochs_left = config.task.schedule.epochs - epochs_done
        with progress("Training", epochs_left * images_per_epoch) as update:

            def on_images(images: int) -> None:
                # An earlier run's images would inflate the rate.
                update(max(0, images - epochs_done * images_per_epoch))

            training_set.fit(config, on_images, on_epochs)


def _finished_epochs(checkpoint: Checkpoint) -> list[Epoch]:
    state = checkpoint.load()
    return state.history if state else []


def _final_state(checkpoint: Checkpoint, epochs: int) -> TrainingState:
    state = checkpoint.load()
    if state is None or len(state.history) < epochs:
        raise RunError(
            f"Training ended, but its last epoch is not in {files.redacted(checkpoint.folder)}. Check that all nodes "
            "share that folder and that no other training writes to it, and run again."
        )
    return state


def _say_what_was_cropped(tally: CropTally, classes: Sequence[str]) -> None:
    if undecodable := tally.undecodable():
        count = len(undecodable)
        say(f"Leaving out {counted(count, 'image')} that cannot be decoded: {some(undecodable, count)}")
    if whole_frames := tally.whole_frames():
        say(f"No card was surely found in {counted(whole_frames, 'image')}, so the whole frame is used.")
    if warning := uneven_failures(tally.by_class(classes)):
        say(warning)
