"""`raypad train`: shards in, and a model folder out that `evaluate` scores as it is."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from raypad._models import training_record
from raypad._models.training_record import Epoch, TrainingRecord
from raypad._pipeline.publishing import recorded_config
from raypad._reporting.tracking import tracker_for
from raypad._reporting.training_log import TrainingLog
from raypad._runtime import files
from raypad._runtime.cluster import Cluster
from raypad._runtime.options import ExecutorOptions, Location, ServiceOptions, option
from raypad._scoring.options import ScoringOptions
from raypad._scoring.profiles import settle_device
from raypad._store.fingerprints import versions
from raypad._training.options import LEARN_FINDER, Recipe, Schedule
from raypad._training.scaling import Scaling, settle_scaling
from raypad._training.selection import Selection, select
from raypad.errors import InputError, RunError

if TYPE_CHECKING:
    from raypad._training.stage import TrainingOutcome
    from raypad._training.tasks import Weights

__all__ = ["TrainConfig", "Trained", "train"]


class TrainConfig(ExecutorOptions, ServiceOptions, Schedule, Recipe):
    """Train a detector, here or on Ray Train, and keep its best epoch as a model folder."""

    out: Location = option(..., "FOLDER", "Where the model goes: a path or a URI.")
    checkpoints: Location | None = option(None, "FOLDER", "A path or URI that all nodes share, else OUT-checkpoints.")
    device: Literal["auto", "cpu", "cuda"] = option("auto", "", "Where to train. auto takes GPUs if there are any.")
    workers: int | None = option(None, "N", "Else one per GPU, or one on CPUs.", ge=1)


@dataclass(frozen=True)
class Trained:
    """`rates` and `thresholds` are those of the best `epoch` on the validation images."""

    folder: str
    epoch: int
    rates: dict[str, float]
    thresholds: dict[str, float | None]


def train(config: TrainConfig) -> Trained:
    """Called again with the same data and options, it goes on from the last finished epoch."""
    out = _model_folder(config.out)
    checkpoints = files.output(config.checkpoints or f"{out}-checkpoints")
    log = _training_log(config, out)
    selection = select(config)
    if config.finder == LEARN_FINDER and not any("quad" in unit.columns for unit in selection.units):
        raise InputError("--finder learn needs the cards' corners, and no dataset has a quad column. Add one.")

    # These import torch, which takes seconds, so they come after the checks that need none.
    from raypad._training.model_folder import write_model
    from raypad._training.stage import TrainingStage
    from raypad._training.starting import initial_detector
    from raypad._training.weights import read_finder

    model = initial_detector(config, selection.classes, config.seed)
    finder: Weights | None = None
    if config.finder and config.finder != LEARN_FINDER:
        finder = read_finder(config.finder)

    with Cluster.from_options(config) as cluster:
        stage = TrainingStage(selection, _scaling(config, selection, cluster), config.seed, checkpoints)
        if config.finder == LEARN_FINDER:
            untracked = TrainingLog(None, "", {})
            finder = stage.train_finder(config.finder_epochs, untracked.update)
        try:
            outcome = stage.train_detector(config, model, finder, log.update)
        except BaseException:
            log.abandon()
            raise

    best = min(outcome.history, key=Epoch._merit)
    try:
        log.finish(outcome.history, best)
    except RunError as error:
        raise RunError(f"{error} The model is written. Run again to log it.") from None
    finally:
        # After MLflow, whose run the record names, and whether or not MLflow answered.
        write_model(out, model, weights=outcome.weights, finder=finder, record=_record(config, outcome, best, log))
    return Trained(folder=files.redacted(out), epoch=best.epoch, rates=best.rates, thresholds=best.thresholds)


def _model_folder(location: str) -> str:
    out = files.output(location)
    present = files.list_files(out)
    if present and training_record.FILE not in present:
        raise InputError(f"{files.redacted(out)} holds files that `raypad train` did not write. Choose another --out.")
    return out


def _training_log(config: TrainConfig, out: str) -> TrainingLog:
    """With no server named, MLflow's database lies beside a local model folder."""
    parent, _, name = out.rpartition("/")
    tracker = tracker_for(config, parent if files.is_local(out) else out)
    return TrainingLog(tracker, f"train {name}", recorded_config(config) | {"out": files.redacted(out)})


def _scaling(config: TrainConfig, selection: Selection, cluster: Cluster) -> Scaling:
    device = settle_device(ScoringOptions(device=config.device, executor=config.executor), cluster)
    return settle_scaling(cluster, config.executor, device=device, workers=config.workers, images=selection.images)


def _record(config: TrainConfig, outcome: "TrainingOutcome", best: Epoch, log: TrainingLog) -> TrainingRecord:
    return TrainingRecord(
        best=best,
        history=outcome.history,
        mlflow_run=log.run,
        config=recorded_config(config),
        versions=versions(),
        seen=training_record.packed(outcome.digests),
    )


if __name__ == "__main__":
    from raypad._cli.main import run_as

    run_as("train")
