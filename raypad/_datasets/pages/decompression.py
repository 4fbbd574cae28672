"""Decompressing a page a little at a time."""

import io
from collections.abc import Iterator
from functools import partial
from typing import Any, cast

import pyarrow as pa

from raypad._datasets.pages.encodings import (
    Bytes,
    Readable,
    UnreadablePageError,
    read_exactly,
    read_integer,
    read_varint,
)

_CHUNK_BYTES = 1 << 20
_WHOLE_PAGE_BYTES = 16 << 20
# Snappy's compressors refer back no further than this.
_SNAPPY_WINDOW_BYTES = 64 << 10


class _ChunkStream(io.RawIOBase):
    """Chunks, none of which may be empty, as one stream."""

    def __init__(self, chunks: Iterator[Bytes]) -> None:
        self._chunks = chunks
        self._unread = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._unread:
            self._unread = memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._unread))
        buffer[:size] = self._unread[:size]
        self._unread = self._unread[size:]
        return size


def decompressed(stored: Readable, codec: str, size: int) -> Readable:
    """A stream of the `size` bytes that `stored` holds. `codec` is as Parquet's footer names it."""
    match codec:
        case "UNCOMPRESSED":
            return stored
        case "GZIP" | "ZSTD" | "BROTLI":
            source = pa.PythonFile(_buffered(stored), mode="r")
            return cast(Readable, pa.CompressedInputStream(source, codec.lower()))
        case "SNAPPY" if size <= _WHOLE_PAGE_BYTES:
            return io.BytesIO(pa.decompress(stored.read(), size, "snappy", asbytes=True))
        case "SNAPPY":
            return io.BufferedReader(_ChunkStream(_snappy_chunks(_buffered(stored))))
    raise UnreadablePageError(f"it is compressed with {codec}")


def _buffered(stored: Readable) -> Readable:
    chunks = iter(partial(stored.read, _CHUNK_BYTES), b"")
    return io.BufferedReader(_ChunkStream(chunks))


def _snappy_chunks(stored: Readable) -> Iterator[Bytes]:
    """Snappy is pyarrow's default, and its library decompresses only whole buffers.

    The format is a series of literals and of copies of earlier output. Photos are compressed already, so they are
    nearly all long literals, and Python is fast enough.
    """
    remaining = read_varint(stored)
    window = bytearray()
    while remaining > 0:
        for chunk in _snappy_element(stored, window):
            window += chunk
            del window[:-_SNAPPY_WINDOW_BYTES]
            remaining -= len(chunk)
            yield chunk


def _snappy_element(stored: Readable, window: bytearray) -> Iterator[Bytes]:
    """An element starts with a byte whose lowest two bits give its kind, and whose other six are its argument."""
    argument, kind = divmod(read_integer(stored, 1), 4)
    if kind == 0:
        yield from _snappy_literal(stored, argument)
    elif kind == 1:
        distance_high_bits, extra_length = divmod(argument, 8)
        distance = distance_high_bits * 256 + read_integer(stored, 1)
        yield _snappy_copy(window, distance, length=4 + extra_length)
    else:
        distance = read_integer(stored, 2 if kind == 2 else 4)
        yield _snappy_copy(window, distance, length=argument + 1)


def _snappy_literal(stored: Readable, argument: int) -> Iterator[Bytes]:
    # From 60 on, the argument says how many bytes after it hold the length.
    length = 1 + (argument if argument < 60 else read_integer(stored, argument - 59))
    for start in range(0, length, _SNAPPY_WINDOW_BYTES):
        yield read_exactly(stored, min(_SNAPPY_WINDOW_BYTES, length - start))


def _snappy_copy(window: bytearray, distance: int, length: int) -> bytes:
    if not 0 < distance <= len(window):
        raise UnreadablePageError("it refers to bytes that are out of reach")
    start = len(window) - distance
    pattern = bytes(window[start : start + length])
    # A copy that is longer than its distance runs into its own output, and so repeats.
    return (pattern * (length // len(pattern) + 1))[:length]
