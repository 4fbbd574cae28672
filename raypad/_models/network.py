"""Running a network on aligned crops. Validation and scoring both come through here."""

from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import torch

from raypad._images.aligning import crop
from raypad._images.learned_finder import Finder
from raypad._images.samples import ImageSample
from raypad._models.allocator import keep_freed_memory
from raypad._models.building import read_weights, with_statistics
from raypad._models.kinds.timm import NetworkConfig, TorchNetworkConfig
from raypad._models.protocol import Outcome, Profile, Scorer, scored
from raypad.method import Method

Forward = Callable[[torch.Tensor], torch.Tensor]


def normaliser(model: NetworkConfig, device: str | torch.device) -> Forward:
    """Of uint8 batches."""
    given = model.mean or (0, 0, 0), model.std or (1, 1, 1)
    centre, spread = (torch.tensor(values, device=device).view(1, 3, 1, 1) for values in given)
    return lambda batch: batch.contiguous(memory_format=torch.channels_last).float().div_(255).sub_(centre).div_(spread)


def outputs(forward: Forward, images: torch.Tensor, *, half: bool) -> torch.Tensor:
    # By default, cuDNN's float32 is TF32, which keeps no more digits than float16.
    with (
        torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
        torch.autocast(images.device.type, torch.float16, enabled=half),
    ):
        return forward(images).float()


def on_crops(model: NetworkConfig, folder: Path, profile: Profile, score: Forward) -> Scorer:
    """A scorer from a function of normalised batches."""
    if profile.device == "cpu":
        keep_freed_memory()
    cv2.setNumThreads(torch.get_num_threads())  # OpenCV would take every core of the node, whatever Ray has granted.
    finder = Finder(read_weights(folder / model.finder), profile.device) if model.finder else None
    normalised = normaliser(model, profile.device)

    @torch.inference_mode()
    def scorer(samples: Sequence[ImageSample]) -> list[Outcome]:
        if finder:
            finder.corners(samples)  # In one batch.
        crops = [crop(sample, model.size, model.align, profile.device, finder) for sample in samples]
        values = score(normalised(torch.stack([each.pixels for each in crops]))).tolist()
        return [scored(value)._replace(whole_frame=each.whole_frame) for value, each in zip(values, crops, strict=True)]

    return scorer


def scorer(model: TorchNetworkConfig, method: Method, folder: Path, profile: Profile) -> Scorer:
    method.eval().to(profile.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    half = profile.precision == "float16"
    forward = _compiled(method, model, profile) if profile.compiled else method
    return on_crops(
        with_statistics(model), folder, profile, lambda images: method.score(outputs(forward, images, half=half))
    )


@torch.inference_mode()
def _compiled(method: Method, model: TorchNetworkConfig, profile: Profile) -> Forward:
    """It is compiled now, under the start's time limit, and for one shape: a short batch is padded."""
    size = model.batch_size or model.default_batch_size(profile)
    held = torch.zeros(size, model.size, model.size, 3, device=profile.device).permute(0, 3, 1, 2)
    compiled = torch.compile(method, dynamic=False)

    def forward(images: torch.Tensor) -> torch.Tensor:
        answers = []
        for part in images.split(size):
            held[: len(part)] = part
            answers.append(compiled(held)[: len(part)])
        return torch.cat(answers)

    outputs(forward, held.clone(), half=profile.precision == "float16")
    return forward
