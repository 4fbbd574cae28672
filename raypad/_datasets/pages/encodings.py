"""The small encodings inside a Parquet column: varints, Thrift structs, and runs of integers."""

from collections.abc import Iterator
from enum import IntEnum
from itertools import repeat
from typing import Any, Protocol

_MAX_VARINT_BITS = 63
_MAX_NESTING = 8


class UnreadablePageError(Exception):
    """A page is damaged, or is written in a way that this package does not read."""


Bytes = bytes | memoryview


class Readable(Protocol):
    def read(self, size: int = -1, /) -> Bytes:
        """Fewer bytes only at the end."""


class _ThriftType(IntEnum):
    """The types of Thrift's compact protocol that page headers use."""

    STOP = 0
    TRUE = 1
    FALSE = 2
    INT32 = 5
    INT64 = 6
    BINARY = 8
    STRUCT = 12


def read_exactly(stream: Readable, size: int) -> Bytes:
    data = stream.read(size) if size > 0 else b""
    if len(data) != size:
        raise UnreadablePageError("it ends too soon")
    return data


def read_integer(stream: Readable, size: int) -> int:
    """An unsigned little-endian integer of `size` bytes."""
    return int.from_bytes(read_exactly(stream, size), "little")


def read_varint(stream: Readable) -> int:
    """An unsigned integer in seven bits to a byte, lowest first. The top bit says that more follow."""
    value = 0
    for shift in range(0, _MAX_VARINT_BITS, 7):
        byte = read_integer(stream, 1)
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value
    raise UnreadablePageError("an integer has no end")


def read_thrift_struct(stream: Readable, depth: int = 0) -> dict[int, Any]:
    """The values of a struct in Thrift's compact protocol, by field number."""
    if depth > _MAX_NESTING:
        raise UnreadablePageError("its header is nested too deeply")
    fields: dict[int, Any] = {}
    number = 0
    while True:
        step, field_type = divmod(read_integer(stream, 1), 16)
        if field_type == _ThriftType.STOP:
            return fields
        number = number + step if step else _read_signed_varint(stream)
        fields[number] = _read_thrift_value(stream, field_type, depth)


def _read_thrift_value(stream: Readable, field_type: int, depth: int) -> Any:
    match field_type:
        case _ThriftType.TRUE:
            return True
        case _ThriftType.FALSE:
            return False
        case _ThriftType.INT32 | _ThriftType.INT64:
            return _read_signed_varint(stream)
        case _ThriftType.BINARY:
            return read_exactly(stream, read_varint(stream))
        case _ThriftType.STRUCT:
            return read_thrift_struct(stream, depth + 1)
    raise UnreadablePageError(f"its header has a field of type {field_type}")


def _read_signed_varint(stream: Readable) -> int:
    """The lowest bit is the sign: 0, 1, 2, 3 stand for 0, -1, 1, -2."""
    magnitude, is_negative = divmod(read_varint(stream), 2)
    return -magnitude - 1 if is_negative else magnitude


def read_runs(stream: Readable, bit_width: int) -> Iterator[int]:
    """Integers in Parquet's hybrid of repeated and bit-packed runs, for as long as the caller asks."""
    while True:
        count, is_packed = divmod(read_varint(stream), 2)
        if not is_packed:
            value = read_integer(stream, (bit_width + 7) // 8)
            yield from repeat(value, count)
            continue
        # A packed run counts groups of eight values, each of which fills `bit_width` bytes.
        for _ in range(count):
            group = read_integer(stream, bit_width)
            for _ in range(8):
                group, value = divmod(group, 1 << bit_width)
                yield value
