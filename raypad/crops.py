"""`raypad crops`: a contact sheet of what an aligning model is shown."""

import io
import math
import random
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from PIL import Image, ImageDraw, ImageFont

from raypad._datasets.reader import read_samples
from raypad._images.samples import ImageSample, decode_on_cpu
from raypad._runtime import files
from raypad._runtime.options import ColumnOptions, Location, option
from raypad._store.plan import Unit, plan_dataset
from raypad.errors import InputError

if TYPE_CHECKING:  # It needs torch, which takes seconds to import.
    from raypad._images.learned_finder import Finder

__all__ = ["CropsConfig", "crops"]

_FORMATS = {"jpg": "JPEG", "jpeg": "JPEG", "png": "PNG"}
_FEW_UNITS = 12

# The sheet's layout, in pixels. A cell has the photo on the left, the card on the right and a caption below.
_CELLS_PER_ROW = 3
_CELL_WIDTH = 460
_CELL_HEIGHT = 204
_PHOTO_SIDE = 170
_CARD_WIDTH = 270
_MARGIN = 6
_GAP = 4


class CropsConfig(ColumnOptions):
    """Draw a sample of a dataset's photos, each beside its aligned crop. The sheet shows identity documents."""

    dataset: Location = option(..., "DATASET", "Parquet shards: a path or a URI.")
    out: Location = option(..., "FILE", "A .jpg or .png.")
    count: int = option(24, "N", "How many images.", ge=1, le=600)
    quads: bool = option(True, "", "Use the quad column where it is filled, as models do. Else always the detector.")
    finder: Location | None = option(None, "FILE", "A model's finder.safetensors, in place of the detector by edges.")
    seed: int = option(0, "N", "Of the sample.")


def crops(config: CropsConfig) -> str:
    """Draw the contact sheet, and return its location."""
    out = files.output(config.out)
    ending = out.rpartition(".")[2].lower()
    if ending not in _FORMATS:
        raise InputError(f"Cannot draw to {config.out!r}. End its name with .jpg or .png.")
    finder = _load_finder(config.finder) if config.finder else None

    cells = []
    for sample in _random_samples(config):
        if not config.quads:
            sample.quad = None
        cells.append(_cell(sample, finder))
        sample.pixels = None  # The reader's batch keeps the sample alive.

    encoded = io.BytesIO()
    _sheet(cells).save(encoded, _FORMATS[ending], quality=90)
    files.write(out, encoded.getvalue())
    return files.redacted(out)


def _load_finder(location: str) -> "Finder":
    from raypad._images.learned_finder import Finder
    from raypad._training.weights import read_finder

    return Finder(read_finder(location))


def _random_samples(config: CropsConfig) -> Iterator[ImageSample]:
    """They come from a few units, since reading one image means reading those beside it."""
    generator = random.Random(config.seed)
    units = plan_dataset("", [files.absolute(config.dataset)], config._renames(), None).units
    generator.shuffle(units)
    units = _first_few(units, config.count)

    positions = [(index, row) for index, unit in enumerate(units) for row in range(unit.rows)]
    chosen = generator.sample(positions, min(config.count, len(positions)))
    for index, unit in enumerate(units):
        rows = {row for unit_index, row in chosen if unit_index == index}
        if not rows:
            continue
        samples = read_samples(unit.shard, unit.groups, unit.columns, limit=max(rows) + 1)
        for row, sample in enumerate(samples):
            if row in rows:
                yield sample


def _first_few(units: Sequence[Unit], least_rows: int) -> list[Unit]:
    few: list[Unit] = []
    rows = 0
    for unit in units:
        if len(few) >= _FEW_UNITS and rows >= least_rows:
            break
        few.append(unit)
        rows += unit.rows
    return few


def _sheet(cells: Sequence[Image.Image]) -> Image.Image:
    rows = math.ceil(len(cells) / _CELLS_PER_ROW)
    sheet = Image.new("RGB", (_CELL_WIDTH * _CELLS_PER_ROW, _CELL_HEIGHT * rows), "white")
    for index, cell in enumerate(cells):
        row, column = divmod(index, _CELLS_PER_ROW)
        sheet.paste(cell, (_CELL_WIDTH * column, _CELL_HEIGHT * row))
    return sheet


def _cell(sample: ImageSample, finder: "Finder | None") -> Image.Image:
    from raypad._images.aligning import crop

    cell = Image.new("RGB", (_CELL_WIDTH, _CELL_HEIGHT), "white")
    decode_on_cpu(sample)
    if sample.failure:
        _add_caption(cell, sample.name, problem=sample.failure)
        return cell

    photo = _outlined_photo(sample, finder)
    left = _MARGIN + (_PHOTO_SIDE - photo.width) // 2
    top = _MARGIN + (_PHOTO_SIDE - photo.height) // 2
    cell.paste(photo, (left, top))

    aligned = crop(sample, _CARD_WIDTH, align=True, finder=finder)
    card = Image.fromarray(aligned.pixels.permute(1, 2, 0).numpy()).resize((_CARD_WIDTH, _PHOTO_SIDE))
    cell.paste(card, (_MARGIN + _PHOTO_SIDE + _GAP, _MARGIN))

    _add_caption(cell, sample.name, problem="no card found" if aligned.whole_frame else None)
    return cell


def _outlined_photo(sample: ImageSample, finder: "Finder | None") -> Image.Image:
    """A small copy, with a line around the card if one was found."""
    from raypad._images.aligning import corners

    photo = Image.fromarray(sample.pixels)
    full_width = photo.width
    photo.thumbnail((_PHOTO_SIDE, _PHOTO_SIDE))
    quad = corners(sample, finder)
    if quad is not None:
        outline = quad * photo.width / full_width
        ImageDraw.Draw(photo).polygon(outline.ravel().tolist(), outline="lime", width=2)
    return photo


def _add_caption(cell: Image.Image, filename: str, problem: str | None) -> None:
    caption = f"{problem[:24]}: {filename[-45:]}" if problem else filename[-70:]
    ImageDraw.Draw(cell).text(
        xy=(_MARGIN, _MARGIN + _PHOTO_SIDE + _GAP),
        text=" ".join(caption.split()),
        fill="red" if problem else "black",
        font=ImageFont.load_default(12),
    )
