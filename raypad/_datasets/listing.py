"""What there is to ingest: the images of a manifest, or of folders that are named for their labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from raypad._datasets import tables
from raypad._datasets.labels import is_bona_fide
from raypad._datasets.tables.columns import as_text
from raypad._images.quads import Quad, parse_quad
from raypad._runtime import files
from raypad._runtime.console import counted, some
from raypad._runtime.options import TableReading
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
    ending = name.rpartition(".")[2].lower()
    return ending in _IMAGE_ENDINGS and not files.is_hidden(name)


def from_manifest(uri: str, reading: TableReading, *, labelled: bool) -> list[ListedImage]:
    """The images that a table names. If `labelled`, it must have a label column."""
    source = tables.open_source(uri, reading)
    source.require("filename")
    if labelled:
        source.require("label")
    table = tables.read(source.pieces, [name for name in source.columns if name != "image"])
    quad_cells = table["quad"].to_pylist() if "quad" in table.column_names else [None] * len(table)
    text_columns = {name: as_text(table[name]).to_pylist() for name in table.column_names if name != "quad"}
    filenames = text_columns.pop("filename")
    if None in filenames:
        raise InputError(
            f"Data row {filenames.index(None) + 1} of {source.location} has no filename. Fill in or remove it."
        )

    image_files = _find_files(filenames, manifest_uri=uri)
    images = []
    for row, filename in enumerate(filenames):
        try:
            quad = parse_quad(quad_cells[row])
        except ValueError:
            raise InputError(
                f"The quad of {filename!r} in {source.location} is {quad_cells[row]!r}. "
                "It must be eight numbers, or empty."
            ) from None
        columns = {name: cells[row] for name, cells in text_columns.items()}
        images.append(ListedImage(files.redacted(filename), image_files[row], columns, quad))
    return images


def _find_files(filenames: Sequence[str], manifest_uri: str) -> list[files.File]:
    folder = manifest_uri.rpartition("/")[0]

    def find(filename: str) -> files.File | None:
        is_absolute = "://" in filename or filename.startswith("/")
        return files.stat(filename if is_absolute else f"{folder}/{filename}")

    image_files = []
    missing = []
    for filename, file in zip(filenames, files.in_threads(find, filenames), strict=True):
        if file:
            image_files.append(file)
        else:
            missing.append(filename)
    if missing:
        raise InputError(
            f"{files.redacted(manifest_uri)} names {counted(len(missing), 'file')} that cannot be found: "
            f"{some(missing, len(missing))}. Filenames are relative to the manifest's folder."
        )
    return image_files


def from_folders(listed_files: Mapping[str, files.File], layout: str | None, place: str) -> list[ListedImage]:
    """`layout` is `label` or `country/label`, or None to tell from the names. Deeper folders mean nothing."""
    folders_by_name = {name: PurePosixPath(name).parts[:-1] for name in listed_files if is_image(name)}
    layout = layout or _evident_layout(set(folders_by_name.values()), place)
    roles = layout.split("/")
    if too_shallow := [name for name, folders in folders_by_name.items() if len(folders) < len(roles)]:
        expected = "".join(f"<{role}>/" for role in roles)
        raise InputError(
            f"In {place}, {some(too_shallow, len(too_shallow))} should lie in {expected} folders. "
            "Move them, or ingest a manifest."
        )
    return [
        ListedImage(name, listed_files[name], columns=dict(zip(roles, folders, strict=False)))
        for name, folders in folders_by_name.items()
    ]


def _evident_layout(paths: set[tuple[str, ...]], place: str) -> str:
    """Labels are at the level of a bona fide folder. With none, they are the innermost, if all paths are as deep."""
    bona_fide_levels = set()
    for folders in paths:
        bona_fide_levels |= {level for level, folder in enumerate(folders) if is_bona_fide(folder)}
    depths = {len(folders) for folders in paths if folders}

    label_level = None
    if bona_fide_levels:
        label_level = min(bona_fide_levels)
    elif len(depths) <= 1:
        label_level = max(depths, default=1) - 1

    if label_level == 0:
        return "label"
    if label_level == 1:
        return "country/label"
    raise InputError(
        f"Cannot tell which folders of {place} are labels. Give --layout label or --layout country/label, "
        "or ingest a manifest."
    )
