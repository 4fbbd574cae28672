"""One request for a range of a file's bytes, at little cost in CPU.

A large range goes into a buffer from Arrow's pool. That reuses memory, where a new `bytes` has every page mapped anew.
"""

from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import pyarrow as pa

from raypad._runtime.files.faults import missing_error, replaced_error, s3_status
from raypad._runtime.files.listing import File
from raypad._runtime.files.locations import is_local, is_s3
from raypad._runtime.files.storage import filesystem, translating_faults

_LARGE_RANGE_BYTES = 1 << 20


class _BrokenOffError(Exception):
    """An answer began, and then did not bring the bytes that were asked for."""


def read_range(file: File, start: int, end: int) -> memoryview:
    """The range must lie within the listed size. A file that is gone or has become shorter raises a RunError."""
    read = _read_local if is_local(file.uri) else _read_remote
    try:
        with translating_faults(file.uri):
            data = read(file.uri, start, end)
    except FileNotFoundError:
        raise missing_error(file.uri) from None
    if len(data) < end - start:
        raise replaced_error(file.uri)
    return data


def joined(parts: Sequence[memoryview]) -> memoryview:
    """Neighbouring ranges as one."""
    if len(parts) == 1:
        return parts[0]
    buffer = _new_buffer(sum(map(len, parts)))
    filled = 0
    for part in parts:
        buffer[filled : filled + len(part)] = part
        filled += len(part)
    return buffer


def _new_buffer(size: int) -> memoryview:
    return memoryview(pa.allocate_buffer(size)).cast("B")


def _read_local(path: str, start: int, end: int) -> memoryview:
    buffer = _new_buffer(end - start)
    with open(path, "rb") as stream:
        stream.seek(start)
        size = stream.readinto(buffer)
    return buffer[:size]


def _read_remote(uri: str, start: int, end: int) -> memoryview:
    remote, path = filesystem(uri)
    try:
        if is_s3(uri) and end - start >= _LARGE_RANGE_BYTES:
            with suppress(_BrokenOffError):
                return _read_large_s3(remote, path, start, end)
        # This also knows which broken answers are worth trying again.
        return memoryview(remote.cat_file(path, start=start, end=end))
    except OSError as error:
        if s3_status(error) == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return memoryview(b"")  # As on a disk, where the file has become shorter.
        raise


def _read_large_s3(s3: Any, path: str, start: int, end: int) -> memoryview:
    """s3fs's `cat_file` keeps every piece of an answer and then joins them, which takes twice the memory."""
    from fsspec.asyn import sync

    bucket, key, version = s3.split_path(path)
    request = {"Bucket": bucket, "Key": key, "Range": f"bytes={start}-{end - 1}"}
    if version:
        request["VersionId"] = version
    buffer = _new_buffer(end - start)
    response = s3.call_s3("get_object", **request)
    sync(s3.loop, _fill, buffer, response["Body"])
    return buffer


async def _fill(buffer: memoryview, body: Any) -> None:
    filled = 0
    try:
        while piece := await body.read(len(buffer)):
            buffer[filled : filled + len(piece)] = piece
            filled += len(piece)
    except Exception as error:
        raise _BrokenOffError from error
    finally:
        body.close()
    if filled < len(buffer):
        raise _BrokenOffError
