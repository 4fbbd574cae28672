"""Reading a JPEG's markers, without decoding or copying it: what it is, and whether a GPU's decoder may have it."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

_START_OF_IMAGE = b"\xff\xd8"
_END_OF_IMAGE = 0xD9
_START_OF_SCAN = 0xDA
_QUANTISATION = 0xDB
_SEQUENTIAL_FRAMES = (0xC0, 0xC1)
_METADATA = 0xE1
_PICTURE_LIST = 0xE2
_ADOBE = 0xEE
# Huffman tables, quantisation tables, the restart interval, a comment, and the segments that applications add.
_TABLES_AND_NOTES = (0xC4, _QUANTISATION, 0xDD, 0xFE, *range(0xE0, 0xF0))
_PLAIN_MARKERS = frozenset([_START_OF_SCAN, *_SEQUENTIAL_FRAMES, *_TABLES_AND_NOTES])

_ADOBE_PREFIX = b"Adobe"
_PICTURE_LIST_PREFIX = b"MPF\0"
EXIF_PREFIX = b"Exif\0\0"
_EXIF_BYTE_ORDERS = {b"II*\0": "<", b"MM\0*": ">"}
_EXIF_ORIENTATION = 0x0112
_EXIF_SHORT = 3
_XMP_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"
_XMP_ORIENTATION = re.compile(rb'tiff:Orientation(?:="|>)([0-9])')

_SEARCH_BYTES = 96 << 10  # Larger arrays are mapped afresh each time, which costs more than the search.


class PlainJpeg(NamedTuple):
    """The first picture in a file. `length` is its bytes: phones put depth maps, gain maps and videos after it."""

    width: int
    height: int
    orientation: int
    length: int


class JpegHead(NamedTuple):
    """What a plain JPEG says ahead of its pixels."""

    width: int
    height: int
    orientation: int
    quantisation_sum: int  # of its first table, which is that of luminance
    exif_size: int


class _Segment(NamedTuple):
    marker: int
    content: memoryview
    end: int


def read_plain_jpeg(data: memoryview) -> PlainJpeg | None:
    """None unless the file starts with a whole, sequential, 8-bit colour JPEG.

    It must be whole because a GPU's decoder fills in a JPEG that was cut short, where Pillow refuses it.
    """
    if data[:2] != _START_OF_IMAGE:
        return None
    try:
        segments = list(_segments(data))
        width, height = _size(segments)
        return PlainJpeg(width, height, orientation=_orientation(segments), length=segments[-1].end)
    except (ValueError, LookupError, struct.error):  # Whatever is odd is left to Pillow.
        return None


def read_jpeg_head(data: memoryview) -> JpegHead | None:
    """As `read_plain_jpeg`, but with no search for the picture's end, so it need not be whole."""
    if data[:2] != _START_OF_IMAGE:
        return None
    try:
        segments = []
        for segment in _segments(data):
            segments.append(segment)
            if segment.marker == _START_OF_SCAN:
                break
        exif_size = sum(map(len, _metadata(segments, EXIF_PREFIX)))
        return JpegHead(*_size(segments), _orientation(segments), _quantisation_sum(segments), exif_size)
    except (ValueError, LookupError, struct.error):
        return None


def _segments(data: memoryview) -> Iterator[_Segment]:
    """Up to the first picture's end marker. Raises where that never comes, or a marker is not a plain JPEG's."""
    position = len(_START_OF_IMAGE)
    # Most files are one picture, so the end marker at their own end is that picture's, and needs no search.
    ends_with_first_picture = data[-2:] == bytes([0xFF, _END_OF_IMAGE])
    while True:
        if data[position] != 0xFF:
            raise ValueError("no marker")
        marker = data[position + 1]
        if marker == 0xFF:  # Padding.
            position += 1
            continue
        if marker == _END_OF_IMAGE:
            yield _Segment(marker, content=data[:0], end=position + 2)
            return
        if marker not in _PLAIN_MARKERS:
            raise ValueError("not a plain JPEG")
        (length,) = struct.unpack_from(">H", data, position + 2)
        end = position + 2 + length
        content = data[position + 4 : end]
        yield _Segment(marker, content, end)
        if marker == _PICTURE_LIST and content[:4] == _PICTURE_LIST_PREFIX:
            ends_with_first_picture = False
        if marker != _START_OF_SCAN:
            position = end
        elif ends_with_first_picture and end < len(data) - 2:
            position = len(data) - 2
        else:
            position = _end_of_scan(data, end)


