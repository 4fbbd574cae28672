"""Images on their way to a model: decoded once, by the decoder that the profile names."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from PIL import ExifTags

from raypad._datasets.quads import Quad
from raypad._images.decode import Pixels, UndecodableError, decode, open_header

_BATCH_PIXELS = 200_000_000

# By EXIF orientation: whether to swap the axes, and then which of them to reverse.
_TURNS = {2: (0, [1]), 3: (0, [0, 1]), 4: (0, [0]), 5: (1, []), 6: (1, [1]), 7: (1, [0, 1]), 8: (1, [0])}


@dataclass
class Photo:
    """Once decoded it has `pixels` (H x W x RGB, uint8: an array, or a tensor on the device) or a `failure`.

    Models that want the same resized copy share it through `derived`.
    """

    source: bytes | Callable[[], bytes]
    quad: Quad | None = None
    name: str = ""
    pixels: Any = None
    failure: str | None = None
    derived: dict[object, Any] = field(default_factory=dict)

    @property
    def data(self) -> bytes:
        return self.source() if callable(self.source) else self.source

    def array(self) -> Pixels:
        """A copy in main memory, which the caller may change."""
        return self.pixels.copy() if hasattr(self.pixels, "copy") else self.pixels.cpu().contiguous().numpy().copy()  # type: ignore[no-any-return]


def batches(photos: Iterable[Photo], size: int) -> Iterator[list[Photo]]:
    """Up to `size` at a time, and fewer where their pixels would crowd memory."""
    batch: list[Photo] = []
    pixels = 0
    for photo in photos:
        area = 0
        with suppress(UndecodableError):
            width, height = open_header(photo.data).size
            area = width * height
        if batch and (len(batch) == size or pixels + area > _BATCH_PIXELS):
            yield batch
            batch, pixels = [], 0
        batch.append(photo)
        pixels += area
    if batch:
        yield batch


def decode_on_cpu(photo: Photo) -> None:
    try:
        photo.pixels = decode(photo.data)
    except UndecodableError as error:
        photo.failure = str(error)


def suits_device(photo: Photo) -> bool:
    """Whether it is a whole, plain JPEG. This rests on the bytes alone, so an image always gets the same decoder.

    A GPU decoder fills in a JPEG that was cut short, where Pillow refuses it.
    """
    try:
        header = open_header(photo.data)
    except UndecodableError:
        return False
    plain = header.format == "JPEG" and header.mode == "RGB" and not header.info.get("progressive")
    return plain and photo.data.rstrip(b"\0").endswith(b"\xff\xd9")


def decode_on_device(photos: Sequence[Photo], device: str) -> None:
    """The caller must keep other work off the device meanwhile."""
    import torch
    from torchvision.io import ImageReadMode, decode_jpeg

    # torchvision decodes on a stream of its own, which has corrupted tensors that a queued forward pass still used.
    synchronize: Callable[[], None] = torch.get_device_module(device).synchronize
    encoded = [torch.frombuffer(bytearray(photo.data), dtype=torch.uint8) for photo in photos]
    synchronize()
    try:
        decoded = decode_jpeg(encoded, ImageReadMode.RGB, device)
    except (torch.OutOfMemoryError, torch.AcceleratorError):
        raise
    except RuntimeError:  # One JPEG that the decoder refuses takes its batch with it.
        if len(photos) == 1:
            decode_on_cpu(photos[0])
        else:
            for photo in photos:
                decode_on_device([photo], device)
        return
    synchronize()
    for photo, planes in zip(photos, decoded, strict=True):
        swap, reverse = _TURNS.get(open_header(photo.data).getexif().get(ExifTags.Base.Orientation, 1), (0, []))
        pixels = planes.permute(2, 1, 0) if swap else planes.permute(1, 2, 0)
        photo.pixels = pixels.flip(reverse) if reverse else pixels
