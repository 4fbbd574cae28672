"""Running a card finder on every image of a dataset, for `raypad crops --corners`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from raypad._datasets import corner_tables
from raypad._datasets.packing import RESERVED_COLUMNS
from raypad._datasets.reader import read_images
from raypad._datasets.tables.columns import as_text
from raypad._images.aligning import cut_of
from raypad._images.detections import Detection
from raypad._images.finders import CardFinder
from raypad._images.geometry import rectangle
from raypad._images.hardware import Hardware
from raypad._images.samples import ImageSample, batches, decode_on_cpu
from raypad._runtime.console import counted, progress
from raypad._runtime.nodes import this_machine
from raypad._scoring.runners.shared_hardware import SharedHardware
from raypad._scoring.stopwatch import Stopwatch
from raypad._store.plan import Unit

_BATCH_IMAGES = 32
_FOUND = "found"


class CornerRow(NamedTuple):
    """The cells of `corner_tables.COLUMNS`, and the dataset's own for that image."""

    filename: str
    quad: str
    confidence: float | None
    note: str
    described: dict[str, str | None]


def find_corners(units: Sequence[Unit], finder: CardFinder) -> list[CornerRow]:
    """A row for each image, by filename. The dataset's own corners play no part."""
    hardware = SharedHardware(max(1, int(this_machine().cpus)), None, Stopwatch())
    rows = []
    with progress("Finding cards", sum(unit.rows for unit in units)) as update:
        for unit in units:
            for row in _rows_of(unit, finder, hardware):
                rows.append(row)
                update(len(rows))
    return sorted(rows, key=lambda row: row.filename)


def _rows_of(unit: Unit, finder: CardFinder, hardware: Hardware) -> Iterator[CornerRow]:
    for images in read_images(unit.shard, unit.groups, unit.columns):
        descriptions = _descriptions(images.described, unit)
        for batch in batches(images.samples, _BATCH_IMAGES):
            hardware.in_parallel(decode_on_cpu, batch)
            decoded = [sample for sample in batch if not sample.failure]
            detections = iter(finder.find(decoded, hardware) if decoded else ())
            for sample in batch:
                if sample.failure:
                    yield CornerRow(sample.name, "", 0, sample.failure, next(descriptions))
                else:
                    yield _row(sample, next(detections), next(descriptions))
                sample.drop_pixels()


def _descriptions(table: pa.Table, unit: Unit) -> Iterator[dict[str, str | None]]:
    """Of each row, what a manifest would say besides its filename and corners."""
    columns = {}
    for name, written in unit.columns.items():
        if name not in (*RESERVED_COLUMNS, *corner_tables.COLUMNS) and _is_plain(table[written].type):
            columns[name] = as_text(table[written]).to_pylist()
    for row in range(len(table)):
        yield {name: cells[row] for name, cells in columns.items()}


def _is_plain(kind: pa.DataType) -> bool:
    return not (pa.types.is_nested(kind) or pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _row(sample: ImageSample, detection: Detection, described: dict[str, str | None]) -> CornerRow:
    """A sure card gets the corners that a model would use, so that ingesting them shaves nothing off a cropped one."""
    height, width = sample.pixels.shape[:2]
    cut = cut_of(detection, width, height)
    if detection.quad is None:
        return CornerRow(sample.name, "", 0, "no card found" if cut.whole_frame else "already cropped", described)
    if detection.is_doubtful:
        quad = detection.quad
        note = corner_tables.DOUBTFUL
    else:
        quad = rectangle(width, height) if cut.quad is None else cut.quad
        note = ""
    return CornerRow(sample.name, corner_tables.quad_cell(quad.ravel()), detection.shown_confidence, note, described)


def as_table(rows: Sequence[CornerRow]) -> list[list[object]]:
    """With its header. The dataset's columns come along, so that the table is a manifest."""
    names = list(dict.fromkeys(name for row in rows for name in row.described))
    table: list[list[object]] = [[*corner_tables.COLUMNS, *names]]
    for row in rows:
        table.append([row.filename, row.quad, row.confidence, row.note, *map(row.described.get, names)])
    return table


def summary(rows: Sequence[CornerRow]) -> list[str]:
    """A sentence for each label, that accounts for all its images."""
    counts_by_label: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for row in rows:
        kind = row.note.partition(":")[0] or _FOUND
        counts_by_label[row.described.get("label") or "no label"][kind] += 1
    sentences = []
    for label, counts in sorted(counts_by_label.items()):
        parts = ", ".join(f"{kind} {count:,}" for kind, count in counts.most_common())
        sentences.append(f"{label}, {counted(counts.total(), 'image')}: {parts}.")
    return sentences
