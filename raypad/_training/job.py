"""One training from its first weights to its model folder. A job can be sent to another machine to run there."""

import shutil
from dataclasses import dataclass
from typing import Any

from raypad._images import finders
from raypad._models import training_record
from raypad._models.training_record import ChosenThreshold, Epoch, TrainingRecord
from raypad._reporting.training_log import TrainingLog
from raypad._runtime import files
from raypad._store.fingerprints import versions
from raypad._training.executors.protocol import OnEpochs
from raypad._training.model_folder import write_model
from raypad._training.options import LEARN_FINDER, JobOptions
from raypad._training.scaling import Scaling
from raypad._training.selection import Selection
from raypad._training.stage import TrainingOutcome, TrainingStage
from raypad._training.starting import InitialModel, initial_detector
from raypad._training.tasks import Weights
from raypad._training.threshold import choose_threshold
from raypad._training.weights import read_finder


@dataclass(frozen=True)
class TrainedNetworks:
    detector: TrainingOutcome
    finder: Weights | None
    best: Epoch
    threshold: ChosenThreshold | None


@dataclass(frozen=True)
class TrainingJob:
    """`finder` is one that the user gave, and not one that is to be learnt. Only a probe uses `features`."""

    options: JobOptions
    selection: Selection
    checkpoints: str
    features: str
    model: InitialModel
    finder: Weights | None

    def run(self, scaling: Scaling, on_epochs: OnEpochs | None = None) -> TrainedNetworks:
        """Unless `on_epochs` takes the detector's epochs, they are only printed."""
        stage = TrainingStage(self.selection, scaling, self.options.seed, self.checkpoints, self.features)
        finder = self.finder
        if self.options.finder == LEARN_FINDER:
            finder = stage.train_finder(self.options.finder_epochs, _printing_epochs())
        detector = stage.train_detector(self.options, self.model, finder, on_epochs or _printing_epochs())
        best, threshold = choose_threshold(detector.best, detector.validation, self.options)
        return TrainedNetworks(detector, finder, best, threshold)

    def write(self, folder: str, trained: TrainedNetworks, *, config: dict[str, Any], mlflow_run: str | None) -> None:
        record = TrainingRecord(
            best=trained.best,
            history=trained.detector.history,
            mlflow_run=mlflow_run,
            config=config,
            versions=versions(),
            seen=training_record.packed(trained.detector.digests),
            threshold=trained.threshold,
            features=trained.detector.features,
        )
        write_model(folder, self.model, weights=trained.detector.weights, finder=trained.finder, record=record)

    def remove_checkpoints(self) -> None:
        """The whole folder, so it must be this job's alone."""
        if files.is_local(self.checkpoints):
            shutil.rmtree(self.checkpoints, ignore_errors=True)
        for name in files.list_files(self.checkpoints):
            files.remove(f"{self.checkpoints}/{name}")


def prepare_job(options: JobOptions, selection: Selection, *, checkpoints: str, features: str) -> TrainingJob:
    """This reads all the weights and code that the options name."""
    model = initial_detector(options, selection.classes, options.seed)
    finder: Weights | None = None
    if options.finder and options.finder not in (LEARN_FINDER, *finders.NAMES):
        finder = read_finder(options.finder)
    return TrainingJob(options, selection, checkpoints, features, model, finder)


def _printing_epochs() -> OnEpochs:
    return TrainingLog(None, "", {}).update
