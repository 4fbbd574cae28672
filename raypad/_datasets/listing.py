"""What there is to ingest: the images that a manifest names, or that a folder holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from raypad._datasets import corner_tables, tables
from raypad._datasets.tables.columns import as_text
from raypad._images.quads import Quad, is_clockwise_card, parse_quad
from raypad._runtime import files
from raypad._runtime.console import counted, say, some
from raypad.errors import InputError

_IMAGE_ENDINGS = {"jpg", "jpeg", "jfif", "png", "tif", "tiff", "webp", "bmp", "gif", "heic", "heif", "avif", "jp2"}


@dataclass(frozen=True)
class ListedImage:
    """An image and what is said of it. `columns` has `label`, as it was written.

    `former` has the wrong values that the first release stored for some columns. A dataset may still hold them.
    """

    filename: str
    file: files.File
    columns: Mapping[str, str | None] = field(default_factory=dict)
    quad: Quad | None = None
    former: Mapping[str, str] = field(default_factory=dict)


def is_image(name: str) -> bool:
    ending = name.rpartition(".")[2].lower()
    return ending in _IMAGE_ENDINGS


def visible_files(uri: str) -> dict[str, files.File]:
    """The files of a folder. The user is told of the hidden ones."""
    listing = files.list_input(uri)
    if hidden := sorted(listing.passed_over, key=lambda name: not is_image(name)):
        say(f"Passing over {counted(len(hidden), 'hidden file')}: {some(hidden, len(hidden))}")
    return listing.files


def say_not_images(names: Sequence[str]) -> None:
    if names:
        say(f"Passing over {counted(len(names), 'file')} with no image ending: {some(names, len(names))}")


def from_manifest(source: tables.Source, uri: str, *, labelled: bool) -> list[ListedImage]:
    """The images that the table at `uri` names. If `labelled`, it must have a label column."""
    source.require("filename")
    if labelled:
        source.require("label")
    table = tables.read(source.pieces, [name for name in source.columns if name != "image"])
    if corner_tables.NOTE in table.column_names:
        table = corner_tables.as_manifest(table)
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
    _say_odd_quads(images)
    return images


def _say_odd_quads(images: Sequence[ListedImage]) -> None:
    if odd := [image.filename for image in images if image.quad and not is_clockwise_card(image.quad)]:
        say(
            f"The quad of {counted(len(odd), 'image')} does not go clockwise around a card: {some(odd, len(odd))}. "
            "Models will pass it over, or see the card mirrored. Give x and y of each corner in pixels, in the order "
            "top left, top right, bottom right, bottom left."
        )


def _find_files(filenames: Sequence[str], manifest_uri: str) -> list[files.File]:
    folder = manifest_uri.rpartition("/")[0]

    def find(filename: str) -> files.File | None:
        if "\0" in filename:  # No file has such a name, and the system would raise ValueError.
            return None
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
