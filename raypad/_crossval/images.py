"""What cutting folds must know of each image: its subject, its digest, and its value in the held-out column."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Protocol

import pyarrow as pa

from raypad._datasets import shards
from raypad._datasets.labels import UNKNOWN, usual_spellings
from raypad._datasets.packing import DIGEST, digest
from raypad._datasets.reader import read_samples
from raypad._datasets.tables.columns import as_filenames, as_text
from raypad._runtime import files
from raypad._runtime.console import progress, some
from raypad._runtime.text import folded, tidy
from raypad._store.plan import Unit
from raypad.errors import InputError

# What `--hold-out` takes beside the datasets' own columns. A label is held out as the class that it is trained as.
DATASET = "dataset"
LABEL = "label"
_NOT_VALUES = ("image", "quad", DIGEST)
# Each reads up to 72 MB ahead.
_READING_THREADS = 4


class TakenRow(Protocol):
    """A row that the recipe takes. `unit` is an index among all units, and `row` is one within that unit."""

    @property
    def unit(self) -> int: ...

    @property
    def row(self) -> int: ...

    @property
    def class_name(self) -> str: ...

    @property
    def subject(self) -> str: ...

    @property
    def has_subject(self) -> bool: ...

    @property
    def is_for_testing_only(self) -> bool: ...


class Image(NamedTuple):
    """`value` is empty if the image has none in the held-out column. One with no subject is a subject of its own."""

    dataset: str
    filename: str
    digest: str
    class_name: str
    subject: str
    value: str
    is_for_testing_only: bool
    has_subject: bool = True
    quad: str = ""


class _Cells(NamedTuple):
    filename: str
    digest: str
    value: str
    quad: str


def describe_images(
    rows: Sequence[TakenRow], units: Sequence[Unit], datasets: Sequence[str], column: str
) -> list[Image]:
    """One for each of `rows`. `datasets` has the name of each unit's dataset."""
    _require_column(column, units)
    cells_by_unit = []
    images_read = 0
    with progress("Looking for copies", sum(unit.rows for unit in units)) as show:
        for unit_cells in files.in_threads(partial(_read_cells, column=column), units, _READING_THREADS):
            cells_by_unit.append(unit_cells)
            images_read += len(unit_cells)
            show(images_read)
    _refuse_repeated_filenames(cells_by_unit, datasets)

    cells = [cells_by_unit[row.unit][row.row] for row in rows]
    if column == DATASET:
        values = [datasets[row.unit] for row in rows]
    elif column == LABEL:
        values = [row.class_name for row in rows]
    else:
        values = _spelt_alike([row_cells.value for row_cells in cells])
    return [
        Image(
            dataset=datasets[row.unit],
            filename=row_cells.filename,
            digest=row_cells.digest,
            class_name=row.class_name,
            subject=row.subject,
            value=value,
            is_for_testing_only=row.is_for_testing_only,
            has_subject=row.has_subject,
            quad=row_cells.quad,
        )
        for row, row_cells, value in zip(rows, cells, values, strict=True)
    ]


def _require_column(column: str, units: Sequence[Unit]) -> None:
    columns = dict.fromkeys(name for unit in units for name in unit.columns if name not in _NOT_VALUES)
    choices = list(dict.fromkeys([DATASET, LABEL, *columns]))
    if column not in choices:
        raise InputError(f"--hold-out cannot be {column!r}. Give one of {some(choices, len(choices), most=30)}.")


def _refuse_repeated_filenames(cells_by_unit: Sequence[Sequence[_Cells]], datasets: Sequence[str]) -> None:
    """Scoring refuses them too, but that comes after the training."""
    seen = set()
    for dataset, unit_cells in zip(datasets, cells_by_unit, strict=True):
        for cells in unit_cells:
            if (dataset, cells.filename) in seen:
                raise InputError(f"{dataset} has the filename {cells.filename!r} more than once. Keep one row each.")
            seen.add((dataset, cells.filename))


def _read_cells(unit: Unit, *, column: str) -> list[_Cells]:
    """The digests are made from the bytes, since a shard's own column of them may be stale."""
    table = pa.concat_tables(shards.read_rows(unit.shard, unit.groups, unit.columns["image"]))

    def texts(name: str) -> list[str]:
        if name not in unit.columns:
            return [""] * len(table)
        return list(as_text(table[unit.columns[name]]).fill_null("").to_pylist())

    digests = []
    quads = []
    for sample in read_samples(unit.shard, unit.groups, unit.columns):
        digests.append(digest(sample.data))
        quads.append(str(sample.quad))
    filenames = as_filenames(table[unit.columns["filename"]]).fill_null("").to_pylist()
    try:
        values = texts(column)
    except pa.ArrowException:
        kind = unit.shard.types[unit.columns[column]]
        raise InputError(f"--hold-out cannot be {column!r}, which holds {kind}. Give a column of text.") from None
    return [_Cells(*cells) for cells in zip(filenames, digests, values, quads, strict=True)]


def _spelt_alike(texts: Sequence[str]) -> list[str]:
    """`CHL` and `chl ` must be one fold, or each would train on the other. `unknown` is an empty cell."""
    counts = Counter(texts)
    usual = usual_spellings((tidy(text), count) for text, count in counts.items())
    usual |= {"": "", UNKNOWN: ""}
    spellings = {text: usual[folded(text)] for text in counts}
    return [spellings[text] for text in texts]
