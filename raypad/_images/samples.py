"""Images on their way to a model: decoded once, by the decoder that the profile names."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from PIL import ExifTags

from raypad._images.decode import Pixels, UndecodableError, decode, open_header
from raypad._images.quads import Quad

_BATCH_PIXELS = 200_000_000


class ImageHeader(NamedTuple):
    """`suits_device` is for a whole, plain JPEG. It rests on the bytes alone, so an image always gets one decoder."""

    area: int = 0
    suits_device: bool = False
    orientation: int = 1


@dataclass
class ImageSample:
    """Once decoded it has `pixels` (H x W x RGB, uint8: an array, or a tensor on the device) or a `failure`.

    Models that want the same resized copy share it through `derived`.
    """

    source: bytes | Callable[[], bytes]
    quad: Quad | None = None
    name: str = ""
    pixels: Any = None
    failure: str | None = None
    decoder: str | None = None
    derived: dict[object, Any] = field(default_factory=dict)

    @property
    def data(self) -> bytes:
        return self.source() if callable(self.source) else self.source

    @cached_property
    def header(self) -> ImageHeader:
        try:
            image = open_header(data := self.data)
        except UndecodableError:
            return ImageHeader()
        plain = image.format == "JPEG" and image.mode == "RGB" and not image.info.get("progressive")
        # A GPU decoder fills in a JPEG that was cut short, where Pillow refuses it.
        if plain and data.rstrip(b"\0").endswith(b"\xff\xd9"):
            with suppress(Exception):  # Damaged EXIF data is left to the CPU's decoder, which names the fault.
                return ImageHeader(image.width * image.height, True, image.getexif().get(ExifTags.Base.Orientation, 1))
        return ImageHeader(image.width * image.height)

    def array(self) -> Pixels:
        """A copy in main memory, which the caller may change."""
        return self.pixels.copy() if hasattr(self.pixels, "copy") else self.pixels.cpu().contiguous().numpy().copy()  # type: ignore[no-any-return]


def batches(samples: Iterable[ImageSample], size: int) -> Iterator[list[ImageSample]]:
    """Up to `size` at a time, and fewer where their pixels would crowd memory."""
    batch: list[ImageSample] = []
    pixels = 0
    for sample in samples:
        area = sample.header.area
        if batch and (len(batch) == size or pixels + area > _BATCH_PIXELS):
            yield batch
            batch, pixels = [], 0
        batch.append(sample)
        pixels += area
    if batch:
        yield batch


def decode_on_cpu(sample: ImageSample) -> None:
    try:
        sample.pixels = decode(sample.data)
        sample.decoder = "pillow"
    except UndecodableError as error:
        sample.failure = str(error)
