"""`raypad crops`: what the card finder makes of a dataset, as a contact sheet or as a table of corners."""

import io
import random
from collections.abc import Iterator, Sequence
from typing import Self

from pydantic import model_validator

from raypad._datasets.reader import read_samples
from raypad._images import finders
from raypad._images.finders import CardFinder
from raypad._images.samples import ImageSample, decode_on_cpu
from raypad._reporting.escaping import as_csv
from raypad._runtime import files
from raypad._runtime.console import say
from raypad._runtime.options import ColumnOptions, Location, option
from raypad._runtime.outputs import require_writable_file
from raypad._store.plan import Unit, plan_dataset
from raypad.errors import InputError

__all__ = ["CropsConfig", "crops"]

_FORMATS = {"jpg": "JPEG", "jpeg": "JPEG", "png": "PNG"}
_FEW_UNITS = 12


class CropsConfig(ColumnOptions):
    """Draw a sample of a dataset's photos beside their crops, or list the corners of every card.

    The sheet shows identity documents.
    """

    dataset: Location = option(..., "DATASET", "Parquet shards: a path or a URI.")
    out: Location | None = option(None, "FILE", "The sheet: a .jpg or .png.")
    corners: Location | None = option(
        None, "FILE.csv", "Run the finder on every image, and write its corners as a table to correct and ingest."
    )
    count: int = option(24, "N", "How many images the sheet has.", ge=1, le=600)
    quads: bool = option(True, "", "On the sheet, use the quad column where it is filled, as models do.")
    finder: Location | None = option(
        finders.DEFAULT, "NAME|FILE", f"{' or '.join(finders.NAMES)}, or a model's finder.safetensors."
    )
    seed: int = option(0, "N", "Of the sheet's sample.")

    @model_validator(mode="after")
    def _has_an_output(self) -> Self:
        if not (self.out or self.corners):
            raise ValueError("--out or --corners is required")
        return self


def crops(config: CropsConfig) -> str:
    """Write the sheet, the corners or both. Returns the sheet's location, or with no sheet the table's."""
    if config.out and _ending(config.out) not in _FORMATS:
        raise InputError(f"Cannot draw to {config.out!r}. End its name with .jpg or .png.")
    if config.corners and _ending(config.corners) != "csv":
        raise InputError(f"Cannot write corners to {config.corners!r}. End its name with .csv.")
    sheet = config.out and files.output(config.out)
    table = config.corners and files.output(config.corners)
    units = list(plan_dataset("", [files.absolute(config.dataset)], config._renames(), None).units)
    if table:
        require_writable_file(table, "--corners")
    finder = _load_finder(config.finder or finders.DEFAULT)

    if sheet:
        _draw_sheet(units, finder, config, sheet)
    if table:
        _write_corners(units, finder, table)
    return files.redacted(sheet or table or "")


def _ending(location: str) -> str:
    return files.redacted(location).rpartition(".")[2].lower()


def _load_finder(name_or_file: str) -> CardFinder:
    """This imports torch, which takes seconds, so all else is checked first."""
    if name_or_file in finders.NAMES:
        return finders.named_finder(name_or_file)

    from raypad._images.network_finder import finder_of
    from raypad._training.weights import read_finder

    return finder_of(read_finder(name_or_file))


def _write_corners(units: Sequence[Unit], finder: CardFinder, uri: str) -> None:
    from raypad._scoring import corners

    rows = corners.find_corners(units, finder)
    files.write(uri, as_csv(corners.as_table(rows)))
    for sentence in corners.summary(rows):
        say(sentence)
    say("To use these corners, correct the table, put it where its filenames start, and ingest it into a new dataset.")


def _draw_sheet(units: list[Unit], finder: CardFinder, config: CropsConfig, uri: str) -> None:
    from raypad._reporting import contact_sheet

    cells = []
    for sample in _random_samples(units, config):
        if not config.quads:
            sample.quad = None
        decode_on_cpu(sample)
        cells.append(contact_sheet.cell(sample, finder))
        sample.drop_pixels()  # The reader's batch keeps the sample alive.

    encoded = io.BytesIO()
    contact_sheet.sheet(cells).save(encoded, _FORMATS[_ending(uri)], quality=90)
    files.write(uri, encoded.getvalue())


def _random_samples(units: list[Unit], config: CropsConfig) -> Iterator[ImageSample]:
    """They come from a few units, since reading one image means reading those beside it."""
    generator = random.Random(config.seed)
    units = units.copy()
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
