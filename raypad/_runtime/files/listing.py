"""Which files there are, and which version of each."""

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
from raypad._runtime.files.walking import BAD_PATH_ERRNOS, walk
from raypad.errors import InputError

# What each of fsspec's filesystems calls a file's version, the most telling first.
_VERSION_KEYS = ("ETag", "etag", "generation", "blob_id", "mtime", "LastModified", "last_modified", "created")
_MOST_NAMED = 5


@dataclass(frozen=True)
class File:
    """One version of a file."""

    uri: str
    size: int
    version: str


@dataclass(frozen=True)
class Listing:
    """What lies under a prefix, by relative name and in order of name."""

    files: dict[str, File]
    passed_over: list[str]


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
        if error.errno in BAD_PATH_ERRNOS:
            raise InputError(f"Cannot use {path} ({error.strerror}). Check the path.") from None
        raise storage_error(path, error) from None
    if not S_ISREG(status.st_mode):
        return None
    return _local_file(path, status)


def _local_file(path: str, status: os.stat_result) -> File:
    return File(path, status.st_size, str(status.st_mtime))


def _remote_file(uri: str, info: Mapping[str, Any]) -> File:
    version = next((info[key] for key in _VERSION_KEYS if key in info), "")
    return File(uri, info["size"], str(version))


def list_files(prefix: str, *, follow: bool = True) -> dict[str, File]:
    """Every file under `prefix` that can be reached, by its relative name and in order. `follow` enters linked folders.

    For a place whose every file must count, use `list_input`.
    """
    listed, _ = _list(prefix, follow)
    return listed


def list_input(prefix: str) -> Listing:
    """A folder that the user gave. Refuses one with a part that cannot be read, unless that part is hidden.

    The hidden names are `passed_over`, for the caller to count aloud.
    """
    listed, unusable = _list(prefix, follow=True)
    problems = [f"{name or '.'!r} ({reason})" for name, reason in sorted(unusable.items()) if not is_hidden(name)]
    if problems:
        more = f" and {len(problems) - _MOST_NAMED:,} more" if len(problems) > _MOST_NAMED else ""
        raise InputError(
            f"Part of {prefix} cannot be read: {', '.join(problems[:_MOST_NAMED])}{more}. "
            "Mend the permissions or the link, or move it out of the folder."
        )
    return Listing(
        files={name: file for name, file in listed.items() if not is_hidden(name)},
        passed_over=sorted(filter(is_hidden, [*listed, *unusable])),
    )


def _list(prefix: str, follow: bool) -> tuple[dict[str, File], dict[str, str]]:
    """The files, and by name why other entries cannot be used."""
    with suppress(FileNotFoundError), translating_faults(prefix):
        if not is_local(prefix):
            return dict(sorted(_list_remote(prefix).items())), {}
        found = walk(prefix, follow=follow)
        listed = {name: _local_file(os.path.join(prefix, name), found.files[name]) for name in sorted(found.files)}
        return listed, found.unusable
    return {}, {}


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
