"""The files of a model, from a folder or a zip. Those of an untrusted model can reach nothing outside it."""

import os
import shutil
import stat
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from raypad._runtime import files
from raypad.errors import InputError

CHUNK_BYTES = 32 * 2**20
_HEAD_BYTES = 2**20
_MAX_NAME_BYTES = 255
_MAX_PATH_BYTES = 3000  # Linux allows 4,096, with the folder that the files are copied to.
_MAX_UNTRUSTED_GB = 50
_MAX_UNTRUSTED_FILES = 100_000
_ZIP_ENCRYPTED_FLAG = 1
# zipfile inflates the others without limit, however little is read.
_BOUNDED_COMPRESSIONS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)

# Files and folders that tools leave behind. They are no part of a model.
_IGNORED_NAMES = {
    "__pycache__",
    "__MACOSX",
    ".DS_Store",
    ".git",
    ".venv",
    ".ipynb_checkpoints",
    ".mypy_cache",
    ".ruff_cache",
}


@dataclass(frozen=True)
class Contents:
    """A listing of a model's files, whose sizes add up to `size` bytes.

    `members` maps each file's path in the model to the file itself or, for a zip, to its name in the `archive`.
    """

    members: Mapping[str, files.File | str]
    size: int
    archive: files.File | None = None

    def digests(self, digest: Callable[[files.File], str]) -> dict[str, str]:
        """The digest of each file by its path. A zip has just one, under the empty path."""
        if self.archive:
            return {"": digest(self.archive)}
        listed_files = {name: file for name, file in self.members.items() if isinstance(file, files.File)}
        return dict(zip(listed_files, files.in_threads(digest, listed_files.values()), strict=True))

    def heads(self, names: Collection[str]) -> Iterator[tuple[str, bytes]]:
        """Each name with the first megabyte of its file, one at a time."""
        with self._reporting_damage():
            for name, stream in self._streams(names):
                yield name, stream.read(_HEAD_BYTES)

    def copy_to(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        with self._reporting_damage():
            for name, stream in self._streams(self.members):
                target = folder / name
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as copy:
                    shutil.copyfileobj(stream, copy, CHUNK_BYTES)
                target.chmod(0o755)  # Object storage keeps no modes, and a model may hold programs.

    def _streams(self, names: Collection[str]) -> Iterator[tuple[str, Any]]:
        """Open each file in turn. This stops the run if one is no longer the version that was listed."""
        if self.archive:
            with _open_zip(self.archive) as archive:
                for name in names:
                    with archive.open(str(self.members[name])) as stream:
                        yield name, stream
            return
        for name in names:
            if isinstance(file := self.members[name], files.File):
                with files.opened(file) as stream:
                    yield name, stream

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
            raise files.DamagedError(self.archive.uri if self.archive else "", str(error)) from None


class _Member(NamedTuple):
    source: files.File | str
    size: int


def list_contents(uri: str, *, trusted: bool) -> Contents:
    """List the folder or zip at `uri`, and refuse one that could not safely be copied."""
    location = files.redacted(uri)
    archive = files.stat(uri)  # None for a folder.
    everything = _zip_members(archive, location, trusted=trusted) if archive else _folder_members(uri, trusted=trusted)
    members = {name: member for name, member in everything.items() if not _is_ignored(name)}
    if not members:
        raise InputError(f"There is no model.yaml or other file in {location}. Check the path.")

    size = sum(member.size for member in members.values())
    is_too_large = size > _MAX_UNTRUSTED_GB * 10**9 or len(members) > _MAX_UNTRUSTED_FILES
    if is_too_large and not trusted:
        raise InputError(
            f"{location} holds over {_MAX_UNTRUSTED_GB} GB or {_MAX_UNTRUSTED_FILES:,} files. Ask for a smaller one."
        )
    _refuse_unsafe_paths(members, location)

    # Teams wrap their files in a folder, or in several.
    wrapper = ""
    if archive or not trusted:
        wrapper = os.path.commonpath([os.path.dirname(name) for name in members])
    sources = {name.removeprefix(f"{wrapper}/"): member.source for name, member in members.items()}
    return Contents(members=sources, size=size, archive=archive)


def _is_ignored(name: str) -> bool:
    parts = name.split("/")
    is_macos_metadata = any(part.startswith("._") for part in parts)
    return is_macos_metadata or _has_ignored_name(parts)


def _has_ignored_name(parts: Collection[str]) -> bool:
    return not _IGNORED_NAMES.isdisjoint(parts)


def _refuse_unsafe_paths(names: Collection[str], location: str) -> None:
    folders: set[str] = set()
    for name in filterfalse(_is_too_long, names):  # A path's parents grow with the square of its length.
        folders.update(str(parent) for parent in PurePosixPath(name).parents)
    for name in names:
        leads_outside = name.startswith("/") or ".." in name.split("/")
        is_also_a_folder = name in folders
        if leads_outside or is_also_a_folder or _is_too_long(name):
            raise InputError(
                f"{location} holds {name!r}, which cannot be unpacked inside its folder. Ask for a new one."
            )


def _is_too_long(name: str) -> bool:
    """Windows counts characters where Linux counts bytes, so a name that is fine there may not be here."""
    path = os.fsencode(name)
    return len(path) > _MAX_PATH_BYTES or max(map(len, path.split(b"/"))) > _MAX_NAME_BYTES


@contextmanager
def _open_zip(file: files.File) -> Iterator[zipfile.ZipFile]:
    with files.opened(file) as stream:
        try:
            archive = zipfile.ZipFile(stream)
        except zipfile.BadZipFile:
            raise InputError(f"{files.redacted(file.uri)} is neither a folder nor a whole zip file.") from None
        with archive:
            yield archive


def _zip_members(file: files.File, location: str, *, trusted: bool) -> dict[str, _Member]:
    members = {}
    with _open_zip(file) as archive:
        for entry in archive.infolist():
            with_slashes = entry.filename.replace("\\", "/")  # Some tools on Windows write backslashes.
            if with_slashes.endswith("/"):
                continue
            name = PurePosixPath(with_slashes).as_posix()
            if entry.flag_bits & _ZIP_ENCRYPTED_FLAG:
                raise InputError(f"{location} is encrypted. Unpack it, and give the folder.")
            if not trusted and entry.compress_type not in _BOUNDED_COMPRESSIONS:
                raise InputError(f"{location} is not compressed with Deflate. Ask for an ordinary zip.")
            unix_mode = entry.external_attr >> 16
            if stat.S_ISLNK(unix_mode) and not _has_ignored_name(name.split("/")):
                raise InputError(f"{location} holds the link {name!r}. Ask for a zip with the file itself.")
            members[name] = _Member(entry.filename, entry.file_size)
    return members


def _folder_members(uri: str, *, trusted: bool) -> dict[str, _Member]:
    if not trusted and files.is_local(uri):
        _refuse_unsafe_links(uri)
    return {name: _Member(file, file.size) for name, file in files.list_files(uri).items()}


def _refuse_unsafe_links(folder: str) -> None:
    """A link would be followed here, outside the sandbox, and its target copied in."""
    for path in _links_under(folder):
        if not _is_harmless_link(path, folder):
            raise InputError(
                f"{path} is a link to a folder, or to outside the submission. Remove it, or ask for the files."
            )


def _links_under(folder: str) -> Iterator[Path]:
    """`os.walk` calls itself for each level, and a stranger decides how many there are."""
    to_visit = [folder]
    while to_visit:
        # What cannot be listed cannot be copied either.
        with suppress(OSError), os.scandir(to_visit.pop()) as entries:
            for entry in entries:
                if entry.is_symlink():
                    yield Path(entry.path)
                elif entry.is_dir():
                    to_visit.append(entry.path)


def _is_harmless_link(link: Path, folder: str) -> bool:
    if link.is_dir():
        return False
    is_never_copied = _has_ignored_name(link.relative_to(folder).parts)
    stays_inside = Path(os.path.realpath(link)).is_relative_to(os.path.realpath(folder))
    return is_never_copied or stays_inside
