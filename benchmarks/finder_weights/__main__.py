"""Makes the shipped card finder again: python -m benchmarks.finder_weights DLC_FOLDER OUT_FOLDER

The types of document join the training in stages, and each stage leaves its weights in OUT_FOLDER. So the earlier ones
can be measured on types that they never saw, and the last is the one that ships. Run it again to resume.
`torchrun --nproc-per-node 3 -m` in place of `python -m` shares the work among three cores.
"""

import argparse
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import safetensors.torch
import timm
import torch
from torch import distributed
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from benchmarks.card_photos import read_photos
from benchmarks.finder_weights.muon import Muon
from benchmarks.finder_weights.scenes import Scenes
from raypad._images.card_network import CardNetwork
from raypad._images.finders import CARDS
from raypad._training.finder_losses import losses


@dataclass(frozen=True)
class Stage:
    name: str
    last_step: int
    left_out: tuple[str, ...] = ()


STAGES = (
    Stage("two-types", 350, left_out=("fin_id", "esp_id", "grc_passport")),
    Stage("three-types", 1000, left_out=("esp_id", "grc_passport")),
    Stage(CARDS, 2400),
)
BACKBONE = "mobilenetv3_small_100.lamb_in1k"
BATCHES_PER_STEP = 3
BATCH_SIZE = 16
LEARNING_RATE = 4e-3
BACKBONE_SHARE = 0.6  # Of the learning rate.
WARM_UP_STEPS = 30
STEPS_PER_CHECKPOINT = 50


class Trainer:
    """What ships is a running average of the network's weights."""

    def __init__(self) -> None:
        torch.manual_seed(0)
        self.network = CardNetwork()
        # timm has the same tensors in the same order, and then those of its classifier.
        pretrained = timm.create_model(BACKBONE, pretrained=True).state_dict().values()
        for own, theirs in zip(self.network.backbone.state_dict().values(), pretrained, strict=False):
            own.copy_(theirs.view_as(own))
        self.network.to(memory_format=torch.channels_last)
        self.network.freeze_first_layers()
        self.average = AveragedModel(self.network, multi_avg_fn=get_ema_multi_avg_fn(0.985), use_buffers=True)

        self.weights = []
        matrices = []
        others = []
        for name, weight in self.network.named_parameters():
            if weight.requires_grad:
                self.weights.append(weight)
                group = {"params": [weight], "share": BACKBONE_SHARE if name.startswith("backbone") else 1}
                (matrices if weight.ndim > 1 else others).append(group)
        self.optimisers = (Muon(matrices), torch.optim.AdamW(others, betas=(0.9, 0.99), weight_decay=0, fused=True))

    def step(self, batches: list[tuple[np.ndarray, np.ndarray]], learning_rate: float) -> dict[str, float]:
        """Returns the parts of the last batch's loss."""
        self.network.zero_grad()
        for views, targets in batches:
            outputs = self.network(torch.from_numpy(views).permute(0, 3, 1, 2) / 255)
            parts = losses(outputs, torch.from_numpy(targets))
            (sum(parts.values()).mean() / BATCHES_PER_STEP).backward()
        if distributed.is_initialized():
            self._add_up_gradients()
        torch.nn.utils.clip_grad_norm_(self.weights, 3, foreach=True)
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = learning_rate * group["share"]
            optimiser.step()
        self.average.update_parameters(self.network)
        return {name: part.mean().item() for name, part in parts.items()}

    def _add_up_gradients(self) -> None:
        gradients = torch.cat([weight.grad.flatten() for weight in self.weights])
        distributed.all_reduce(gradients)
        for weight, total in zip(self.weights, gradients.split([each.numel() for each in self.weights]), strict=True):
            weight.grad.copy_(total.view(weight.shape))

    def save(self, path: Path, steps_done: int) -> None:
        states = [part.state_dict() for part in (self.network, self.average, *self.optimisers)]
        torch.save((steps_done, states), path.with_suffix(".new"))
        path.with_suffix(".new").replace(path)

    def resume(self, path: Path) -> int:
        """Returns the steps that are done."""
        steps_done, states = torch.load(path)
        for part, state in zip((self.network, self.average, *self.optimisers), states, strict=True):
            part.load_state_dict(state)
        return steps_done


def write_weights(network: torch.nn.Module, path: Path) -> None:
    """Matrices go in float16. Some of the backbone's variances are too small for that."""
    weights = network.state_dict()
    compact = {name: (tensor.half() if tensor.ndim > 1 else tensor).contiguous() for name, tensor in weights.items()}
    safetensors.torch.save_file(compact, path)


def learning_rate_at(step: int) -> float:
    """It is level until the last stage, and falls to nothing over that."""
    warm_up = (step + 1) / WARM_UP_STEPS
    decay = (STAGES[-1].last_step - step) / (STAGES[-1].last_step - STAGES[-2].last_step)
    return LEARNING_RATE * min(1, warm_up, decay)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder whose manifest.csv has filename, document and quad")
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    torch.set_flush_denormal(True)
    rank = int(os.environ.get("RANK", 0))
    processes = int(os.environ.get("WORLD_SIZE", 1))
    if processes not in (1, BATCHES_PER_STEP):
        parser.error(f"run it in one process or in {BATCHES_PER_STEP}")
    if processes > 1:
        distributed.init_process_group("gloo")

    photos = read_photos(arguments.photos)
    arguments.out.mkdir(parents=True, exist_ok=True)
    checkpoint = arguments.out / "checkpoint.pt"
    trainer = Trainer()
    step = trainer.resume(checkpoint) if checkpoint.exists() else 0
    totals: Counter[str] = Counter()
    for stage in STAGES:
        if step >= stage.last_step:
            continue
        seen = [photo for photo in photos if photo.design not in stage.left_out]
        scenes = Scenes(seen, np.random.default_rng((step, rank)))
        while step < stage.last_step:
            batches = [scenes.batch(BATCH_SIZE) for _ in range(BATCHES_PER_STEP // processes)]
            totals.update(trainer.step(batches, learning_rate_at(step)))
            step += 1
            if rank == 0 and step % STEPS_PER_CHECKPOINT == 0:
                write_weights(trainer.average.module, arguments.out / f"{stage.name}.safetensors")
                trainer.save(checkpoint, step)
                means = ", ".join(f"{name} {total / STEPS_PER_CHECKPOINT:.3f}" for name, total in totals.items())
                print(f"step {step}: {means}", flush=True)
                totals.clear()


if __name__ == "__main__":
    main()
