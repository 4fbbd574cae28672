"""Images on their way to a model: decoded once, by the decoder that the profile names."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from raypad._images.decode import MOST_BYTES, MOST_PIXELS, Pixels, UndecodableError, decode, open_header
from raypad._images.detections import Detection
from raypad._images.input_shapes import InputShape
from raypad._images.jpeg_markers import read_plain_jpeg
from raypad._images.quads import Quad

if TYPE_CHECKING:
    import torch

_BATCH_PIXELS = 128 * 1920 * 1080


class ImageHeader(NamedTuple):
    """What the bytes say before they are decoded. Only they choose the decoder, so an image always gets the same one.

    `suits_device` is for a whole, plain JPEG, which ends after `jpeg_length` bytes and has this EXIF `orientation`.
    """

    area: int = 0
    suits_device: bool = False
    orientation: int = 1
    jpeg_length: int = 0


class Crop(NamedTuple):
    """`pixels` is 3 x height x width, uint8. Models share them, so none may change them.

    `whole_frame` says that a card was looked for and not found, or only doubtfully. `confidence` is the finder's,
    and `quad` is where the crop lies in the photo, unless it is all of it.
    """

    pixels: "torch.Tensor"
    whole_frame: bool | None
    confidence: float | None = None
    quad: np.ndarray | None = None


class CropKey(NamedTuple):
    """`finder` is the key of the finder that the crop is aligned by, or None for the whole frame."""

    shape: InputShape
    finder: bytes | None


@dataclass
class ImageSample:
    """One image of a dataset, and what has been made from it, which the models that score it share.

    Once decoded it has a `failure`, or else `pixels` and the name of their `decoder`. The pixels are
    height x width x RGB in uint8: an array from Pillow, or a tensor from the device's decoder.
    """

    source: bytes | memoryview | Callable[[], bytes]
    quad: Quad | None = None
    name: str = ""
    pixels: Any = None
    failure: str | None = None
    decoder: str | None = None
    uploaded: "torch.Tensor | None" = None  # An array's copy on the device.
    detections: dict[bytes, Detection] = field(default_factory=dict)  # By the finder's key.
    crops: dict[CropKey, Crop] = field(default_factory=dict)

    @property
    def data(self) -> bytes:
        """The file. Where a copy is not needed, `view` makes none."""
        return self.source() if callable(self.source) else bytes(self.source)

    @property
    def view(self) -> memoryview:
        source = self.source() if callable(self.source) else self.source
        return memoryview(source).cast("B")

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the file, by which the store knows it."""
        return hashlib.sha256(self.view).hexdigest()

    @cached_property
    def header(self) -> ImageHeader:
        view = self.view
        jpeg = read_plain_jpeg(view)
        if jpeg and jpeg.width * jpeg.height <= MOST_PIXELS and len(view) <= MOST_BYTES:
            area = jpeg.width * jpeg.height
            return ImageHeader(area, suits_device=True, orientation=jpeg.orientation, jpeg_length=jpeg.length)
        try:
            image = open_header(self.data)
        except (UndecodableError, MemoryError):  # Decoding meets the fault again, and deals with it.
            return ImageHeader()
        return ImageHeader(image.width * image.height)

    @property
    def needs_decoding(self) -> bool:
        return self.pixels is None and self.failure is None

    def array(self) -> Pixels:
        """A copy in main memory, which the caller may change."""
        if isinstance(self.pixels, np.ndarray):
            return self.pixels.copy()
        # Reordering planar pixels is far quicker on the device than after the transfer.
        return np.array(self.pixels.contiguous().cpu().numpy())

    def drop_pixels(self) -> None:
        """Free the memory of a decoded image. It can be decoded again."""
        self.pixels = None
        self.uploaded = None
        self.crops.clear()


def batches(samples: Iterable[ImageSample], size: int) -> Iterator[list[ImageSample]]:
    """Up to `size` at a time, and fewer where their pixels would crowd memory."""
    batch: list[ImageSample] = []
    pixel_count = 0
    for sample in samples:
        is_full = len(batch) == size or pixel_count + sample.header.area > _BATCH_PIXELS
        if batch and is_full:
            yield batch
            batch = []
            pixel_count = 0
        batch.append(sample)
        pixel_count += sample.header.area
    if batch:
        yield batch


def decode_on_cpu(sample: ImageSample) -> None:
    try:
        sample.pixels = decode(sample.data)
    except UndecodableError as error:
        sample.failure = str(error)
    else:
        sample.decoder = "pillow"
