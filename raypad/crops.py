"""`raypad crops`: a contact sheet of what an aligning model is shown."""

import io
import random
from collections.abc import Iterator
from itertools import accumulate, islice
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from raypad._images.samples import ImageSample, decode_on_cpu
from raypad._runtime import files
from raypad._runtime.options import Location, TableOptions, option
from raypad._scoring.tasks import Job
from raypad._scoring.unit_rows import UnitRows
from raypad._store.plan import plan_dataset
from raypad.errors import InputError

__all__ = ["CropsConfig", "crops"]

_PHOTO, _CARD, _CELL, _COLUMNS = (170, 170), (270, 170), (460, 204), 3
_FEW_UNITS = 12


class CropsConfig(TableOptions):
    """Draw a sample of a dataset's photos, each beside its aligned crop. The sheet shows identity documents."""

    dataset: Location = option(..., "DATASET", "Parquet shards: a path or a URI.")
    out: Location = option(..., "FILE", "A .jpg or .png.")
    count: int = option(24, "N", "How many images.", ge=1, le=600)
    quads: bool = option(True, "", "Use the quad column where it is filled, as models do. Else always the detector.")
    finder: Location | None = option(None, "FILE", "A model's finder.safetensors, in place of the detector by edges.")
    seed: int = option(0, "N", "Of the sample.")


def crops(config: CropsConfig) -> str:
    """Gives the sheet's location."""
    out = files.output(config.out)
    if not (kind := {"jpg": "JPEG", "jpeg": "JPEG", "png": "PNG"}.get(out.rpartition(".")[2].lower())):
        raise InputError(f"Cannot draw to {config.out!r}. End its name with .jpg or .png.")
    from raypad._images.learned_finder import Finder
    from raypad._training.starting import given_finder

    finder = Finder(given_finder(config.finder)) if config.finder else None
    cells = [
        _cell(each if config.quads else ImageSample(each.source, name=each.name), finder) for each in _sample(config)
    ]
    sheet = Image.new("RGB", (_CELL[0] * _COLUMNS, _CELL[1] * -(-len(cells) // _COLUMNS)), "white")
    for at, cell in enumerate(cells):
        sheet.paste(cell, (_CELL[0] * (at % _COLUMNS), _CELL[1] * (at // _COLUMNS)))
    sheet.save(data := io.BytesIO(), kind, quality=90)
    files.write(out, data.getvalue())
    return files.redacted(out)


def _sample(config: CropsConfig) -> Iterator[ImageSample]:
    """From a few units, since reading one image means reading those beside it."""
    chance, units = (
        random.Random(config.seed),
        plan_dataset("", [files.absolute(config.dataset)], config._renames(), None).units,
    )
    chance.shuffle(units)
    enough = sum(total < config.count for total in accumulate(unit.rows for unit in units)) + 1
    units = units[: max(_FEW_UNITS, enough)]
    rows = [(at, row) for at, unit in enumerate(units) for row in range(unit.rows)]
    chosen = set(chance.sample(rows, min(config.count, len(rows))))
    for at, unit in enumerate(units):
        last = max((row for number, row in chosen if number == at), default=-1)
        photos = islice(UnitRows(Job(unit, ()), ()).samples(), last + 1)
        yield from (photo for row, photo in enumerate(photos) if (at, row) in chosen)


def _cell(photo: ImageSample, finder: Any) -> Image.Image:
    from raypad._images.aligning import corners, crop

    cell, remark = Image.new("RGB", _CELL, "white"), None
    decode_on_cpu(photo)
    if not photo.failure:
        small, made = Image.fromarray(photo.pixels), crop(photo, _CARD[0], align=True, finder=finder)
        small.thumbnail(_PHOTO)
        if (quad := corners(photo, finder)) is not None:
            outline = quad * small.width / photo.pixels.shape[1]
            ImageDraw.Draw(small).polygon(outline.ravel().tolist(), outline="lime", width=2)
        cell.paste(small, (6 + (_PHOTO[0] - small.width) // 2, 6 + (_PHOTO[1] - small.height) // 2))
        cell.paste(Image.fromarray(made.pixels.permute(1, 2, 0).numpy()).resize(_CARD), (_PHOTO[0] + 10, 6))
        remark = "no card found" if made.whole_frame else None
    problem = photo.failure or remark
    caption = f"{problem[:24]}: {photo.name[-45:]}" if problem else photo.name[-70:]
    ImageDraw.Draw(cell).text(
        (6, _PHOTO[1] + 10), " ".join(caption.split()), "red" if problem else "black", ImageFont.load_default(12)
    )
    return cell
