"""The epochs, as each worker runs them. An executor supplies the batches, and hears of the progress."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import distributed

from raypad._models import network
from raypad._models.allocator import keep_freed_memory
from raypad._models.training_record import Epoch
from raypad._training.batches import Batches
from raypad._training.checkpoints import Checkpoint, TrainingState
from raypad._training.cropping import CropBatch
from raypad._training.prefetch import map_ahead
from raypad._training.step import NetworkTrainer, TrainingBatch, augment_batch, learning_rate_share, pinned
from raypad._training.tasks import TargetKind, TrainingTask, Weights, validation_scores
from raypad._training.threshold import ValidationScores
from raypad.method import Method

_BATCHES_AHEAD = 2


@dataclass(frozen=True)
class LoopConfig:
    """The same for every worker. `method` has its starting weights, and `batch_size` is each worker's."""

    task: TrainingTask
    method: Method
    checkpoint: Checkpoint
    steps_per_epoch: int
    batch_size: int
    seed: int


@dataclass(frozen=True)
class Replica:
    """One worker's place among them all. If there are several, they are in torch's process group already."""

    device: torch.device
    threads: int
    rank: int = 0
    world_size: int = 1

    @property
    def is_first(self) -> bool:
        return self.rank == 0


class LoopListener(Protocol):
    """Only the first worker tells it anything."""

    def images_done(self, images: int) -> None: ...

    def epochs_done(self, history: Sequence[Epoch]) -> None: ...


def run_epochs(config: LoopConfig, replica: Replica, batches: Batches, listener: LoopListener) -> None:
    """Train from the checkpoint's last epoch to the schedule's, and save each one before it is announced."""
    if replica.device.type == "cpu":
        keep_freed_memory()
    trainer = NetworkTrainer(config.method, config.task, replica.device)
    history: list[Epoch] = []
    best_weights: Weights = {}
    best_scores: ValidationScores | None = None
    if state := config.checkpoint.load():
        trainer.restore(state.parts)
        history = state.history
        best_weights = state.best_weights
        best_scores = state.best_scores
    if replica.world_size > 1:
        trainer.share_gradients()

    for epoch in range(len(history), config.task.schedule.epochs):
        started = time.monotonic()
        loss = _train_epoch(trainer, config, replica, epoch=epoch, batches=batches, listener=listener)
        images = config.steps_per_epoch * config.batch_size * replica.world_size
        images_per_second = images / (time.monotonic() - started)

        outputs, targets = _validate(config, replica, batches)
        rates, thresholds = config.task.measure(config.method, outputs, targets)
        finished = Epoch(
            epoch=epoch + 1,
            loss=loss if math.isfinite(loss) else None,
            images_per_second=images_per_second,
            rates=rates,
            thresholds=thresholds,
        )
        history = [*history, finished]
        if replica.is_first:
            if config.task.best_of(history) is finished:
                best_weights = _copy_of_weights(config.method)
                if config.task.targets is TargetKind.CLASS:
                    best_scores = validation_scores(config.method, outputs, targets)
            config.checkpoint.save(TrainingState(trainer.state(), history, best_weights, best_scores))
            listener.epochs_done(history)


def _train_epoch(
    trainer: NetworkTrainer,
    config: LoopConfig,
    replica: Replica,
    *,
    epoch: int,
    batches: Batches,
    listener: LoopListener,
) -> float:
    """Gives the mean loss of all workers. `epoch` counts from 0."""
    torch.manual_seed(hash((config.seed, epoch, replica.rank)))
    schedule = config.task.schedule
    all_steps = schedule.epochs * config.steps_per_epoch
    first_step = epoch * config.steps_per_epoch
    total_loss = torch.zeros((), device=replica.device)

    crops = batches.for_training(
        seed=config.seed, epoch=epoch, size=config.batch_size, rank=replica.rank, workers=replica.world_size
    )
    augmented = _augmented(crops, config, replica, epoch)
    for step, batch in enumerate(augmented, start=first_step):
        total_loss += trainer.step(batch, schedule.learning_rate * learning_rate_share(step, all_steps))
        if replica.is_first:
            listener.images_done((step + 1) * config.batch_size * replica.world_size)

    if replica.world_size > 1:
        distributed.all_reduce(total_loss)
    return float(total_loss) / config.steps_per_epoch / replica.world_size


def _augmented(
    batches: Iterable[CropBatch], config: LoopConfig, replica: Replica, epoch: int
) -> Iterator[TrainingBatch]:
    """Threads prepare the next batches while the network learns from this one."""
    with ThreadPoolExecutor(replica.threads) as pool:

        def prepare(crops: CropBatch) -> TrainingBatch:
            batch = augment_batch(config.method, crops, seed=config.seed, epoch=epoch, map_images=pool.map)
            if replica.device.type != "cuda":
                return batch
            with torch.cuda.device(replica.device):  # A new thread starts on GPU 0, and would take memory there.
                return pinned(batch)

        yield from map_ahead(prepare, batches, threads=1, ahead=_BATCHES_AHEAD)


def _validate(config: LoopConfig, replica: Replica, batches: Batches) -> tuple[torch.Tensor, torch.Tensor]:
    """The outputs and targets of all the validation images. Each worker runs the network on its share."""
    if replica.world_size > 1:
        # Batch statistics differ by worker, and the first one's are kept.
        for buffer in config.method.buffers():
            distributed.broadcast(buffer, 0)

    parts = list(_validation_outputs(config, replica, batches))
    if replica.world_size > 1:
        parts_by_worker: list[Any] = [None] * replica.world_size
        distributed.all_gather_object(parts_by_worker, parts)
        parts = [part for worker_parts in parts_by_worker for part in worker_parts]

    outputs = torch.from_numpy(np.concatenate([part_outputs for part_outputs, _ in parts]))
    targets = torch.from_numpy(np.concatenate([part_targets for _, part_targets in parts]))
    return outputs.to(replica.device), targets.to(replica.device)


def _validation_outputs(
    config: LoopConfig, replica: Replica, batches: Batches
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """This worker's outputs and their targets."""
    config.method.eval()
    as_input = config.task.as_input(replica.device)
    for batch in batches.for_validation(size=config.batch_size, rank=replica.rank, workers=replica.world_size):
        inputs = as_input(torch.from_numpy(batch.images).to(replica.device))
        with torch.no_grad():
            outputs = network.outputs(config.method, inputs, half=replica.device.type == "cuda")
        yield outputs.cpu().numpy(), batch.targets


def _copy_of_weights(method: Method) -> Weights:
    return {name: tensor.detach().cpu().clone() for name, tensor in method.state_dict().items()}
