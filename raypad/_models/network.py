"""Running a network on square crops. Validation and scoring both come through here."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch

from raypad._images.cropping import whole_frames
from raypad._images.hardware import Hardware
from raypad._images.samples import Crop, ImageSample
from raypad._models.allocator import keep_freed_memory
from raypad._models.network_config import NetworkConfig
from raypad._models.protocol import Outcome, Profile, scored
from raypad._models.staged_scorer import StagedScorer
from raypad._models.weights import read_weights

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


class NetworkScorer(StagedScorer[list[Crop]]):
    """Crops images as the config says, and gives them to `score`, a function of normalised batches."""

    def __init__(self, config: NetworkConfig, folder: Path, profile: Profile, score: Forward) -> None:
        if profile.device == "cpu":
            keep_freed_memory()
        self._score = score
        self._normalise = normaliser(config, profile.device)
        self._crop = _cropper(config, folder, profile.device)

    @torch.inference_mode()
    def prepare(self, samples: Sequence[ImageSample], hardware: Hardware) -> list[Crop]:
        return self._crop(samples, hardware=hardware)

    @torch.inference_mode()
    def run(self, prepared: list[Crop]) -> list[Outcome]:
        # Stacked with the channels last, as the network wants them, which saves a pass over the batch.
        batch = torch.stack([crop.pixels.permute(1, 2, 0) for crop in prepared]).permute(0, 3, 1, 2)
        scores = self._score(self._normalise(batch)).tolist()
        return [
            scored(score)._replace(whole_frame=crop.whole_frame) for score, crop in zip(scores, prepared, strict=True)
        ]


def _cropper(config: NetworkConfig, folder: Path, device: str) -> Callable[..., list[Crop]]:
    """Only a model that aligns imports OpenCV."""
    if not config.align:
        return partial(whole_frames, size=config.size, device=device)

    import cv2

    from raypad._images.aligning import EdgeFinder, aligned_crops
    from raypad._images.learned_finder import Finder

    cv2.setNumThreads(torch.get_num_threads())  # OpenCV would take every core of the node, whatever Ray has granted.
    finder = Finder(read_weights(folder / config.finder), device) if config.finder else EdgeFinder()
    return partial(aligned_crops, size=config.size, finder=finder, device=device)
