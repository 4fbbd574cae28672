"""Telling from a file's header and its end, with no pixel decoded, that it is no whole picture."""

from enum import Enum

from PIL import Image
from PIL.ExifTags import Base as Tag

from raypad._images.decode import UndecodableError, open_header

_JPEG_END = b"\xff\xd9"
_JPEG_START_OF_SCAN = b"\xff\xda"


class Defect(Enum):
    EMPTY = "empty"
    UNREADABLE = "not an image that raypad can open"
    CUT_OFF = "cut off"


def defect_of(data: bytes) -> Defect | None:
    """None does not promise that the picture decodes: damage in the middle of a file goes unseen."""
    if not data:
        return Defect.EMPTY
    try:
        image = open_header(data)
    except UndecodableError:
        return Defect.UNREADABLE
    return None if _has_its_end(image, data) else Defect.CUT_OFF


def _has_its_end(image: Image.Image, data: bytes) -> bool:
    match image.format:
        case "JPEG" | "MPO":
            return data.rfind(_JPEG_END) > _first_scan(data)
        case "JPEG2000":
            return _JPEG_END in data[-1024:]
        case "PNG":
            return data.rfind(b"IEND") >= 0
        case "GIF":
            return data.rstrip(b"\0").endswith(b"\0;")
        case "BMP":
            return len(data) >= int.from_bytes(data[2:6], "little")
        case "TIFF":
            return len(data) >= _end_of_tiff_pixels(image)
        case "HEIF" | "AVIF":
            return len(data) >= _end_of_boxes(data)
    return True  # WebP's header is not accepted unless the file is whole.


def _first_scan(jpeg: bytes) -> int:
    """Where the pixels start. The segments before them may hold a thumbnail, which has an end marker of its own."""
    position = 2
    while jpeg[position : position + 1] == b"\xff" and not jpeg.startswith(_JPEG_START_OF_SCAN, position):
        is_padding = jpeg.startswith(b"\xff\xff", position)
        position += 1 if is_padding else 2 + int.from_bytes(jpeg[position + 2 : position + 4])
    return position


def _end_of_tiff_pixels(image: Image.Image) -> int:
    tags = getattr(image, "tag_v2", {})
    offsets = tags.get(Tag.StripOffsets) or tags.get(Tag.TileOffsets, ())
    lengths = tags.get(Tag.StripByteCounts) or tags.get(Tag.TileByteCounts, ())
    try:
        return int(max((offset + length for offset, length in zip(offsets, lengths, strict=False)), default=0))
    except (TypeError, ValueError):  # A damaged tag may hold anything.
        return 0


def _end_of_boxes(data: bytes) -> int:
    """Such a file is a row of boxes, each of which starts with its length."""
    position = 0
    while position + 8 <= len(data):
        length = int.from_bytes(data[position : position + 4])
        if length == 1:  # The length follows the box's name, in eight bytes.
            length = int.from_bytes(data[position + 8 : position + 16])
        has_name = data[position + 4 : position + 8].isalnum()
        if length < 8 or not has_name:
            break
        position += length
    return position
