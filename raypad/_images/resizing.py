"""Resizing and centre-cropping a picture, on either device. A picture is 3 x height x width bytes."""

import platform

import torch
from torch.nn import functional

from raypad._images.input_shapes import InputShape, Interpolation

# Where torch has vector code that resizes bytes. Elsewhere floats are quicker.
_HAS_AVX2 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
_CPU_RESIZES_BYTES = _HAS_AVX2 or platform.machine() in ("aarch64", "arm64")

_LANCZOS_LOBES = 3
_MOST_RESIZED_SIDE = 16_384


def fitted(planes: torch.Tensor, shape: InputShape) -> torch.Tensor:
    """The picture as an input of this shape."""
    height, width = shape.resized_size(planes.shape[1], planes.shape[2])
    if max(height, width) > _MOST_RESIZED_SIDE:  # A thin strip would fill the memory with what the crop then drops.
        planes = _middle(planes, _MOST_RESIZED_SIDE / height, _MOST_RESIZED_SIDE / width)
        height, width = shape.resized_size(planes.shape[1], planes.shape[2])
    return _centre_crop(resized(planes, height, width, shape.interpolation, antialias=shape.antialias), shape)


def _middle(planes: torch.Tensor, height_share: float, width_share: float) -> torch.Tensor:
    _, height, width = planes.shape
    top = max(0, int(height * (1 - height_share) / 2))
    left = max(0, int(width * (1 - width_share) / 2))
    return planes[:, top : height - top, left : width - left]


def _centre_crop(planes: torch.Tensor, shape: InputShape) -> torch.Tensor:
    """A picture that is too small is first padded with black, as torchvision does."""
    missing_rows = max(0, shape.height - planes.shape[1])
    missing_columns = max(0, shape.width - planes.shape[2])
    if missing_rows or missing_columns:
        sides = (missing_columns // 2, (missing_columns + 1) // 2, missing_rows // 2, (missing_rows + 1) // 2)
        planes = functional.pad(planes, sides)
    top = shape.crop_start(planes.shape[1] - shape.height)
    left = shape.crop_start(planes.shape[2] - shape.width)
    return planes[:, top : top + shape.height, left : left + shape.width]


def resized(
    planes: torch.Tensor,
    height: float,
    width: float,
    interpolation: Interpolation = "bilinear",
    *,
    antialias: bool = True,
) -> torch.Tensor:
    """It equals torchvision's resize, which is slow to import. That is Pillow's, or without `antialias` OpenCV's."""
    size = (max(1, round(height)), max(1, round(width)))
    if planes.shape[1:] == size:
        return planes
    if interpolation == "lanczos":
        return _lanczos(planes, *size)
    # With this stride for the batch, torch sees that interleaved pixels are channels-last, and does not repack them.
    batch = planes.as_strided((1, *planes.shape), (planes.numel(), *planes.stride()))
    if interpolation == "nearest":
        return torch.as_tensor(functional.interpolate(batch, size, mode="nearest-exact")[0])
    if planes.device.type == "cpu" and _CPU_RESIZES_BYTES:
        return torch.as_tensor(functional.interpolate(batch, size, mode=interpolation, antialias=antialias)[0])
    floats = functional.interpolate(batch.float(), size, mode=interpolation, antialias=antialias)[0]
    return _as_bytes(floats, may_overshoot=interpolation == "bicubic")


def _as_bytes(floats: torch.Tensor, *, may_overshoot: bool) -> torch.Tensor:
    if may_overshoot:
        floats.clamp_(0, 255)
    return floats.round_().to(torch.uint8)


def _lanczos(planes: torch.Tensor, height: int, width: int) -> torch.Tensor:
    """torch has this filter only on the CPU. As in Pillow, each row is resized to bytes, and then each column."""
    across = _lanczos_weights(planes.shape[2], width, planes.device)
    down = _lanczos_weights(planes.shape[1], height, planes.device)
    narrowed = _as_bytes(planes.float() @ across.T, may_overshoot=True)
    return _as_bytes(down @ narrowed.float(), may_overshoot=True)


def _lanczos_weights(length: int, new_length: int, device: torch.device) -> torch.Tensor:
    """How much each new pixel (a row) takes from each old one (a column)."""
    step = length / new_length
    old_centres = torch.arange(0.5, length, device=device)
    new_centres = torch.arange(0.5, new_length, device=device) * step
    distances = (old_centres - new_centres.unsqueeze(1)) / max(1, step)
    weights = torch.sinc(distances) * torch.sinc(distances / _LANCZOS_LOBES)
    weights.masked_fill_(distances.abs() >= _LANCZOS_LOBES, 0)
    return weights / weights.sum(dim=1, keepdim=True)
