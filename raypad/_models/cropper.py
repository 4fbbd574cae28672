"""From decoded photos to what a model is shown, as its config says. Only a model that aligns imports OpenCV."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch

from raypad._images.cropping import whole_frames, working_on
from raypad._images.finders import CardFinder, named_finder
from raypad._images.hardware import UNSHARED, Hardware
from raypad._images.input_shapes import InputShape
from raypad._images.patches import with_patches
from raypad._images.samples import Crop, ImageSample
from raypad._images.transfers import planes_on
from raypad._models.aligning_config import AligningConfig
from raypad._models.network_config import NetworkConfig
from raypad._models.weights import read_weights


def load_finder(config: AligningConfig, folder: Path, device: str = "cpu") -> CardFinder | None:
    """That of the model in this folder, for scoring. None if it does not align."""
    if not config.align:
        return None

    import cv2

    cv2.setNumThreads(torch.get_num_threads())  # OpenCV would take every core of the node, whatever Ray has granted.
    weights = read_weights(folder / config.finder_file) if config.finder_file else None
    return finder_for(config, weights, device)


def finder_for(
    config: AligningConfig, weights: Mapping[str, torch.Tensor] | None, device: str = "cpu"
) -> CardFinder | None:
    """`weights` are those of the model's own finder, if it has one."""
    if weights:
        from raypad._images.network_finder import finder_of

        return finder_of(weights, device)
    return named_finder(config.finder_name, device) if config.finder_name else None


@torch.inference_mode()
def crops_of(
    samples: Sequence[ImageSample],
    shape: InputShape | None,
    finder: CardFinder | None,
    device: str = "cpu",
    hardware: Hardware = UNSHARED,
) -> list[Crop]:
    """Each card, or with no finder each frame. With no shape, it has its own proportions and the photo's resolution."""
    if finder is None:
        return whole_frames(samples, shape, device, hardware)

    from raypad._images.aligning import aligned_crops

    return aligned_crops(samples, shape, finder, device, hardware)


@torch.inference_mode()
def network_inputs(
    samples: Sequence[ImageSample],
    config: NetworkConfig,
    finder: CardFinder | None,
    device: str = "cpu",
    hardware: Hardware = UNSHARED,
) -> list[Crop]:
    """Training and scoring both come through here."""
    crops = crops_of(samples, config.input_shape, finder, device, hardware)
    if not config.patches:
        return crops
    photos = planes_on(device, samples, hardware, "model")
    with working_on(device, hardware, "model", len(samples)):
        return [
            crop._replace(pixels=with_patches(crop.pixels, photo, crop.quad, config.patches))
            for crop, photo in zip(crops, photos, strict=True)
        ]
