"""One column of one row group, page by page and value by value."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import islice, repeat
from tempfile import SpooledTemporaryFile
from typing import IO

import pyarrow.parquet as pq

from raypad._datasets.pages.decompression import decompressed
from raypad._datasets.pages.encodings import (
    Bytes,
    Readable,
    UnreadablePageError,
    read_exactly,
    read_integer,
    read_runs,
    read_thrift_struct,
)
from raypad._runtime import files

_DICTIONARY_BYTES_IN_MEMORY = 16 << 20


class _PageType(IntEnum):
    DATA = 0
    DICTIONARY = 2
    DATA_V2 = 3


class _Encoding(IntEnum):
    PLAIN = 0
    PLAIN_DICTIONARY = 2
    RLE = 3
    RLE_DICTIONARY = 8


@dataclass(frozen=True)
class _PageHeader:
    """A value's definition level tells whether it is null. Only pages of version 2 give the levels' size here."""

    type: _PageType
    size: int
    stored_size: int
    value_count: int
    encoding: _Encoding
    level_encoding: int = _Encoding.RLE
    level_bytes: int = 0
    is_compressed: bool = True


class _PageBody:
    """The stored bytes of a page. It keeps its own position, since others use the stream too."""

    def __init__(self, stream: files.RangeStream, *, start: int, size: int) -> None:
        self._stream = stream
        self._position = start
        self.end = start + size

    def read(self, size: int = -1, /) -> memoryview:
        remaining = self.end - self._position
        self._stream.release_before(self._position)
        self._stream.seek(self._position)
        data = self._stream.read(remaining if size < 0 else min(size, remaining))
        self._position += len(data)
        return data


class _Dictionary:
    """The distinct values that pages may refer to by number, in any order. A large one is kept on disk."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._offsets = [0]

    def append(self, value: Bytes) -> None:
        self._spool.seek(self._offsets[-1])
        self._spool.write(value)
        self._offsets.append(self._offsets[-1] + len(value))

    def value(self, index: int) -> bytes:
        if index + 1 >= len(self._offsets):
            raise UnreadablePageError("it refers to a value that its dictionary lacks")
        self._spool.seek(self._offsets[index])
        return self._spool.read(self._offsets[index + 1] - self._offsets[index])


def byte_range(chunk: pq.ColumnChunkMetaData) -> range:
    """Where in the file a row group keeps this column."""
    start = chunk.data_page_offset
    if chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < start:
        start = chunk.dictionary_page_offset
    return range(start, start + chunk.total_compressed_size)


def read_values(stream: files.RangeStream, chunk: pq.ColumnChunkMetaData, max_level: int) -> Iterator[Bytes | None]:
    """The values of a column of byte strings that is not inside a list. `max_level` is its highest definition level.

    What the stream has read ahead is released as the values pass.
    """
    location = byte_range(chunk)
    position = location.start
    with SpooledTemporaryFile(_DICTIONARY_BYTES_IN_MEMORY) as spool:
        dictionary = _Dictionary(spool)
        while position < location.stop:
            stream.seek(position)
            header = _read_header(stream)
            body = _PageBody(stream, start=stream.tell(), size=header.stored_size)
            position = body.end
            if header.type == _PageType.DICTIONARY:
                content = decompressed(body, chunk.compression, header.size)
                for entry in islice(_plain_values(content, header.size), header.value_count):
                    dictionary.append(entry)
                _require_end(content)
            else:
                yield from _data_page_values(header, body, chunk.compression, max_level, dictionary)


def _read_header(stream: Readable) -> _PageHeader:
    """The numbers are those of `PageHeader` and its parts in the format's parquet.thrift."""
    fields = read_thrift_struct(stream)
    try:
        page_type = _PageType(fields[1])
        shared = {"type": page_type, "size": fields[2], "stored_size": fields[3]}
        if page_type == _PageType.DICTIONARY:
            header = _PageHeader(**shared, value_count=fields[7][1], encoding=_Encoding(fields[7][2]))
        elif page_type == _PageType.DATA:
            page = fields[5]
            header = _PageHeader(**shared, value_count=page[1], encoding=_Encoding(page[2]), level_encoding=page[3])
        else:
            page = fields[8]
            header = _PageHeader(
                **shared,
                value_count=page[1],
                encoding=_Encoding(page[4]),
                level_bytes=page[5] + page[6],
                is_compressed=page.get(7, True),
            )
        counts = (header.size, header.stored_size, header.value_count, header.level_bytes)
        is_valid = all(0 <= count < 2**31 for count in counts)
    except (KeyError, TypeError, ValueError):
        is_valid = False
    if not is_valid:
        raise UnreadablePageError("its header is incomplete, or names another encoding")
    return header


def _data_page_values(
    header: _PageHeader, body: Readable, codec: str, max_level: int, dictionary: _Dictionary
) -> Iterator[Bytes | None]:
    if header.type == _PageType.DATA_V2:
        encoded_levels = read_exactly(body, header.level_bytes)
        is_compressed = header.is_compressed and header.stored_size > header.level_bytes
        content = decompressed(body, codec, header.size - header.level_bytes) if is_compressed else body
    else:
        content = decompressed(body, codec, header.size)
        encoded_levels = _read_byte_string(content, header.size) if max_level else b""

    if max_level == 0:
        levels: Iterator[int] = repeat(0)
    elif header.level_encoding == _Encoding.RLE:
        levels = read_runs(io.BytesIO(encoded_levels), max_level.bit_length())
    else:
        raise UnreadablePageError("its levels have another encoding")

    if header.encoding == _Encoding.PLAIN:
        values = _plain_values(content, header.size)
    else:
        values = _dictionary_values(content, dictionary)
    for level in islice(levels, header.value_count):
        if level > max_level:
            raise UnreadablePageError("a level is out of range")
        yield next(values) if level == max_level else None
    if header.encoding == _Encoding.PLAIN:
        _require_end(content)


def _require_end(content: Readable) -> None:
    """Bytes that are left over show a damaged length, by which values may have been cut in the wrong places."""
    if content.read(1):
        raise UnreadablePageError("it has more bytes than its values")


def _plain_values(content: Readable, page_size: int) -> Iterator[Bytes]:
    while True:
        yield _read_byte_string(content, page_size)


def _dictionary_values(content: Readable, dictionary: _Dictionary) -> Iterator[Bytes]:
    bit_width = read_integer(content, 1)
    for index in read_runs(content, bit_width):
        yield dictionary.value(index)


def _read_byte_string(content: Readable, page_size: int) -> Bytes:
    size = read_integer(content, 4)
    if size > page_size:
        raise UnreadablePageError("a value is longer than its page")
    return read_exactly(content, size)
