"""Decoding plain JPEGs on the device, in batches."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch

from raypad._images.samples import ImageSample, decode_on_cpu
from raypad.errors import InputError

# By EXIF orientation: whether to swap the axes, and then which of them to reverse.
_TURNS = {2: (0, [1]), 3: (0, [0, 1]), 4: (0, [0]), 5: (1, []), 6: (1, [1]), 7: (1, [0, 1]), 8: (1, [0])}

# Height x width x RGB as stored, or None for a JPEG that the decoder refuses.
_Decoded = list[torch.Tensor | None]


def decode_on_device(samples: Sequence[ImageSample], decoder: str, device: str) -> None:
    """The caller must keep other work off the device meanwhile."""
    # Decoders use streams of their own. torchvision's has corrupted tensors that a queued forward pass still used.
    synchronize: Callable[[], None] = torch.get_device_module(device).synchronize
    synchronize()
    decoded = _DECODERS[decoder]([sample.data for sample in samples], device)
    synchronize()
    for sample, pixels in zip(samples, decoded, strict=True):
        if pixels is None:
            decode_on_cpu(sample)
        else:
            swap, reverse = _TURNS.get(sample.header.orientation, (0, []))
            pixels = pixels.transpose(0, 1) if swap else pixels
            sample.pixels = pixels.flip(reverse) if reverse else pixels
            sample.decoder = decoder


def _by_torchvision(files: Sequence[bytes], device: str) -> _Decoded:
    from torchvision.io import ImageReadMode, decode_jpeg

    encoded = [torch.frombuffer(bytearray(data), dtype=torch.uint8) for data in files]
    try:
        return [planes.permute(1, 2, 0) for planes in decode_jpeg(encoded, ImageReadMode.RGB, device)]
    except (torch.OutOfMemoryError, torch.AcceleratorError):
        raise
    except RuntimeError:  # One JPEG that it refuses takes its batch with it.
        return [None] if len(files) == 1 else [_by_torchvision([data], device)[0] for data in files]


@cache
def _nvimgcodec() -> tuple[Any, Any]:
    try:
        from nvidia import nvimgcodec
    except ImportError:
        raise InputError(
            "A GPU node lacks nvImageCodec. Install raypad[gpu] on every node, or give --decoder torchvision."
        ) from None
    return nvimgcodec.Decoder(), nvimgcodec.DecodeParams(apply_exif_orientation=False)


def _by_nvimgcodec(files: Sequence[bytes], device: str) -> _Decoded:
    decoder, params = _nvimgcodec()
    images = decoder.decode(list(files), params=params)
    return [
        None if image is None else torch.as_tensor(image if device == "cuda" else np.array(image), device=device)
        for image in images
    ]


_DECODERS = {"torchvision": _by_torchvision, "nvimgcodec": _by_nvimgcodec}
