"""`raypad train`: shards in, and a model folder out that `evaluate` scores as it is."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from pydantic import ConfigDict

from raypad._models import training_record
from raypad._models.training_record import ChosenThreshold
from raypad._pipeline.publishing import recorded_config
from raypad._reporting.model_log import require_registrable
from raypad._reporting.tracking import tracker_for
from raypad._reporting.training_log import TrainingLog
from raypad._runtime import files
from raypad._runtime.cluster import Cluster
from raypad._runtime.names import named
from raypad._runtime.options import ExecutorOptions, Location, ServiceOptions, option
from raypad._store.plan import Dataset, plan_dataset
from raypad._training.format1 import as_in_format1, holds_format1
from raypad._training.options import JobOptions
from raypad._training.scaling import settle_scaling, training_device
from raypad._training.selection import require_corners, select
from raypad.errors import InputError, RunError

__all__ = ["TrainConfig", "Trained", "train"]

_FEATURES = "raypad-features"


class TrainConfig(ExecutorOptions, ServiceOptions, JobOptions):
    """Train a detector, here or on Ray Train, and keep its best epoch as a model folder."""

    model_config = ConfigDict(validate_by_name=True)

    out: Location = option(..., "FOLDER", "Where the model goes: a path or a URI.")
    checkpoints: Location | None = option(None, "FOLDER", "A path or URI that all nodes share, else OUT-checkpoints.")
    device: Literal["auto", "cpu", "cuda"] = option("auto", "", "Where to train. auto takes GPUs if there are any.")
    workers: int | None = option(None, "N", "Else one per GPU, or one on CPUs.", ge=1)
    # Every pydantic class has a method `register`, which a field cannot be named for.
    register_as: str | None = option(None, "NAME", "Make it this model's next version in MLflow.", alias="register")


@dataclass(frozen=True)
class Trained:
    """`rates` and `thresholds` are those of the best `epoch` on the validation images.

    `threshold` is the model's own, with its errors on those images. `logged` is its name in MLflow.
    """

    folder: str
    epoch: int
    rates: dict[str, float]
    thresholds: dict[str, float | None]
    threshold: ChosenThreshold | None = None
    logged: str | None = None


def train(config: TrainConfig) -> Trained:
    """Called again with the same data and options, it goes on from the last finished epoch."""
    out = _model_folder(config.out)
    checkpoints = files.output(config.checkpoints or f"{out}-checkpoints")
    features = config.features or f"{out.rpartition('/')[0]}/{_FEATURES}"
    log = _training_log(config, out)
    began_in_format1 = holds_format1(checkpoints)
    if began_in_format1:
        config = as_in_format1(config, checkpoints)
    selection = select(config, as_in_format1=began_in_format1)
    require_corners(selection, config)
    datasets = _datasets(config) if config.tracking else []

    # This imports torch, which takes seconds, so it comes after the checks that need none.
    from raypad._training.job import prepare_job

    job = prepare_job(config, selection, checkpoints=checkpoints, features=features)
    with Cluster.from_options(config) as cluster:
        device = training_device(cluster, config.executor, config.device)
        scaling = settle_scaling(
            cluster, config.executor, device=device, workers=config.workers, images=selection.images
        )
        try:
            trained = job.run(scaling, log.update)
        except BaseException:
            log.abandon()
            raise

    best = trained.best
    try:
        with _model_is_safe():
            log.finish(trained.detector.history, best)
    finally:
        # After MLflow, whose run the record names, and whether or not MLflow answered.
        job.write(out, trained, config=recorded_config(config), mlflow_run=log.run)
    with _model_is_safe():
        logged = log.add_model(out, datasets, config.register_as)
    return Trained(
        folder=files.redacted(out),
        epoch=best.epoch,
        rates=best.rates,
        thresholds=best.thresholds,
        threshold=trained.threshold,
        logged=logged,
    )


@contextmanager
def _model_is_safe() -> Iterator[None]:
    try:
        yield
    except RunError as error:
        raise RunError(f"{error} The model is written. Run again to log it.") from None


def _datasets(config: TrainConfig) -> list[Dataset]:
    return [plan_dataset(name, [uri], config._renames(), None) for name, uri in named(config.dataset).items()]


def _model_folder(location: str) -> str:
    out = files.output(location)
    present = files.list_files(out)
    if present and training_record.FILE not in present:
        raise InputError(f"{files.redacted(out)} holds files that `raypad train` did not write. Choose another --out.")
    return out


def _training_log(config: TrainConfig, out: str) -> TrainingLog:
    """With no server named, MLflow's database lies beside a local model folder."""
    if config.register_as is not None:
        if not config.tracking:
            raise InputError("--register needs MLflow, which --no-tracking turns off. Leave one out.")
        require_registrable(config.register_as)
    parent, _, name = out.rpartition("/")
    tracker = tracker_for(config, parent if files.is_local(out) else out)
    return TrainingLog(tracker, f"train {name}", recorded_config(config) | {"out": files.redacted(out)})


if __name__ == "__main__":
    from raypad._cli.main import run_as

    run_as("train")
