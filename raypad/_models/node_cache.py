"""Models' remote files, fetched once on each node. They are kept by content, so an old copy is never a wrong one."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from raypad._runtime import files
from raypad._runtime.cache import cache_folder

CHUNK_BYTES = 32 * 2**20
_LEAST_BYTES_WORTH_KEEPING = 8 * 2**20
_MOST_KEPT_BYTES = 10 * 10**9


@dataclass(frozen=True)
class FetchedFile(files.File):
    """A file that only its own library can fetch, and only whole. `sha256` is what its source states, if anything."""

    sha256: str | None

    def fetch(self, target: Path) -> None:
        raise NotImplementedError


def content_digest(file: files.File) -> str:
    """The SHA-256 of a file. What had to be fetched for that is kept, for this node's workers."""
    if isinstance(file, FetchedFile) and file.sha256:
        return file.sha256
    if goes_through_cache(file):
        with local_copy(file, sha256=None) as path:
            return path.name
    digest = hashlib.sha256()
    with files.opened(file) as stream:
        while chunk := stream.read(CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()


def goes_through_cache(file: files.File) -> bool:
    if isinstance(file, FetchedFile):
        return True
    is_large_and_remote = file.size >= _LEAST_BYTES_WORTH_KEEPING and not files.is_local(file.uri)
    return is_large_and_remote and _folder_with_room(file.size) is not None


@contextmanager
def local_copy(file: files.File, sha256: str | None) -> Iterator[Path]:
    """A copy that is named for its SHA-256, and must not be changed. Others that want it wait for the one fetch."""
    with _cache_or_scratch(file.size) as folder:
        key = sha256 or files.fingerprint(file.uri)
        with FileLock(folder / f"{key}.lock"):
            path = folder / key
            if sha256 and path.exists():
                path.touch()
            else:
                _make_room(folder, file.size)
                path = _add(file, folder, key)
            if sha256 and path.name != sha256:
                raise files.ChangedError(
                    f"{files.redacted(file.uri)} is no longer the file that it was. Run again. "
                    "If it is part of a registered model, register that anew."
                )
            yield path


def link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # They are on two disks.
        shutil.copyfile(source, target)


def _add(file: files.File, folder: Path, key: str) -> Path:
    draft = folder / f"{key}.draft"
    draft.unlink(missing_ok=True)
    if isinstance(file, FetchedFile):
        file.fetch(draft)
    else:
        with files.opened(file) as stream, draft.open("wb") as copy:
            shutil.copyfileobj(stream, copy, CHUNK_BYTES)
    with draft.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
        os.fsync(stream.fileno())  # Its name will vouch for it, even after a crash of the machine.
    draft.touch()
    path = draft.replace(folder / digest)
    draft.unlink(missing_ok=True)  # Where both names were links to one file, renaming did nothing.
    return path


def _make_room(folder: Path, size: int) -> None:
    """Remove the files that were used longest ago, but none that is in use."""
    statuses = {}
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            if path.is_file() and path.suffix != ".lock":
                statuses[path] = path.stat()
    excess = size + sum(status.st_size for status in statuses.values()) - _MOST_KEPT_BYTES
    for path in sorted(statuses, key=lambda path: statuses[path].st_mtime):
        if excess <= 0:
            return
        with suppress(Timeout), FileLock(path.with_suffix(".lock"), timeout=0):
            path.unlink(missing_ok=True)
            excess -= statuses[path].st_size


@contextmanager
def _cache_or_scratch(size: int) -> Iterator[Path]:
    if folder := _folder_with_room(size):
        yield folder
    else:
        with tempfile.TemporaryDirectory(prefix="raypad-") as scratch:
            yield Path(scratch)


def _folder_with_room(size: int) -> Path | None:
    """None where the home folder is read-only or full, as a container's may be."""
    folder = cache_folder() / "weights"
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(folder, os.W_OK) and shutil.disk_usage(folder).free > size:
            return folder
    return None
