"""Decoding plain JPEGs on the device, in batches."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from raypad._images import jpeg_decoders
from raypad._images.hardware import UNSHARED, Hardware
from raypad._images.samples import ImageSample


class _Turn(NamedTuple):
    """Rows and columns are swapped first. Axis 0 is then the rows, and axis 1 the columns."""

    swaps_axes: bool
    reversed_axes: tuple[int, ...]


_TURNS_BY_ORIENTATION = {
    2: _Turn(swaps_axes=False, reversed_axes=(1,)),
    3: _Turn(swaps_axes=False, reversed_axes=(0, 1)),
    4: _Turn(swaps_axes=False, reversed_axes=(0,)),
    5: _Turn(swaps_axes=True, reversed_axes=()),
    6: _Turn(swaps_axes=True, reversed_axes=(1,)),
    7: _Turn(swaps_axes=True, reversed_axes=(0, 1)),
    8: _Turn(swaps_axes=True, reversed_axes=(0,)),
}


def decode_on_device(
    samples: Sequence[ImageSample], decoder_name: str, device: str, hardware: Hardware = UNSHARED
) -> None:
    """Of samples that suit the device. Those that the decoder gives no picture for are left as they were."""
    decoder = jpeg_decoders.jpeg_decoder(decoder_name, device)
    synchronize = torch.get_device_module(device).synchronize
    with hardware.host_work("decode"):
        files = [decoder.wrap(sample.view[: sample.header.jpeg_length]) for sample in samples]
    with hardware.device_turn("decode", len(samples)):
        # Decoders use streams of their own. torchvision's has corrupted tensors that a queued forward pass still used.
        synchronize()
        try:
            pictures = decoder.decode(files)
        finally:
            synchronize()
        for sample, picture in zip(samples, pictures, strict=True):
            if picture is not None:
                sample.pixels = _upright(picture, sample.header.orientation)
                sample.decoder = decoder_name
        # nvImageCodec frees a picture on its own stream, so the turned copies must be complete by then.
        synchronize()


def _upright(picture: torch.Tensor, orientation: int) -> torch.Tensor:
    turn = _TURNS_BY_ORIENTATION.get(orientation)
    if turn is None:
        return picture
    if turn.swaps_axes:
        picture = picture.transpose(0, 1)
    if turn.reversed_axes:
        picture = picture.flip(turn.reversed_axes)
    return picture
