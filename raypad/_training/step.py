"""One step of training: augment a batch, send it to the device, and update the weights."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.parallel import DistributedDataParallel

from raypad._training.cropping import CropBatch
from raypad._training.tasks import TargetKind, TrainingTask
from raypad.method import Method

_WARM_UP_PARTS = 10


class TrainingBatch(NamedTuple):
    """Augmentation may put an image in another class. Its weight in the loss follows `original_targets`."""

    images: torch.Tensor
    targets: torch.Tensor
    original_targets: torch.Tensor


def augment_batch(
    method: Method, crops: CropBatch, *, seed: int, epoch: int, map_images: Callable[..., Iterator[Any]] = map
) -> TrainingBatch:
    """Each image has a generator of its own, so neither threads nor the number of workers change what is drawn."""
    generators = [np.random.default_rng((seed, epoch, number)) for number in crops.numbers]
    images = list(crops.images)
    neighbours = images[1:] + images[:1]
    augmented = list(map_images(method.augment, images, crops.targets, neighbours, generators))
    return TrainingBatch(
        images=torch.from_numpy(np.stack([image for image, _ in augmented])),
        targets=torch.from_numpy(np.stack([target for _, target in augmented])),
        original_targets=torch.tensor(crops.targets),
    )


def pinned(batch: TrainingBatch) -> TrainingBatch:
    """In page-locked memory, from which a copy to a GPU does not block."""
    return TrainingBatch(*(tensor.pin_memory() for tensor in batch))


def learning_rate_share(step: int, steps: int) -> float:
    """Of the peak: a warm-up over the first tenth, within a cosine decay."""
    warm_up = min(1, _WARM_UP_PARTS * (step + 1) / steps)
    decay = (1 + math.cos(math.pi * step / steps)) / 2
    return warm_up * decay


class NetworkTrainer:
    """A network on its device, with its optimiser. On a GPU it computes in float16, and scales the loss."""

    def __init__(self, method: Method, task: TrainingTask, device: torch.device) -> None:
        method.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._method = method
        self._forward: torch.nn.Module = method
        self._task = task
        self._device = device
        self._on_gpu = device.type == "cuda"
        self._as_input = task.as_input(device)
        self._class_weights = torch.tensor(task.class_weights, device=device)
        self._optimiser = torch.optim.AdamW(
            method.parameters(), lr=task.schedule.learning_rate, weight_decay=task.schedule.weight_decay
        )
        self._scaler = torch.GradScaler(device.type, enabled=self._on_gpu)

    def share_gradients(self) -> None:
        """With the other workers of torch's process group, from now on."""
        self._forward = DistributedDataParallel(self._method, device_ids=[self._device] if self._on_gpu else None)

    def step(self, batch: TrainingBatch, learning_rate: float) -> torch.Tensor:
        """Gives the batch's loss, which stays on the device."""
        images, targets, original_targets = (tensor.to(self._device, non_blocking=True) for tensor in batch)
        self._forward.train()
        with torch.autocast(self._device.type, torch.float16, enabled=self._on_gpu):
            outputs = self._forward(self._as_input(images))
        losses = self._method.loss(outputs.float(), targets)
        if self._task.targets is TargetKind.CLASS:
            losses = losses * self._class_weights[original_targets]
        loss = losses.mean()

        self._optimiser.param_groups[0]["lr"] = learning_rate
        self._optimiser.zero_grad()
        self._scaler.scale(loss).backward()
        self._scaler.step(self._optimiser)
        self._scaler.update()
        return loss.detach()

    def state(self) -> dict[str, Any]:
        return {
            "network": self._method.state_dict(),
            "optimiser": self._optimiser.state_dict(),
            "scaler": self._scaler.state_dict(),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self._method.load_state_dict(state["network"])
        self._optimiser.load_state_dict(state["optimiser"])
        if state["scaler"]:  # It is empty if those epochs were trained on the CPU.
            self._scaler.load_state_dict(state["scaler"])
