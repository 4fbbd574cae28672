"""Reading files whole, or as a stream of the very version that was listed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from raypad._runtime.files.faults import missing_error, reading_error, replaced_error
from raypad._runtime.files.listing import File, stat
from raypad._runtime.files.locations import absolute, is_local, redacted
from raypad._runtime.files.storage import filesystem, translating_faults
from raypad._runtime.files.streams import RangeStream
from raypad.errors import InputError

_ONE_REQUEST_BYTES = 4 << 20


def read(uri: str) -> bytes:
    """A missing file raises FileNotFoundError."""
    with translating_faults(uri):
        if is_local(uri):
            return Path(uri).read_bytes()
        remote, path = filesystem(uri)
        return bytes(remote.cat_file(path))


def read_given(location: str) -> bytes:
    """A file that the user named."""
    uri = absolute(location)
    try:
        return read(uri)
    except FileNotFoundError:
        raise InputError(f"There is no file {redacted(uri)}. Check the path.") from None


def read_text(location: str) -> str:
    """A text file that the user named."""
    return as_text(read_given(location), redacted(location))


def as_text(data: bytes, place: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{place} is not UTF-8 text. Save it as UTF-8.") from None


@contextmanager
def opened(file: File) -> Iterator[Any]:
    """Yield an Arrow stream of exactly this version of the file. Errors are those of `reading_version`."""
    with RangeStream(file) as ranges, reading_version(file, ranges):
        if is_local(file.uri):
            with translating_faults(file.uri):
                stream = pa.OSFile(file.uri)
        elif file.size <= _ONE_REQUEST_BYTES:
            stream = pa.BufferReader(ranges.read())
        else:
            stream = pa.PythonFile(ranges, mode="r")
        with stream:
            yield stream


@contextmanager
def reading_version(file: File, *streams: RangeStream) -> Iterator[None]:
    """Wrap the parsing of a file from `streams`, and see at the end that it is still the version that was listed.

    A file that was replaced or deleted, and a fault of storage or of this machine, raise a RunError.
    Only a parser's complaint about bytes that were read as they are stored raises DamagedError.
    """
    try:
        yield
    except (OSError, MemoryError, pa.ArrowException) as error:
        _require_unchanged(file)
        faults = [stream.fault for stream in streams if stream.fault]
        cause = faults[0] if faults else error
        if isinstance(cause, OSError | MemoryError | pa.ArrowException):
            raise reading_error(file.uri, cause) from None
        raise cause from None
    _require_unchanged(file)


def _require_unchanged(file: File) -> None:
    current = stat(file.uri)
    if current is None:
        raise missing_error(file.uri)
    if current != file:
        raise replaced_error(file.uri)
