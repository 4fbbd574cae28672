"""Files at any fsspec URI: versioned listings, checked reads and whole-or-nothing writes."""

import hashlib
import io
import json
import os
import re
import socket
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISREG
from typing import Any, TypeVar

import fsspec
import pyarrow as pa

from raypad.errors import InputError, RunError

_T = TypeVar("_T")
_R = TypeVar("_R")

_ONE_REQUEST_BYTES = 4 << 20
_VERSION_KEYS = ("ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "created")


class DamagedError(InputError):
    """Storage gave a file's bytes, but they are not what its format requires."""

    def __init__(self, uri: str, cause: str) -> None:
        super().__init__(uri, cause)
        self.uri, self.cause = uri, cause

    def __str__(self) -> str:
        return f"{redacted(self.uri)} is damaged or incomplete ({self.cause}). Replace or remove it."


class ChangedError(RunError):
    """A file is no longer the version that was listed."""


@dataclass(frozen=True)
class File:
    """One version of a file."""

    uri: str
    size: int
    version: str


def fingerprint(*causes: object) -> str:
    """A name for whatever follows from `causes`, which must be JSON values."""
    return hashlib.sha256(json.dumps(causes, sort_keys=True).encode()).hexdigest()[:24]


def is_local(uri: str) -> bool:
    return "://" not in uri


def absolute(location: str) -> str:
    """The form in which a location means the same to every process."""
    location = location.removeprefix("file://")
    return os.path.abspath(os.path.expanduser(location)) if is_local(location) else location.rstrip("/")


def redacted(text: str) -> str:
    """`text` without the credentials and query strings of any URI in it."""
    return re.sub(r"(://[^\s?]*)\?\S*", r"\1", re.sub(r"://(?:[^\s/:@]*:\S*|[^\s/]*)@", "://", text))


def in_threads(function: Callable[[_T], _R], items: Iterable[_T], threads: int = 16) -> Iterator[_R]:
    """`map` for work that waits on storage."""
    pool = ThreadPoolExecutor(threads)
    try:
        yield from pool.map(function, items)
    finally:
        pool.shutdown(cancel_futures=True)


def s3_faults() -> tuple[type[Exception], ...]:
    from botocore.exceptions import BotoCoreError, ClientError

    return OSError, BotoCoreError, ClientError


def _is_s3(uri: str) -> bool:
    return uri.startswith(("s3://", "s3a://"))


def filesystem(uri: str) -> tuple[Any, str]:
    """The fsspec filesystem, and the path in it."""
    options: dict[str, Any] = {"use_listings_cache": False}  # A cached listing hides other writers.
    if _is_s3(uri):
        if set(uri.split("/")[2]) & set(":@") and "@" in uri:
            raise InputError(
                f"Cannot use {redacted(uri)} with credentials in its URI. Set AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY instead."
            )
        attempts = int(os.environ.get("AWS_MAX_ATTEMPTS", 10))
        options["config_kwargs"] = {"retries": {"mode": "standard", "total_max_attempts": attempts}}
    try:
        return (fsspec.filesystem("file"), uri) if is_local(uri) else tuple(fsspec.url_to_fs(uri, **options))
    except (ValueError, ImportError) as error:
        raise InputError(f"Cannot use {redacted(uri)}: {error}.") from None


@contextmanager
def _reach(uri: str) -> Iterator[tuple[Any, str]]:
    """Yield the `filesystem`, and turn its faults into raypad's errors."""
    reached, faults = filesystem(uri), s3_faults() if _is_s3(uri) else (OSError,)
    try:
        yield reached
    except FileNotFoundError:
        raise
    except (PermissionError, NotADirectoryError, IsADirectoryError, FileExistsError) as error:
        raise InputError(redacted(f"Cannot use {uri} ({error}). Check the path and the credentials.")) from None
    except faults as error:
        raise RunError(redacted(f"Storage failed at {uri} ({error}). Run again once it is back.")) from None


def _file(uri: str, info: dict[str, Any]) -> File:
    return File(uri, info["size"], str(next((info[key] for key in _VERSION_KEYS if key in info), "")))


def stat(uri: str) -> File | None:
    """The file at `uri`, or None if there is nothing or a folder."""
    if is_local(uri):  # fsspec is slower, and gives a link's own time, which does not move with the file.
        try:
            found = os.stat(uri)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise InputError(f"Cannot use {uri} ({error.strerror}). Check the path.") from None
        return File(uri, found.st_size, str(found.st_mtime)) if S_ISREG(found.st_mode) else None
    with suppress(FileNotFoundError), _reach(uri) as (fs, path):
        if (info := fs.info(path))["type"] == "file":
            return _file(uri, info)
    return None


def list_files(prefix: str, *, follow: bool = True) -> dict[str, File]:
    """Every file under `prefix` by its relative name, in order of name."""
    with suppress(FileNotFoundError), _reach(prefix) as (fs, path):
        if is_local(prefix):  # Unlike fsspec's walk, this can follow linked folders.
            paths = (os.path.join(top, name) for top, _, names in os.walk(path, followlinks=follow) for name in names)
            found = {each[len(path.rstrip("/")) + 1 :]: stat(each) for each in paths}
        else:
            below = {name[len(path) + 1 :]: info for name, info in fs.find(path, detail=True).items()}
            found = {name: _file(f"{prefix}/{name}", info) for name, info in below.items() if name[-1:] not in "/"}
        return {name: file for name, file in sorted(found.items()) if file}
    return {}


def glob(pattern: str) -> list[str]:
    with _reach(pattern) as (fs, path):
        found = [each for each in sorted(fs.glob(path)) if not is_hidden(each.rpartition("/")[2])]
        return found if is_local(pattern) else [pattern.removesuffix(path) + each for each in found]


def is_hidden(name: str) -> bool:
    """Whether a relative name is a leftover of an editor, an archiver or an unfinished write."""
    return any(part.startswith((".", "~$")) or part in ("__MACOSX", "_temporary") for part in name.split("/"))


def read(uri: str, start: int | None = None, end: int | None = None) -> bytes:
    with _reach(uri) as (fs, path):
        return bytes(fs.cat_file(path, start=start, end=end))


def read_given(location: str) -> bytes:
    """A file that the user named."""
    try:
        return read(absolute(location))
    except FileNotFoundError:
        raise InputError(f"There is no file {redacted(absolute(location))}. Check the path.") from None


def read_text(location: str) -> str:
    return as_text(read_given(location), redacted(location))


def as_text(data: bytes, place: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{place} is not UTF-8 text. Save it as UTF-8.") from None


class _Ranged(io.RawIOBase):
    """A remote file read by ranges. Its faults are RunErrors, so they cannot pass for damage."""

    def __init__(self, file: File) -> None:
        self._file, self._at = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._file.size)[whence]
        return self._at

    def read(self, size: int = -1) -> bytes:
        start, self._at = self._at, self._file.size if size < 0 else min(self._at + size, self._file.size)
        return read(self._file.uri, start, self._at) if self._at > start else b""


@contextmanager
def opened(file: File) -> Iterator[Any]:
    """Yield an Arrow stream of exactly this version of the file, or stop the run."""
    try:
        if is_local(file.uri):
            with _reach(file.uri):
                stream = pa.OSFile(file.uri)
        elif file.size <= _ONE_REQUEST_BYTES:
            stream = pa.BufferReader(read(file.uri))
        else:
            stream = pa.PythonFile(_Ranged(file), mode="r")
        with stream:
            yield stream
    except (OSError, pa.ArrowException) as error:
        _require_unchanged(file)
        raise DamagedError(file.uri, str(error).strip()) from None
    _require_unchanged(file)


def _require_unchanged(file: File) -> None:
    now = stat(file.uri)
    if now is None:
        raise RunError(
            f"{redacted(file.uri)} cannot be found from {socket.gethostname()}. Either it was deleted during the run "
            "(run again), or it is a local path that the cluster's nodes do not share (use object storage)."
        )
    if now != file:
        raise ChangedError(f"{redacted(file.uri)} was replaced during the run. Run again to use the new version.")


def write(uri: str, data: bytes, *, replace: bool = True) -> bool:
    """Publish `data` whole or not at all. Without `replace`, the first writer's file stays, and others get False."""
    try:
        with _reach(uri) as (fs, path):
            if is_local(uri):
                return _write_local(Path(path), data, replace)
            try:
                fs.pipe_file(path, data, mode="overwrite" if replace else "create")
            except OSError:
                # The loser of a race on S3 gets errno 22, not FileExistsError.
                if replace or not fs.exists(path):
                    raise
                return False
            return True
    except FileNotFoundError as error:
        raise InputError(f"Cannot write {redacted(uri)} ({error}). Create the bucket, or check the path.") from None


def _write_local(path: Path, data: bytes, replace: bool) -> bool:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        draft.write_bytes(data)
        (os.replace if replace else os.link)(draft, path)
    except FileExistsError:
        return False
    finally:
        draft.unlink(missing_ok=True)
    return True


def remove(uri: str) -> None:
    with suppress(FileNotFoundError), _reach(uri) as (fs, path):
        fs.rm_file(path)


def output(location: str) -> str:
    """`absolute`, for a place that must outlive the command."""
    relative = is_local(location) and not os.path.isabs(os.path.expanduser(location))
    if relative and "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ:
        raise InputError(
            f"The output {location!r} is relative, and a Ray job's working folder is temporary. "
            "Give a URI, or an absolute path that every node shares."
        )
    return absolute(location)
