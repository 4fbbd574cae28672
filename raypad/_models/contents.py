"""The files of a model: a folder, a zip or one file. Those of an untrusted model can reach nothing outside it."""

import os
import shutil
import stat
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import filterfalse
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from raypad._models import node_cache
from raypad._runtime import files
from raypad.errors import InputError

WEIGHTS_SUFFIXES = (".safetensors", ".pt", ".pth", ".pth.tar", ".ckpt", ".bin", ".pt2", ".torchscript", ".ts", ".onnx")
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
    `sha256s` has the digest of each file by that path, once they are known. A zip has one, under the empty path.
    """

    members: Mapping[str, files.File | str]
    size: int
    archive: files.File | None = None
    sha256s: Mapping[str, str] = field(default_factory=dict)

    @property
    def listed_files(self) -> dict[str, files.File]:
        """The members, unless they are in a zip."""
        return {name: file for name, file in self.members.items() if isinstance(file, files.File)}

    def hashed(self, digest: Callable[[files.File], str]) -> "Contents":
        """With its `sha256s`."""
        listed = {"": self.archive} if self.archive else self.listed_files
        return replace(self, sha256s=dict(zip(listed, files.in_threads(digest, listed.values()), strict=True)))

    def only(self, names: Collection[object]) -> "Contents":
        """Without the other files. A zip stays whole."""
        if self.archive:
            return self
        return contents_of({name: file for name, file in self.listed_files.items() if name in names})

    def heads(self, names: Collection[str]) -> Iterator[tuple[str, bytes]]:
        """Each name with the first megabyte of its file, one at a time."""
        with self._reporting_damage():
            for name, stream in self._streams(names):
                yield name, stream.read(_HEAD_BYTES)

    def read(self, name: str, most_bytes: int | None = None) -> bytes:
        with self._reporting_damage():
            (data,) = (stream.read(most_bytes) for _, stream in self._streams([name]))
        return bytes(data)

    def text(self, name: str, location: str, most_bytes: int = _HEAD_BYTES) -> str:
        """`location` is the model's."""
        return files.as_text(self.read(name, most_bytes), f"{location}/{name}")

    def copy_to(self, folder: Path, *, read_only: bool = False) -> None:
        """If the model is known to be `read_only`, a node's workers share one copy of each file that was fetched."""
        folder.mkdir(parents=True, exist_ok=True)
        for name in self.members:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shared = {name: file for name, file in self.listed_files.items() if read_only and self._is_cached(name, file)}
        for name, file in shared.items():
            with node_cache.local_copy(file, self.sha256s.get(name)) as path:
                node_cache.link_or_copy(path, folder / name)
        with self._reporting_damage():
            for name, stream in self._streams([name for name in self.members if name not in shared]):
                with (folder / name).open("wb") as copy:
                    shutil.copyfileobj(stream, copy, node_cache.CHUNK_BYTES)
                (folder / name).chmod(0o755)  # Object storage keeps no modes, and a model may hold programs.

    def _streams(self, names: Collection[str]) -> Iterator[tuple[str, Any]]:
        """Open each file in turn. This stops the run if one is no longer the version that was listed."""
        if self.archive:
            with self._opened("", self.archive) as whole, _open_zip(whole, self.archive) as archive:
                for name in names:
                    with archive.open(str(self.members[name])) as stream:
                        yield name, stream
            return
        for name in names:
            if isinstance(file := self.members[name], files.File):
                with self._opened(name, file) as stream:
                    yield name, stream

    @contextmanager
    def _opened(self, name: str, file: files.File) -> Iterator[Any]:
        if self._is_cached(name, file):
            with node_cache.local_copy(file, self.sha256s.get(name)) as path, path.open("rb") as stream:
                yield stream
        else:
            with files.opened(file) as stream:
                yield stream

    def _is_cached(self, name: str, file: files.File) -> bool:
        """Until the files are hashed only a little of them is read, which storage can give without the rest."""
        is_wanted_whole = name in self.sha256s or isinstance(file, node_cache.FetchedFile)
        return is_wanted_whole and node_cache.goes_through_cache(file)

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
    """List the folder, zip or weights at `uri`, and refuse what could not safely be copied."""
    location = files.redacted(uri)
    archive = files.stat(uri)  # None for a folder.
    if archive and location.lower().endswith(WEIGHTS_SUFFIXES):
        return _weights_alone(archive, trusted=trusted)
    everything = _zip_members(archive, location, trusted=trusted) if archive else _folder_members(uri, trusted=trusted)
    members = {name: member for name, member in everything.items() if not _is_ignored(name)}
    if not members:
        hint = " A model on the Hugging Face hub is written hf://ORG/NAME." if trusted and files.is_local(uri) else ""
        raise InputError(f"There is no model.yaml or other file in {location}. Check the path.{hint}")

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


def contents_of(listed: Mapping[str, files.File]) -> Contents:
    return Contents(members=listed, size=sum(file.size for file in listed.values()))


def contents_under(path: str, listed: Mapping[str, files.File], location: str) -> Contents:
    """The folder or the file at `path` in a listing that a hub or a registry gave."""
    folder = path.rpartition("/")[0] if path in listed else path
    names = [name for name in listed if not path or name in (path, f"{path}.data") or name.startswith(f"{path}/")]
    members = {name.removeprefix(f"{folder}/"): listed[name] for name in names if not _is_ignored(name)}
    if not members:
        raise InputError(f"There is no model.yaml or other file in {location}. Check the path.")
    _refuse_unsafe_paths(members, location)
    return contents_of(members)


def _weights_alone(file: files.File, *, trusted: bool) -> Contents:
    """torch writes the tensors of an ONNX model into a second file, beside the first."""
    name = files.redacted(file.uri).rpartition("/")[2]
    listed = {name: file}
    if trusted and name.endswith(".onnx") and (tensors := files.stat(f"{file.uri}.data")):
        listed[f"{name}.data"] = tensors
    return contents_of(listed)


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


def _open_zip(stream: Any, file: files.File) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(stream)
    except zipfile.BadZipFile:
        raise InputError(f"{files.redacted(file.uri)} is neither a folder nor a whole zip file.") from None


def _zip_members(file: files.File, location: str, *, trusted: bool) -> dict[str, _Member]:
    members = {}
    with files.opened(file) as stream, _open_zip(stream, file) as archive:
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
