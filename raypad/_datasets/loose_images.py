"""Image files that stand in for a shard, so that a folder is read where it lies and no copy of it is made."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import pyarrow as pa

from raypad._datasets.shards import BYTES, Shard
from raypad._datasets.tables import consecutive
from raypad._runtime import files

# Fewer than a unit of a dataset has, so that a few hundred photos keep several workers busy.
_SHARD_IMAGES = 64
_SHARD_BYTES = 64 << 20
# What is fetched at once.
_GROUP_BYTES = 16 << 20


@dataclass(frozen=True)
class LooseImages(Shard):
    """Some images of the folder that `file` names. `images` are by their names within it."""

    images: Mapping[str, files.File]

    @property
    def filenames(self) -> list[str]:
        return list(map(as_text, self.images))

    def read_rows(self, groups: Sequence[int], limit: int | None) -> Iterator[pa.Table]:
        """As `shards.read_rows`."""
        filenames = self.filenames
        image_files = list(self.images.values())
        starts = [0, *accumulate(rows for rows, _ in self.groups)]
        rows_left = len(filenames) if limit is None else limit
        for group in groups:
            rows = slice(starts[group], min(starts[group + 1], starts[group] + rows_left))
            contents = list(files.in_threads(_read, image_files[rows]))
            if not contents:
                return
            rows_left -= len(contents)
            yield pa.table({"filename": filenames[rows], "image": pa.array(contents, pa.large_binary())})


def as_text(name: str) -> str:
    """A file's name, with any byte that is not UTF-8 spelt out, as in `caf\\xe9.jpg`."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _read(file: files.File) -> bytes:
    with files.reading_version(file):
        return files.read(file.uri)


def as_shards(folder: str, images: Mapping[str, files.File]) -> list[LooseImages]:
    """The images in their order, a few dozen to a shard."""
    listed = list(images.items())
    runs = consecutive([(1, file.size) for _, file in listed], (_SHARD_IMAGES, _SHARD_BYTES))
    return [_shard(folder, number, dict(listed[run.start : run.stop])) for number, run in enumerate(runs, start=1)]


def _shard(folder: str, number: int, images: Mapping[str, files.File]) -> LooseImages:
    sizes = [file.size for file in images.values()]
    runs = consecutive([(size,) for size in sizes], (_GROUP_BYTES,))
    version = files.fingerprint([(name, file.size, file.version) for name, file in images.items()])
    return LooseImages(
        name=f"part {number} of the folder",
        file=files.File(folder, sum(sizes), version),
        groups=[(len(run), sum(sizes[run.start : run.stop])) for run in runs],
        types={"filename": "string", "image": BYTES},
        images=images,
    )
