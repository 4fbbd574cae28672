"""What an image's file says of itself before a pixel is decoded."""

import struct
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image

from raypad._images.decode import UndecodableError, open_header
from raypad._images.jpeg_markers import EXIF_PREFIX, exif_orientation, read_jpeg_head

# The luminance table of the JPEG standard, which libjpeg scales by the quality.
_STANDARD_TABLE = (
    (16, 11, 10, 16, 24, 40, 51, 61),
    (12, 12, 14, 19, 26, 58, 60, 55),
    (14, 13, 16, 24, 40, 57, 69, 56),
    (14, 17, 22, 29, 51, 87, 80, 62),
    (18, 22, 37, 56, 68, 109, 103, 77),
    (24, 35, 55, 64, 81, 104, 113, 92),
    (49, 64, 78, 87, 103, 121, 120, 101),
    (72, 92, 95, 98, 112, 100, 103, 99),
)
_SIDEWAYS_ORIENTATIONS = (5, 6, 7, 8)


class FileFacts(NamedTuple):
    """`width` and `height` are those of the upright picture. A file that is no image has only its `size`, in bytes."""

    size: int
    format: str | None = None
    width: int | None = None
    height: int | None = None
    jpeg_quality: int | None = None
    exif_size: int | None = None


def file_facts(data: memoryview) -> FileFacts:
    if jpeg := read_jpeg_head(data):
        width, height = _upright(jpeg.width, jpeg.height, jpeg.orientation)
        return FileFacts(len(data), "jpeg", width, height, _jpeg_quality(jpeg.quantisation_sum), jpeg.exif_size)
    try:
        return _facts_of_image(open_header(bytes(data)), len(data))
    except (UndecodableError, MemoryError):  # Decoding meets the fault again, and deals with it.
        return FileFacts(len(data))


def _facts_of_image(image: Image.Image, size: int) -> FileFacts:
    """Of an image that Pillow has opened. Its `getexif` would decode a PNG."""
    written_exif = image.info.get("exif")
    exif = written_exif.removeprefix(EXIF_PREFIX) if isinstance(written_exif, bytes) else b""
    orientation = None
    with suppress(ValueError, LookupError, struct.error):  # There is no EXIF data, or it is damaged.
        orientation = exif_orientation(memoryview(exif))
    width, height = _upright(image.width, image.height, orientation)
    luma_table = getattr(image, "quantization", {}).get(0, ())
    image_format = "jpeg" if image.format == "MPO" else str(image.format).lower()
    return FileFacts(size, image_format, width, height, _jpeg_quality(sum(luma_table)), len(exif))


def _upright(width: int, height: int, orientation: int | None) -> tuple[int, int]:
    return (height, width) if orientation in _SIDEWAYS_ORIENTATIONS else (width, height)


@cache
def _jpeg_quality(quantisation_sum: int) -> int | None:
    """The libjpeg quality that is as coarse as a luminance table with this sum. Cameras have tables of their own."""
    if not quantisation_sum:
        return None
    qualities = np.arange(1, 101)
    percentages = np.where(qualities < 50, 5000 // qualities, 200 - 2 * qualities)
    tables = np.clip((np.outer(percentages, _STANDARD_TABLE) + 50) // 100, 1, 255)
    return int(qualities[np.abs(tables.sum(axis=1) - quantisation_sum).argmin()])
