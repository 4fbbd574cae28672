"""Which files there are, and which version of each."""

import errno
import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from stat import S_ISREG
from typing import Any

from raypad._runtime.files.faults import storage_error
from raypad._runtime.files.locations import is_hidden, is_local
from raypad._runtime.files.storage import filesystem, translating_faults
from raypad.errors import InputError

# What each of fsspec's filesystems calls a file's version, the most telling first.
_VERSION_KEYS = ("ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "created")
_BAD_PATH_ERRNOS = (errno.EACCES, errno.EPERM, errno.ELOOP, errno.ENAMETOOLONG, errno.EINVAL)


@dataclass(frozen=True)
class File:
    """One version of a file."""

    uri: str
    size: int
    version: str


def fingerprint(*causes: object) -> str:
    """A name for whatever follows from `causes`, which must be JSON values."""
    return hashlib.sha256(json.dumps(causes, sort_keys=True).encode()).hexdigest()[:24]


def stat(uri: str) -> File | None:
    """The file at `uri`, or None if there is nothing or a folder."""
    if is_local(uri):
        return _stat_local(uri)
    remote, path = filesystem(uri)
    with suppress(FileNotFoundError), translating_faults(uri):
        info = remote.info(path)
        if info["type"] == "file":
            return _remote_file(uri, info)
    return None


def _stat_local(path: str) -> File | None:
    """fsspec is slower, and gives a link's own time, which does not move with the file."""
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        if error.errno in _BAD_PATH_ERRNOS:
            raise InputError(f"Cannot use {path} ({error.strerror}). Check the path.") from None
        raise storage_error(path, error) from None
    if not S_ISREG(status.st_mode):
        return None
    return File(path, status.st_size, str(status.st_mtime))


def _remote_file(uri: str, info: Mapping[str, Any]) -> File:
    version = next((info[key] for key in _VERSION_KEYS if key in info), "")
    return File(uri, info["size"], str(version))


def list_files(prefix: str, *, follow: bool = True) -> dict[str, File]:
    """Every file under `prefix` by its relative name, in order of name. `follow` enters linked folders."""
    with suppress(FileNotFoundError), translating_faults(prefix):
        listed = _list_local(prefix, follow) if is_local(prefix) else _list_remote(prefix)
        return dict(sorted(listed.items()))
    return {}


def _list_local(prefix: str, follow: bool) -> dict[str, File]:
    """Unlike fsspec's walk, this can follow linked folders."""
    name_start = len(prefix.rstrip("/")) + 1
    listed = {}
    for folder, _, names in os.walk(prefix, followlinks=follow, onerror=_raise_unless_bad_path):
        for name in names:
            path = os.path.join(folder, name)
            if file := _stat_local(path):
                listed[path[name_start:]] = file
    return listed


def _raise_unless_bad_path(error: OSError) -> None:
    """By itself `os.walk` passes over a folder on any error, and a failing disk would make a dataset smaller."""
    if error.errno not in (errno.ENOENT, errno.ENOTDIR, *_BAD_PATH_ERRNOS):
        raise error


def _list_remote(prefix: str) -> dict[str, File]:
    remote, root = filesystem(prefix)
    listed = {}
    for path, info in remote.find(root, detail=True).items():
        name = path[len(root) + 1 :]
        is_folder_marker = not name or name.endswith("/")
        if not is_folder_marker:
            listed[name] = _remote_file(f"{prefix}/{name}", info)
    return listed


def glob(pattern: str) -> list[str]:
    """The locations that match, in order, without hidden ones."""
    storage, path_pattern = filesystem(pattern)
    with translating_faults(pattern):
        paths = sorted(storage.glob(path_pattern))
    scheme = "" if is_local(pattern) else pattern.removesuffix(path_pattern)
    return [scheme + path for path in paths if not is_hidden(path.rpartition("/")[2])]
