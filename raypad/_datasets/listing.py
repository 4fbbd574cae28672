"""What there is to ingest: the images of a manifest, or of folders that are named for their labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from raypad._datasets import tables
from raypad._datasets.labels import is_bona_fide
from raypad._datasets.tables.columns import as_text
from raypad._images.quads import Quad, parse_quad
from raypad._runtime import files
from raypad._runtime.console import counted, some
from raypad.errors import InputError

_IMAGE_ENDINGS = {"jpg", "jpeg", "jfif", "png", "tif", "tiff", "webp", "bmp", "gif", "heic", "heif", "avif", "jp2"}


@dataclass(frozen=True)
class ListedImage:
    """An image and what is said of it. `columns` has `label`, as it was written."""

    filename: str
    file: files.File
    columns: Mapping[str, str | None] = field(default_factory=dict)
    quad: Quad | None = None


def is_image(name: str) -> bool:
    return name.rpartition(".")[2].lower() in _IMAGE_ENDINGS and not files.is_hidden(name)


def from_manifest(uri: str, renames: Mapping[str, str], *, labelled: bool) -> list[ListedImage]:
    source = tables.open_source(uri, renames)
    source.require("filename", *["label"] * labelled)
    table = tables.read(source.pieces, [name for name in source.columns if name != "image"])
    quads = table["quad"].to_pylist() if "quad" in table.column_names else [None] * len(table)
    text = {name: as_text(table[name]).to_pylist() for name in table.column_names if name != "quad"}
    names = text.pop("filename")
    if None in names:
        raise InputError(
            f"Data row {names.index(None) + 1} of {source.location} has no filename. Fill in or remove it."
        )

    folder = uri.rpartition("/")[0]
    uris = [name if "://" in name or name.startswith("/") else f"{folder}/{name}" for name in names]
    listed_files = list(files.in_threads(files.stat, uris))
    if missing := [name for name, file in zip(names, listed_files, strict=True) if file is None]:
        raise InputError(
            f"{source.location} names {counted(len(missing), 'file')} that cannot be found: "
            f"{some(missing, len(missing))}. Filenames are relative to the manifest's folder."
        )
    entries = []
    for row, (name, file, quad) in enumerate(zip(names, filter(None, listed_files), quads, strict=True)):
        try:
            corners = parse_quad(quad)
        except ValueError:
            raise InputError(
                f"The quad of {name!r} in {source.location} is {quad!r}. It must be eight numbers, or empty."
            ) from None
        entries.append(
            ListedImage(files.redacted(name), file, {key: cells[row] for key, cells in text.items()}, corners)
        )
    return entries


def from_folders(listed_files: Mapping[str, files.File], layout: str | None, place: str) -> list[ListedImage]:
    """`layout` is `label` or `country/label`. Deeper folders are part of the filename only."""
    folders = {name: PurePosixPath(name).parts[:-1] for name in listed_files if is_image(name)}
    roles = (layout or _evident_layout(set(folders.values()), place)).split("/")
    if shallow := [name for name, parts in folders.items() if len(parts) < len(roles)]:
        raise InputError(
            f"In {place}, {some(shallow, len(shallow))} should lie in <{'>/<'.join(roles)}>/ folders. "
            "Move them, or ingest a manifest."
        )
    return [
        ListedImage(name, listed_files[name], dict(zip(roles, parts, strict=False))) for name, parts in folders.items()
    ]


def _evident_layout(folders: set[tuple[str, ...]], place: str) -> str:
    levels = {level for parts in folders for level, name in enumerate(parts) if is_bona_fide(name)}
    depths = {len(parts) for parts in folders} - {0}
    level = min(levels) if levels else max(depths, default=1) - 1
    if level > 1 or (not levels and len(depths) > 1):
        raise InputError(
            f"Cannot tell which folders of {place} are labels. Give --layout label or --layout country/label, "
            "or ingest a manifest."
        )
    return ("label", "country/label")[level]
