"""`raypad train`: shards in, and a model folder out that `evaluate` scores as it is."""

from dataclasses import dataclass
from typing import Any, Literal

import yaml

from raypad import _storage
from raypad._cluster.connection import Cluster
from raypad._models import training_record
from raypad._models.timm_kind import TimmModel
from raypad._models.training_record import Epoch, TrainingRecord
from raypad._options import Location, ServiceOptions, option
from raypad._reporting.curves import Curves
from raypad._reporting.publish import without_secrets
from raypad._reporting.tracking import tracker_for
from raypad._scoring.options import ScoringOptions
from raypad._scoring.stage import settle_profile
from raypad._store.fingerprints import versions
from raypad._training.options import Recipe, Schedule
from raypad._training.selection import select
from raypad.errors import InputError, RunError

__all__ = ["TrainConfig", "Trained", "train"]


class TrainConfig(ServiceOptions, Schedule, Recipe):
    """Train a classifier on Ray Train, and keep its best epoch as a model folder."""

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
    out = _storage.output(config.out)
    if (present := _storage.list_files(out)) and not present.keys() & {training_record.FILE}:
        raise InputError(
            f"{_storage.redacted(out)} holds files that `raypad train` did not write. Choose another --out."
        )
    tracker, selection = tracker_for(config, out.rpartition("/")[0] if _storage.is_local(out) else out), select(config)
    recorded = without_secrets(config.model_dump(mode="json", exclude_none=True))
    curves = Curves(tracker, f"train {out.rpartition('/')[2]}", recorded | {"out": _storage.redacted(out)})

    from raypad._training import stage, starting

    network = starting.starting_network(config, len(selection.classes), config.seed)
    model = TimmModel(
        kind="timm", architecture=config.architecture, classes=tuple(selection.classes), size=config.size,
        align=config.align, mean=network.pretrained_cfg["mean"], std=network.pretrained_cfg["std"],
    )  # fmt: skip
    with Cluster(config.address) as cluster:
        on_gpus = settle_profile(ScoringOptions(device=config.device), cluster).device == "cuda"
        crew = stage.crew_for(cluster, on_gpus, config.workers)
        checkpoints = _checkpoints(config, out, selection.fingerprint, starting.digest(network), crew.workers)
        try:
            learnt = stage.learn(selection, config, model, network, crew, config.seed, checkpoints, curves.update)
        except BaseException:
            curves.abandon()
            raise

    best, untracked = min(learnt.history, key=Epoch._merit), None
    try:
        curves.finish(learnt.history, best)
    except RunError as error:
        untracked = error
    seen = training_record.packed(learnt.digests)
    record = TrainingRecord(
        best=best, history=learnt.history, mlflow_run=curves.run, config=recorded, versions=versions(), seen=seen
    )
    _write(out, model, learnt.weights, record)
    if untracked:
        raise RunError(f"{untracked} The model is written. Run again to log it.")
    return Trained(_storage.redacted(out), best.epoch, best.rates, best.thresholds)


def _checkpoints(config: TrainConfig, out: str, *causes: object) -> str:
    """Ray Train resumes whatever has the same name, so the name stands for all that shapes the weights."""
    schedule = config.model_dump(include={*Schedule.model_fields, "seed"} - {"weights"})
    return f"{_storage.output(config.checkpoints or f'{out}-checkpoints')}/{_storage.fingerprint(schedule, causes)}"


def _write(out: str, model: TimmModel, weights: Any, record: TrainingRecord) -> None:
    """A folder is a model while it has `model.yaml`, so that goes first and comes last."""
    import safetensors.torch

    _storage.remove(f"{out}/model.yaml")
    _storage.write(f"{out}/{training_record.FILE}", record.model_dump_json(indent=1).encode())
    _storage.write(
        f"{out}/{model.weights}", safetensors.torch.save({name: each.contiguous() for name, each in weights.items()})
    )
    described = model.model_dump(mode="json", exclude_none=True)
    _storage.write(
        f"{out}/model.yaml",
        yaml.safe_dump(described, sort_keys=False, default_flow_style=None, allow_unicode=True).encode(),
    )


if __name__ == "__main__":
    from raypad._cli.main import run_as

    run_as("train")
