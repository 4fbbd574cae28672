"""The files of a model, from a folder or a zip. A stranger's can reach nothing outside it."""

import os
import shutil
import stat
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from raypad._runtime import files
from raypad.errors import InputError

_CACHES = {"__pycache__", "__MACOSX", ".DS_Store", ".git", ".venv", ".ipynb_checkpoints", ".mypy_cache", ".ruff_cache"}
_MOST_BYTES, _MOST_FILES = 50 * 10**9, 100_000
CHUNK_BYTES = 32 << 20


@dataclass(frozen=True)
class Contents:
    """`members` gives each name's file, or its name in the `archive`."""

    members: Mapping[str, files.File | str]
    size: int
    archive: files.File | None = None

    def digests(self, digest: Callable[[files.File], str]) -> dict[str, str]:
        if self.archive:
            return {"": digest(self.archive)}
        listed_files = {name: file for name, file in self.members.items() if isinstance(file, files.File)}
        return dict(zip(listed_files, files.in_threads(digest, listed_files.values()), strict=True))

    def _streams(self, names: Collection[str]) -> Iterator[tuple[str, Any]]:
        """Stops the run if a file is no longer the version that was listed."""
        if self.archive:
            with _unzipped(self.archive) as archive:
                for name in names:
                    with archive.open(str(self.members[name])) as stream:
                        yield name, stream
        for name in names:
            if isinstance(file := self.members[name], files.File):
                with files.opened(file) as stream:
                    yield name, stream

    def heads(self, names: Collection[str]) -> dict[str, bytes]:
        """Up to a megabyte of each."""
        with self._intact():
            return {name: stream.read(1 << 20) for name, stream in self._streams(names)}

    def copy_to(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        with self._intact():
            for name, stream in self._streams(self.members):
                (target := folder / name).parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as copy:
                    shutil.copyfileobj(stream, copy, CHUNK_BYTES)
                target.chmod(0o755)  # Object storage keeps no modes, and a model may hold programs.

    @contextmanager
    def _intact(self) -> Iterator[None]:
        try:
            yield
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
            raise files.DamagedError(self.archive.uri if self.archive else "", str(error)) from None


@contextmanager
def _unzipped(file: files.File) -> Iterator[zipfile.ZipFile]:
    with files.opened(file) as stream:
        try:
            archive = zipfile.ZipFile(stream)
        except zipfile.BadZipFile:
            raise InputError(f"{files.redacted(file.uri)} is neither a folder nor a whole zip file.") from None
        with archive:
            yield archive


def list_contents(uri: str, *, trusted: bool) -> Contents:
    place, archive = files.redacted(uri), files.stat(uri)
    found: Mapping[str, tuple[files.File | str, int]]
    if archive:
        with _unzipped(archive) as opened:
            found = {
                _safe_name(each, place): (each.filename, each.file_size)
                for each in opened.infolist()
                if not each.filename.endswith(("/", "\\"))
            }
    else:
        if not trusted and files.is_local(uri):
            _refuse_links(uri)
        found = {name: (file, file.size) for name, file in files.list_files(uri).items()}
    names = [name for name in found if not _CACHES.intersection(name.split("/")) and "/._" not in f"/{name}"]
    if not names:
        raise InputError(f"There is no model.yaml or other file in {place}. Check the path.")
    size = sum(found[name][1] for name in names)
    if not trusted and (size > _MOST_BYTES or len(names) > _MOST_FILES):
        raise InputError(
            f"{place} holds over {_MOST_BYTES // 10**9} GB or {_MOST_FILES:,} files. Ask for a smaller one."
        )
    folders = {str(parent) for name in names for parent in PurePosixPath(name).parents}
    if odd := [name for name in names if name in folders or name.startswith("/") or ".." in name.split("/")]:
        raise InputError(f"{place} holds {odd[0]!r}, which cannot be unpacked inside its folder. Ask for a new one.")
    # Teams wrap their files in a folder, or several.
    wrapper = os.path.commonpath([os.path.dirname(name) for name in names]) if archive or not trusted else ""
    return Contents({name.removeprefix(f"{wrapper}/"): found[name][0] for name in names}, size, archive)


def _safe_name(member: zipfile.ZipInfo, place: str) -> str:
    name = PurePosixPath(member.filename.replace("\\", "/")).as_posix()
    if member.flag_bits & 1:
        raise InputError(f"{place} is encrypted. Unpack it, and give the folder.")
    if stat.S_ISLNK(member.external_attr >> 16) and not _CACHES.intersection(name.split("/")):
        raise InputError(f"{place} holds the link {name!r}. Ask for a zip with the file itself.")
    return name


def _refuse_links(folder: str) -> None:
    """A link would be followed here, outside the sandbox, and its target copied in."""
    for top, folders, names in os.walk(folder):
        for path in (Path(top, name) for name in (*folders, *names)):
            cached = _CACHES.intersection(path.relative_to(folder).parts)
            if path.is_symlink() and (
                path.is_dir() or not (cached or Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder)))
            ):
                raise InputError(
                    f"{path} is a link to a folder, or to outside the submission. Remove it, or ask for the files."
                )
