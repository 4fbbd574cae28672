"""`raypad train`: shards in, and a model folder out that `evaluate` scores as it is."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import yaml

from raypad._models import training_record
from raypad._models.kinds.timm import TorchNetworkConfig
from raypad._models.training_record import Epoch, TrainingRecord
from raypad._pipeline.publishing import without_secrets
from raypad._reporting.tracking import tracker_for
from raypad._reporting.training_log import TrainingLog
from raypad._runtime import files
from raypad._runtime.cluster import Cluster
from raypad._runtime.options import Location, ServiceOptions, option
from raypad._scoring.options import ScoringOptions
from raypad._scoring.stage import settle_device
from raypad._store.fingerprints import versions
from raypad._training.options import Recipe, Schedule
from raypad._training.selection import select
from raypad.errors import InputError, RunError

__all__ = ["TrainConfig", "Trained", "train"]


class TrainConfig(ServiceOptions, Schedule, Recipe):
    """Train a detector on Ray Train, and keep its best epoch as a model folder."""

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
    out = files.output(config.out)
    if (present := files.list_files(out)) and not present.keys() & {training_record.FILE}:
        raise InputError(f"{files.redacted(out)} holds files that `raypad train` did not write. Choose another --out.")
    tracker, selection = tracker_for(config, out.rpartition("/")[0] if files.is_local(out) else out), select(config)
    recorded = without_secrets(config.model_dump(mode="json", exclude_none=True))
    curves = TrainingLog(tracker, f"train {out.rpartition('/')[2]}", recorded | {"out": files.redacted(out)})

    if config.finder == "learn" and not any("quad" in unit.columns for unit in selection.units):
        raise InputError("--finder learn needs the cards' corners, and no dataset has a quad column. Add one.")

    from raypad._training import stage, starting, tasks

    start = starting.start(config, selection.classes, config.seed)
    finder = starting.given_finder(config.finder) if config.finder and config.finder != "learn" else None
    with Cluster(config.address) as cluster:
        on_gpus = settle_device(ScoringOptions(device=config.device), cluster) == "cuda"
        scaling = stage.scaling_for(cluster, on_gpus, config.workers)

        def learn(
            lesson: tasks.TrainingTask, network: Any, curves: TrainingLog, *extra_files: bytes
        ) -> stage.TrainingOutcome:
            given = starting.digest(network.state_dict(), *extra_files), starting.digest(lesson.finder or {})
            causes = config.seed, selection.fingerprint, scaling.workers, given
            checkpoints = _checkpoints(config.checkpoints or f"{out}-checkpoints", lesson.schedule, causes)
            return stage.learn(selection, lesson, network, scaling, config.seed, checkpoints, curves.update)

        if config.finder == "learn":
            finder = _inner(
                learn(*tasks.of_cards(config.finder_epochs, config.seed), TrainingLog(None, "", {})).weights
            )
        try:
            attacks = tasks.of_attacks(config, start.model, selection, finder)
            learnt = learn(attacks, start.network, curves, *start.files.values())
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
    weights = {start.model.weights: learnt.weights if config.method else _inner(learnt.weights)}
    _write(out, start.model, weights | ({starting.FINDER: finder} if finder else {}), start.files, record)
    if untracked:
        raise RunError(f"{untracked} The model is written. Run again to log it.")
    return Trained(files.redacted(out), best.epoch, best.rates, best.thresholds)


def _checkpoints(folder: str, schedule: Schedule, causes: object) -> str:
    """Ray Train resumes whatever has the same name, so the name stands for all that shapes the weights."""
    shaping = schedule.model_dump(include=Schedule.model_fields.keys() - {"weights", "finder", "finder_epochs"})
    return f"{files.output(folder)}/{files.fingerprint(shaping, causes)}"


def _inner(weights: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the one network that a method holds."""
    return {name.removeprefix("network."): tensor for name, tensor in weights.items()}


def _write(
    out: str,
    model: TorchNetworkConfig,
    weights: Mapping[str, Any],
    extra_files: Mapping[str, bytes],
    record: TrainingRecord,
) -> None:
    """A folder is a model while it has `model.yaml`, so that goes first and comes last."""
    import safetensors.torch

    files.remove(f"{out}/model.yaml")
    files.write(f"{out}/{training_record.FILE}", record.model_dump_json(indent=1).encode())
    for name, tensors in weights.items():
        files.write(f"{out}/{name}", safetensors.torch.save({key: each.contiguous() for key, each in tensors.items()}))
    for name, data in extra_files.items():
        files.write(f"{out}/{name}", data)
    described = model.model_dump(mode="json", exclude_none=True)
    files.write(
        f"{out}/model.yaml",
        yaml.safe_dump(described, sort_keys=False, default_flow_style=None, allow_unicode=True).encode(),
    )


if __name__ == "__main__":
    from raypad._cli.main import run_as

    run_as("train")
