"""The keys of `model.yaml` that do what an image processor of transformers does.

Each class of processor reads its settings in its own way, so the keys are checked against what it makes of a picture.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import torch
from PIL import Image

from raypad._images.input_shapes import InputShape, Size
from raypad._images.resizing import fitted
from raypad.errors import InputError

_PICTURE_SHAPE = (301, 422, 3)
_INTERPOLATIONS = ("bilinear", "bicubic", "lanczos", "nearest")
_MOST_MEAN_DIFFERENCE = 0.5  # in levels of 255
_IMAGENET_CROP = 224 / 256


def keys_of_colours(processor: Any, *, is_bgr: bool) -> dict[str, Any]:
    """`mean` and `std`, from what becomes of black and of white."""
    black, white = (_centre_of_flat_picture(processor, level, is_bgr=is_bgr) for level in (0, 255))
    std = 1 / (white - black)
    return {"mean": _rounded(-black * std), "std": _rounded(std)}


def keys_of_shape(processor: Any, *, is_bgr: bool) -> dict[str, Any]:
    noise = np.random.default_rng(0).integers(0, 256, _PICTURE_SHAPE, np.uint8)
    colours = keys_of_colours(processor, is_bgr=is_bgr)
    mean, std = (torch.tensor(colours[key]).view(3, 1, 1) for key in ("mean", "std"))
    expected = (_processed(processor, noise, is_bgr=is_bgr) * std + mean) * 255
    _, height, width = expected.shape

    planes = torch.from_numpy(noise).permute(2, 0, 1)

    def difference(keys: dict[str, Any]) -> float:
        return float((fitted(planes, InputShape(height, width, **keys)) - expected).abs().mean())

    candidates = [
        {"resize": resize, "interpolation": interpolation, "crop_rounding": "down"}
        for resize, interpolation in product(_possible_resizes(processor), _INTERPOLATIONS)
    ]
    closest = min(candidates, key=difference, default=None)
    if closest is None or difference(closest) > _MOST_MEAN_DIFFERENCE:
        raise InputError(
            f"raypad cannot resize pictures as its {type(processor).__name__} does. Say how to, with 'size', and for "
            "a centre crop 'resize'."
        )
    return closest | {"size": (height, width)}


def _possible_resizes(processor: Any) -> Iterator[Size | None]:
    """Nothing is possible for one that keeps each picture's own proportions or size."""
    size = processor.size
    share = getattr(processor, "crop_pct", None) or _IMAGENET_CROP
    if not processor.do_resize:
        return
    if size.height and size.width:
        yield size.height, size.width
        yield int(size.height / share), int(size.width / share)
    elif size.shortest_edge:
        yield size.shortest_edge, size.shortest_edge
        if getattr(processor, "do_center_crop", False) or hasattr(processor, "crop_pct"):
            yield size.shortest_edge
            yield int(size.shortest_edge / share)


def _centre_of_flat_picture(processor: Any, level: int, *, is_bgr: bool) -> torch.Tensor:
    processed = _processed(processor, np.full(_PICTURE_SHAPE, level, np.uint8), is_bgr=is_bgr)
    _, height, width = processed.shape
    return processed[:, height // 2, width // 2].double()


def _processed(processor: Any, pixels: np.ndarray, *, is_bgr: bool) -> torch.Tensor:
    """With the channels in the order RGB."""
    planes: torch.Tensor = processor(Image.fromarray(pixels), return_tensors="pt")["pixel_values"][0]
    return planes.flip(0) if is_bgr else planes


def _rounded(values: torch.Tensor) -> tuple[float, ...]:
    return tuple(float(f"{value:.6g}") for value in values.tolist())