def _end_of_scan(data: memoryview, start: int) -> int:
    """Where the next marker is. Within compressed data, FF is only ever followed by 00 or a restart (D0 to D7)."""
    values = np.frombuffer(data, np.uint8)
    for first in range(start, len(values), _SEARCH_BYTES):
        window = values[first : first + _SEARCH_BYTES + 1]
        is_marker = window[:-1] == 0xFF
        is_marker &= window[1:] != 0
        if not is_marker.any():
            continue
        markers = np.flatnonzero(is_marker)
        is_restart = (window[markers + 1] & 0xF8) == 0xD0
        if not is_restart.all():
            return first + int(markers[is_restart.argmin()])
    raise ValueError("cut short")


def _size(segments: list[_Segment]) -> tuple[int, int]:
    """The width and height. Raises unless the picture is stored as the usual 8-bit luma and chroma."""
    (frame,) = [segment.content for segment in segments if segment.marker in _SEQUENTIAL_FRAMES]
    bits, height, width, channels = struct.unpack_from(">BHHB", frame)
    has_pixels = width and height and any(segment.marker == _START_OF_SCAN for segment in segments)
    channel_names = bytes(frame[6::3])
    stores_rgb = channel_names == b"RGB" or any(map(_declares_rgb, segments))
    if bits != 8 or channels != 3 or stores_rgb or not has_pixels:
        raise ValueError("not a plain JPEG")
    return width, height


def _declares_rgb(segment: _Segment) -> bool:
    """The twelfth byte of Adobe's segment is the colour transform, and 0 is none."""
    return segment.marker == _ADOBE and segment.content[:5] == _ADOBE_PREFIX and segment.content[11] == 0


def _quantisation_sum(segments: list[_Segment]) -> int:
    """The high half of a table's first byte says whether its 64 values have two bytes each."""
    for marker, content, _ in segments:
        if marker == _QUANTISATION and len(content) > 64:
            has_wide_values = content[0] >> 4 and len(content) > 128
            return sum(struct.unpack_from(">64H" if has_wide_values else "64B", content, 1))
    return 0


def _orientation(segments: list[_Segment]) -> int:
    """As Pillow reads it, so that both decoders turn a picture alike: from the EXIF data, or else from the XMP."""
    if exif_parts := _metadata(segments, EXIF_PREFIX):
        orientation = exif_orientation(exif_parts[0])
        if orientation is not None:
            return orientation
    xmp_parts = _metadata(segments, _XMP_PREFIX)
    match = _XMP_ORIENTATION.search(xmp_parts[-1]) if xmp_parts else None
    return int(match[1]) if match else 1


def exif_orientation(exif: memoryview) -> int | None:
    """From the first directory of tags. Pillow's parser would take longer than all the rest of the header."""
    byte_order = _EXIF_BYTE_ORDERS[bytes(exif[:4])]
    (directory,) = struct.unpack_from(f"{byte_order}I", exif, 4)
    (tag_count,) = struct.unpack_from(f"{byte_order}H", exif, directory)
    entry = struct.Struct(f"{byte_order}HHIH2x")
    for index in range(tag_count):
        tag, value_type, value_count, value = entry.unpack_from(exif, directory + 2 + index * entry.size)
        if tag == _EXIF_ORIENTATION:
            if value_type != _EXIF_SHORT or value_count != 1:
                raise ValueError("an unusual orientation")
            return int(value)
    return None


def _metadata(segments: list[_Segment], prefix: bytes) -> list[memoryview]:
    contents = [segment.content for segment in segments if segment.marker == _METADATA]
    return [content[len(prefix) :] for content in contents if content[: len(prefix)] == prefix]
