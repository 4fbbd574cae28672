"""Decoding on the CPU, with Pillow."""

import io
from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

MOST_PIXELS = 260_000_000
MOST_BYTES = 1000 << 20

# Pillow would hand some other formats to outside programs.
_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "HEIF", "AVIF", "JPEG2000")

Pixels = NDArray[np.uint8]  # height x width x RGB


class UndecodableError(Exception):
    """The bytes are no picture. The message is the image's failure reason."""


@cache
def _set_up() -> None:
    import pillow_heif

    pillow_heif.register_heif_opener()
    Image.MAX_IMAGE_PIXELS = MOST_PIXELS


def open_header(data: bytes) -> Image.Image:
    """The image with its size and format known, and no pixel decoded."""
    _set_up()
    too_large = UndecodableError(f"too large: the limits are {MOST_PIXELS:,} pixels and {MOST_BYTES >> 20} MB")
    if not data:
        raise UndecodableError("undecodable: the file is empty")
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
    except Image.DecompressionBombError:
        raise too_large from None
    except Exception:  # Pillow's parsers raise many kinds.
        raise UndecodableError("undecodable: not an image of a known format, or cut short") from None
    if image.width * image.height > MOST_PIXELS or len(data) > MOST_BYTES:
        raise too_large
    return image


def ending_of(data: bytes) -> str:
    """A file ending from the bytes alone. The original name's could give a label away."""
    try:
        kind = open_header(data).format or ""
    except UndecodableError:
        return "jpg"
    return {"JPEG": "jpg", "MPO": "jpg", "TIFF": "tif", "HEIF": "heic", "JPEG2000": "jp2"}.get(kind, kind.lower())


def decode(data: bytes) -> Pixels:
    """The picture that a person sees: upright, 8-bit RGB, and white where it is transparent."""
    image = open_header(data)
    try:
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):  # Pillow's own conversion clips 16-bit grey rather than scaling it.
            image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return np.array(image if image.mode == "RGB" else image.convert("RGB"))
    except MemoryError:  # The machine's fault, not the image's.
        raise
    except Exception as error:
        raise UndecodableError(f"undecodable: {error}") from None
