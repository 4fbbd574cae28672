"""Running a network on crops of one shape. Validation and scoring both come through here."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch

from raypad._images.hardware import Hardware
from raypad._images.samples import Crop, ImageSample
from raypad._models.allocator import keep_freed_memory
from raypad._models.cropper import load_finder, network_inputs
from raypad._models.network_config import NetworkConfig
from raypad._models.protocol import Outcome, Profile, scored
from raypad._models.staged_scorer import StagedScorer
from raypad._runtime.console import counted
from raypad.errors import InputError
from raypad.method import _log_odds

Forward = Callable[[torch.Tensor], torch.Tensor]


def normaliser(config: NetworkConfig, device: str | torch.device) -> Forward:
    """From a batch of bytes to the floats that the network takes, in channels-last order."""
    mean = torch.tensor(config.mean or (0, 0, 0), device=device).view(1, 3, 1, 1)
    std = torch.tensor(config.std or (1, 1, 1), device=device).view(1, 3, 1, 1)

    def normalise(batch: torch.Tensor) -> torch.Tensor:
        floats = batch.contiguous(memory_format=torch.channels_last).float()
        return floats.div_(255).sub_(mean).div_(std)

    return normalise


def outputs(forward: Forward, images: torch.Tensor, *, half: bool) -> torch.Tensor:
    # By default, cuDNN's float32 is TF32, which keeps no more digits than float16.
    with (
        torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
        torch.autocast(images.device.type, torch.float16, enabled=half),
    ):
        return forward(images).float()


def blank_batch(images: int, config: NetworkConfig, device: str) -> torch.Tensor:
    """Zeros in the shape and the order in memory of a normalised batch."""
    shape = config.input_shape
    height = (1 + (config.patches or 0)) * shape.height
    channels_last = torch.zeros(images, height, shape.width, 3, device=device)
    return channels_last.permute(0, 3, 1, 2)


def scores_from(logits: torch.Tensor, config: NetworkConfig) -> torch.Tensor:
    """Each image's score, from a network's outputs: the log-odds of attack, or with no classes its one number."""
    logits = logits.reshape(logits.shape[0], -1)
    count = logits.shape[1]
    if count != config.output_count:
        raise InputError(
            f"{config.weights} gives {counted(count, 'value')} per image, and model.yaml lists {len(config.classes)} "
            "classes. List a class for each logit, in the network's order, or none for a single logit."
        )
    if config.classes:
        return _log_odds(logits, config.classes)
    return logits[:, 0].double()


def stacked(pictures: Sequence[torch.Tensor]) -> torch.Tensor:
    """As a batch with the channels last in memory, as networks want them, which saves a pass over it."""
    return torch.stack([picture.permute(1, 2, 0) for picture in pictures]).permute(0, 3, 1, 2)


def outcomes_of(scores: Sequence[float], crops: Sequence[Crop]) -> list[Outcome]:
    """Each score, with how its crop was found."""
    return [scored(score).of_crop(crop) for score, crop in zip(scores, crops, strict=True)]


class NetworkScorer(StagedScorer[list[Crop]]):
    """Crops images as the config says, and gives them to `score`, a function of normalised batches.

    One that `takes_bytes` gets the batches as they are.
    """

    def __init__(
        self, config: NetworkConfig, folder: Path, profile: Profile, score: Forward, *, takes_bytes: bool = False
    ) -> None:
        if profile.device == "cpu":
            keep_freed_memory()
        self._score = score
        self._config = config
        self._device = profile.device
        self._normalise = None if takes_bytes else normaliser(config, profile.device)
        self._finder = load_finder(config, folder, profile.device)

    def prepare(self, samples: Sequence[ImageSample], hardware: Hardware) -> list[Crop]:
        return network_inputs(samples, self._config, self._finder, self._device, hardware)

    @torch.inference_mode()
    def run(self, prepared: list[Crop]) -> list[Outcome]:
        batch = stacked([crop.pixels for crop in prepared])
        if self._normalise:
            batch = self._normalise(batch)
        return outcomes_of(self._score(batch).tolist(), prepared)
