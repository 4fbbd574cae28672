"""What each Ray Train worker runs."""

import math
import tempfile
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import ray
import ray.train
import ray.train.torch
import torch
from torch import distributed

from raypad._models import network
from raypad._models.allocator import keep_freed_memory
from raypad._models.training_record import Epoch
from raypad._training.tasks import TrainingTask
from raypad.method import Method

STATE = "state.pt"
_SHUFFLED_BATCHES = 8


@dataclass(frozen=True)
class WorkerConfig:
    """`start` is the network. Every worker takes `steps` steps an epoch, or the others would hang."""

    course: TrainingTask
    start: Any
    steps: int
    batch_size: int
    seed: int
    threads: int
    training_progress: Any


def _rate(step: int, steps: int) -> float:
    """A warm-up over the first tenth, within a cosine decay."""
    return min(1, 10 * (step + 1) / steps) * (1 + math.cos(math.pi * step / steps)) / 2


def train_loop(config: Mapping[str, Any]) -> None:
    lesson: WorkerConfig = ray.get(config["lesson"])
    context, device = ray.train.get_context(), ray.train.torch.get_device()
    schedule, leads, workers = lesson.course.schedule, context.get_world_rank() == 0, context.get_world_size()
    torch.set_num_threads(lesson.threads)
    if device.type == "cpu":
        keep_freed_memory()
    plain = lesson.start.to(device, memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(plain.parameters(), schedule.learning_rate, weight_decay=schedule.weight_decay)
    scaler = torch.GradScaler(device.type, enabled=device.type == "cuda")
    parts: dict[str, Any] = {"network": plain, "optimiser": optimiser, "scaler": scaler}
    history: list[Epoch] = []
    best = None
    if checkpoint := ray.train.get_checkpoint():
        state = read_state(checkpoint)
        history, best = list(map(Epoch.model_validate, state["history"])), state["best"]
        for name, part in parts.items():
            part.load_state_dict(state[name])
    shared = ray.train.torch.prepare_model(plain)
    weights, images = torch.tensor(lesson.course.class_weights, device=device), lesson.batch_size * workers
    normalised = network.normaliser(lesson.course.model, device)

    for epoch in range(len(history), schedule.epochs):
        torch.manual_seed(hash((lesson.seed, epoch, context.get_world_rank())))
        started, total = time.monotonic(), torch.zeros((), device=device)
        shared.train()
        for step, batch in enumerate(_batches(plain, lesson, epoch), epoch * lesson.steps):
            optimiser.param_groups[0]["lr"] = schedule.learning_rate * _rate(step, schedule.epochs * lesson.steps)
            with torch.autocast(device.type, torch.float16, enabled=device.type == "cuda"):
                outputs = shared(normalised(batch["image"].permute(0, 3, 1, 2)))
            losses = plain.loss(outputs.float(), batch["target"])
            loss = (losses * weights[batch["drawn as"]] if len(weights) else losses).mean()
            optimiser.zero_grad()
            scaler.scale(loss).backward()
            scaler.step(optimiser)
            scaler.update()
            total += loss.detach()
            if leads:
                lesson.training_progress.trained.remote((step + 1) * images, history)
        distributed.all_reduce(total)
        mean_loss, seconds = float(total) / lesson.steps / workers, time.monotonic() - started
        history.append(_validated(plain, lesson, epoch + 1, mean_loss, lesson.steps * images / seconds))
        if min(history, key=Epoch._merit) is history[-1]:
            best = {name: tensor.detach().cpu().clone() for name, tensor in plain.state_dict().items()}
        with tempfile.TemporaryDirectory() as folder:
            if leads:
                state = {name: part.state_dict() for name, part in parts.items()}
                torch.save(
                    state | {"best": best, "history": [each.model_dump() for each in history]}, Path(folder, STATE)
                )
            ray.train.report({"epoch": epoch + 1}, ray.train.Checkpoint.from_directory(folder) if leads else None)
        if leads:
            # A report is only queued. An epoch is announced once the controller has recorded it, to resume from.
            ray.train.get_all_reported_checkpoints()
            ray.get(lesson.training_progress.trained.remote((epoch + 1) * lesson.steps * images, history))


def read_state(checkpoint: Any) -> dict[str, Any]:
    with checkpoint.as_directory() as folder:
        return dict(torch.load(Path(folder, STATE), map_location="cpu", weights_only=True))


def _batches(method: Method, lesson: WorkerConfig, epoch: int) -> Iterator[Any]:
    """An image that augmentation puts in another class keeps the weight of the one that it was drawn as."""
    with ThreadPoolExecutor(lesson.threads) as pool:

        def collate(batch: dict[str, np.ndarray]) -> dict[str, torch.Tensor]:
            randoms = [np.random.default_rng((lesson.seed, epoch, number)) for number in batch["number"]]
            given = list(batch["image"])
            changed = pool.map(method.augment, given, batch["target"], given[1:] + given[:1], randoms)
            images, targets = (torch.from_numpy(np.stack(column)) for column in zip(*changed, strict=True))
            return {"image": images, "target": targets, "drawn as": torch.tensor(batch["target"])}

        batches = ray.train.get_dataset_shard("train").iter_torch_batches(
            batch_size=lesson.batch_size,
            collate_fn=collate,
            drop_last=True,
            prefetch_batches=2,
            local_shuffle_buffer_size=_SHUFFLED_BATCHES * lesson.batch_size,
            local_shuffle_seed=lesson.seed + epoch,
        )
        device = ray.train.torch.get_device()
        yield from ({name: tensor.to(device) for name, tensor in batch.items()} for batch in batches)


def _validated(plain: Any, lesson: WorkerConfig, epoch: int, loss: float, speed: float) -> Epoch:
    """Ray's equal shares would drop a few images, so each worker sees all and scores its own."""
    context, device = ray.train.get_context(), ray.train.torch.get_device()
    for buffer in plain.buffers():  # Batch statistics differ by worker, and the first one's are kept.
        distributed.broadcast(buffer, 0)
    plain.eval()
    own, normalised = [], network.normaliser(lesson.course.model, device)
    for batch in ray.train.get_dataset_shard("validation").iter_batches(batch_size=lesson.batch_size):
        if (mine := batch["number"] % context.get_world_size() == context.get_world_rank()).any():
            images = normalised(torch.from_numpy(batch["image"][mine]).to(device).permute(0, 3, 1, 2))
            with torch.no_grad():
                outputs = network.outputs(plain, images, half=device.type == "cuda")
            own.append((outputs.cpu().numpy(), batch["target"][mine]))
    gathered: list[Any] = [None] * context.get_world_size()
    distributed.all_gather_object(gathered, own)
    columns = zip(*(pair for part in gathered for pair in part), strict=True)
    rates, thresholds = lesson.course.judge(plain, *(torch.from_numpy(np.concatenate(c)).to(device) for c in columns))
    return Epoch(
        epoch=epoch,
        loss=loss if math.isfinite(loss) else None,
        images_per_second=speed,
        rates=rates,
        thresholds=thresholds,
    )
