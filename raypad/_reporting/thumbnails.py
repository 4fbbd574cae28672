"""Small copies of the worst-scored images, read from the dataset and only when they are asked for."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence, Set

import pyarrow as pa
from PIL import Image

from raypad._datasets import shards
from raypad._datasets.reader import read_images
from raypad._datasets.shards import Shard
from raypad._datasets.tables.columns import as_filenames
from raypad._images.decode import UndecodableError, decode
from raypad._reporting.leaderboard import Entry
from raypad._runtime.console import counted, say
from raypad._runtime.options import ColumnOptions
from raypad.errors import InputError

_SIZE = (240, 240)


def thumbnails(entries: Sequence[Entry]) -> dict[tuple[str, str], str]:
    """JPEGs in base64, by dataset and filename."""
    entry_by_dataset = {entry.result.dataset: entry for entry in entries if "dataset" in entry.result.provenance}
    if not entry_by_dataset:
        raise InputError("These runs were made from score files, so there are no images for --thumbnails.")

    jpegs = {}
    for dataset, entry in entry_by_dataset.items():
        wanted = _worst_filenames(entries, dataset)
        for filename, image in _read_wanted(entry, wanted):
            if jpeg := _thumbnail(image):
                jpegs[dataset, filename] = jpeg
        if lost := [filename for filename in wanted if (dataset, filename) not in jpegs]:
            say(f"No thumbnail for {counted(len(lost), 'image')} that {dataset} no longer has, or that do not decode.")
    return jpegs


def _worst_filenames(entries: Sequence[Entry], dataset: str) -> set[str]:
    filenames: set[str] = set()
    for entry in entries:
        if entry.result.dataset == dataset:
            filenames.update(example.filename for example in entry.detail.worst)
    return filenames


def _read_wanted(entry: Entry, wanted: Set[str]) -> Iterator[tuple[str, bytes]]:
    """The wanted images of an entry's dataset, with their filenames."""
    renames = ColumnOptions(column=entry.run.config.get("column", ()))._renames()
    for prefix in entry.result.provenance["dataset"].split(", "):
        for name, file in shards.list_shards(prefix, aloud=False).items():
            yield from _read_from_shard(shards.inspect(name, file), renames, wanted)


def _read_from_shard(shard: Shard, renames: Mapping[str, str], wanted: Set[str]) -> Iterator[tuple[str, bytes]]:
    columns = shard.columns(renames)
    groups = [group for group in range(len(shard.groups)) if _has_any(shard, group, columns, wanted)]
    if not groups:
        return
    for rows in read_images(shard, groups, columns):
        for filename, sample in zip(_filenames(rows.described, columns), rows.samples, strict=True):
            if filename in wanted:
                yield filename, bytes(sample.data)


def _has_any(shard: Shard, group: int, columns: Mapping[str, str], wanted: Set[str]) -> bool:
    """The row group's images are not fetched, unless its filenames lie in the same column."""
    skipped_column = None if shard.makes_filenames else columns["image"]
    filenames: set[str] = set()
    for table in shards.read_rows(shard, [group], skipped_column):
        filenames.update(_filenames(table, columns))
    return not filenames.isdisjoint(wanted)


def _filenames(table: pa.Table, columns: Mapping[str, str]) -> list[str]:
    """As results spell them."""
    return list(as_filenames(table[columns["filename"]]).to_pylist())


def _thumbnail(image_file: bytes) -> str | None:
    try:
        image = Image.fromarray(decode(image_file))
    except UndecodableError:
        return None
    image.thumbnail(_SIZE)
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=80)
    return base64.b64encode(buffer.getvalue()).decode()
