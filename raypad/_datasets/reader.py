"""The one reader of a dataset's images. It knows nothing of models, jobs or the store."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from raypad._datasets import shards
from raypad._datasets.loose_images import LooseImages
from raypad._datasets.shards import Shard
from raypad._images.quads import Quad, parse_quad
from raypad._images.samples import ImageSample


@dataclass(frozen=True)
class ImageRows:
    """Consecutive rows of a shard: their images, and a table of all else that the shard says of them.

    `described` keeps the shard's own column names.
    The samples share one buffer, which lasts as long as any of them. Each is made when it is asked for, so that
    nothing here keeps its pixels once the caller is done with it.
    """

    samples: Iterator[ImageSample]
    described: pa.Table


def read_images(
    shard: Shard, groups: Sequence[int], columns: Mapping[str, str], *, limit: int | None = None
) -> Iterator[ImageRows]:
    """Stream these row groups in order, a few megabytes at a time, or only their first `limit` rows.

    `columns` is what `Shard.columns` gives. Up to 72 MB are fetched ahead, by three requests at once.
    A shard that is no longer the listed version raises a RunError, at the latest after its last rows.
    So read to the end before you keep anything.
    """
    if isinstance(shard, LooseImages):
        tables = shard.read_rows(groups, limit)
    else:
        tables = shards.read_rows(shard, groups, limit=limit)
    for table in tables:
        yield _image_rows(table, columns)


def read_samples(
    shard: Shard, groups: Sequence[int], columns: Mapping[str, str], *, limit: int | None = None
) -> Iterator[ImageSample]:
    """The images of `read_images`, one by one."""
    for rows in read_images(shard, groups, columns, limit=limit):
        yield from rows.samples


def _image_rows(table: pa.Table, columns: Mapping[str, str]) -> ImageRows:
    images = _views(table[columns["image"]])
    names = table[columns["filename"]].to_pylist()
    quad_cells = table[columns["quad"]].to_pylist() if "quad" in columns else [None] * len(table)
    samples = (
        ImageSample(image, quad=_quad_or_none(quad_cell), name=str(name))
        for image, quad_cell, name in zip(images, quad_cells, names, strict=True)
    )

    return ImageRows(samples, table.drop_columns(columns["image"]))


def _views(column: pa.ChunkedArray) -> list[memoryview]:
    """Each value as a view of the column's memory, since Arrow's own accessors copy. A null is an empty file."""
    views = []
    for chunk in column.cast(pa.large_binary()).chunks:
        _, offset_buffer, data_buffer = chunk.buffers()
        data = memoryview(data_buffer or b"").cast("B")
        offsets = np.frombuffer(offset_buffer, np.int64)[chunk.offset : chunk.offset + len(chunk) + 1]
        views += [data[start:end] for start, end in pairwise(offsets.tolist())]
    return views


def _quad_or_none(cell: object) -> Quad | None:
    """Other people's shards may hold anything in this column. Without a quad, the card is looked for."""
    try:
        return parse_quad(cell)
    except ValueError:
        return None
