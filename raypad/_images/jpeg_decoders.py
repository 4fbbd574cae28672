"""The libraries that decode JPEGs on a GPU, behind one interface."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Protocol

import numpy as np
import torch

# Left alone, nvImageCodec starts a thread for each core of the host, in each of the actors that share it.
_NVIMGCODEC_THREADS = 4


class JpegDecoder(Protocol):
    def wrap(self, jpeg: memoryview) -> Any:
        """A file in the form that `decode` takes. This needs no device."""

    def decode(self, wrapped: Sequence[Any]) -> Sequence[torch.Tensor | None]:
        """Each picture as it is stored (height x width x RGB), on the device.

        Neither None nor an error proves that a file is bad: a broken decoder and a full device answer in the same way.
        """


class TorchvisionDecoder:
    def __init__(self, device: str) -> None:
        from torchvision import io

        self._io = io
        self._device = device

    def wrap(self, jpeg: memoryview) -> torch.Tensor:
        return torch.frombuffer(bytearray(jpeg), dtype=torch.uint8)  # torch wants a buffer that it could write to.

    def decode(self, wrapped: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        pictures = self._io.decode_jpeg(list(wrapped), self._io.ImageReadMode.RGB, self._device)
        return [planes.permute(1, 2, 0) for planes in pictures]


class NvImageCodecDecoder:
    def __init__(self, device: str) -> None:
        from nvidia import nvimgcodec

        self._decoder = nvimgcodec.Decoder(max_num_cpu_threads=_NVIMGCODEC_THREADS)
        self._parameters = nvimgcodec.DecodeParams(apply_exif_orientation=False)
        self._device = device

    def wrap(self, jpeg: memoryview) -> np.ndarray:
        return np.frombuffer(jpeg, np.uint8)

    def decode(self, wrapped: Sequence[np.ndarray]) -> list[torch.Tensor | None]:
        images = self._decoder.decode(list(wrapped), params=self._parameters)
        return [None if image is None else self._as_tensor(image) for image in images]

    def _as_tensor(self, image: Any) -> torch.Tensor:
        if self._device == "cpu":
            return torch.from_numpy(np.array(image))
        return torch.as_tensor(image, device=self._device)  # It shares the image's memory.


_DECODERS: dict[str, Callable[[str], JpegDecoder]] = {
    "torchvision": TorchvisionDecoder,
    "nvimgcodec": NvImageCodecDecoder,
}


@cache
def jpeg_decoder(name: str, device: str) -> JpegDecoder:
    """This process's one decoder of that name."""
    return _DECODERS[name](device)
