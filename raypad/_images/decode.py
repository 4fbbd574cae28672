"""Decoding on the CPU, with Pillow."""

import io
from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from raypad._images import wide_samples
from raypad._runtime.failures import FailureKind
from raypad._runtime.memory import is_allocation_failure

MOST_PIXELS = 260_000_000
MOST_BYTES = 1000 << 20

_COMMON_FORMATS = ("JPEG", "PNG")
# Pillow would hand some other formats to outside programs.
_FORMATS = (*_COMMON_FORMATS, "TIFF", "WEBP", "BMP", "GIF", "HEIF", "AVIF", "JPEG2000")
_COMMON_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG")
_TIFF_SIGNATURES = (b"II", b"MM")
_ENDINGS = {"JPEG": "jpg", "MPO": "jpg", "TIFF": "tif", "HEIF": "heic", "JPEG2000": "jp2"}

_TOO_LARGE = FailureKind.TOO_LARGE.reason(f"the limits are {MOST_PIXELS:,} pixels and {MOST_BYTES >> 20} MB")

Pixels = NDArray[np.uint8]  # height x width x RGB


class UndecodableError(Exception):
    """The bytes are no picture. The message is the image's failure reason."""


@cache
def _register_heif() -> None:
    import pillow_heif

    pillow_heif.register_heif_opener()


def open_header(data: bytes) -> Image.Image:
    """The image with its size and format known, and no pixel decoded."""
    if not data:
        raise UndecodableError(FailureKind.UNDECODABLE.reason("the file is empty"))
    Image.MAX_IMAGE_PIXELS = MOST_PIXELS
    formats: tuple[str, ...] = _COMMON_FORMATS
    if not data.startswith(_COMMON_SIGNATURES):
        _register_heif()  # It is slow to import, and most datasets never need it.
        formats = _FORMATS
    try:
        image = Image.open(io.BytesIO(data), formats=formats)
    except Image.DecompressionBombError:
        raise UndecodableError(_TOO_LARGE) from None
    except MemoryError:
        raise
    except Exception:  # Pillow's parsers raise many kinds.
        reason = FailureKind.UNDECODABLE.reason("not an image of a known format, or cut short")
        raise UndecodableError(reason) from None
    if image.width * image.height > MOST_PIXELS or len(data) > MOST_BYTES:
        raise UndecodableError(_TOO_LARGE)
    return image


def ending_of(data: bytes) -> str:
    """A file ending from the bytes alone. The original name's could give a label away."""
    try:
        image_format = open_header(data).format or ""
    except UndecodableError:
        return "jpg"
    return _ENDINGS.get(image_format, image_format.lower())


def decode(data: bytes, *, enough_side: int | None = None) -> Pixels:
    """The picture that a person sees: upright, 8-bit RGB, and white where it is transparent.

    With `enough_side`, a JPEG comes shrunk to that longer side, which is several times quicker.
    Raises MemoryError where memory ran out, which says nothing about the file.
    """
    image = open_header(data)
    try:
        if enough_side and image.format in ("JPEG", "MPO"):
            image.thumbnail((enough_side, enough_side), Image.Resampling.BILINEAR, reducing_gap=1.0)
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return np.array(_as_rgb(image))
    except Exception as error:
        if is_allocation_failure(error):  # Pillow's codecs report it as an OSError.
            raise MemoryError(str(error)) from None
        raise UndecodableError(FailureKind.UNDECODABLE.reason(str(error))) from None


def decoding_revision(data: bytes | memoryview) -> int:
    """0 if `decode` gives these bytes what the first release gave, so that scores stored then still hold. Else 1.

    Two bytes settle it for all but TIFFs, and the header for all but those of floats or 32-bit integers.
    """
    if bytes(data[:2]) not in _TIFF_SIGNATURES:
        return 0
    try:
        image = open_header(bytes(data))
        if image.mode not in wide_samples.FIRST_WHITES:
            return 0
        image.load()
    except Exception as error:
        if is_allocation_failure(error):
            raise MemoryError(str(error)) from None
        return 0  # It has always failed.
    try:
        return int(wide_samples.white_of(image) != wide_samples.FIRST_WHITES[image.mode])
    except ValueError:
        return 1


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode in wide_samples.FIRST_WHITES:
        image = wide_samples.as_eight_bits(image)
    elif image.mode.startswith("I;16"):  # Pillow's own conversion clips 16-bit grey rather than scaling it.
        high_bytes = np.asarray(image) >> 8
        image = Image.fromarray(high_bytes.astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
