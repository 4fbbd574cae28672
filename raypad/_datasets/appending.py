"""Adding shards to a dataset so that no filename is doubled, whoever else is adding to it.

Shards are numbered, and a number can be written once. Whoever finds the next one taken reads that shard first.
"""

import re
import threading
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from raypad._datasets import packing, shards
from raypad._datasets.delivery import country_key
from raypad._datasets.labels import UNKNOWN
from raypad._datasets.listing import ListedImage
from raypad._datasets.packing import DIGEST
from raypad._images.defects import Defect
from raypad._images.quads import parse_quad
from raypad._runtime import files
from raypad._runtime.console import counted, progress, some
from raypad._runtime.text import folded
from raypad.errors import InputError

_SHARD_NAME = re.compile(r"part-(\d+)\.parquet")

# By filename. A row has a digest in place of its image.
_Rows = dict[str, dict[str, Any]]


class Appender:
    """Adds images to the dataset at a URI, from any number of threads.

    `rows` holds all that it is known to have, and `defects` what is wrong with the images that were added here.
    """

    def __init__(self, uri: str) -> None:
        if files.stat(uri):
            raise InputError(f"{files.redacted(uri)} is a file. Give --out a folder or a prefix.")
        self._uri = uri
        self._writing = threading.Lock()
        listed = shards.list_shards(uri)
        self._next_number = _next_shard_number(listed)
        self.rows: _Rows = {}
        self.defects: dict[str, Defect] = {}
        for shard_rows in files.in_threads(lambda name: _rows_of(name, listed[name]), listed):
            self.rows |= shard_rows

    def counts(self, column: str) -> Counter[str]:
        """How many rows have each value in a column."""
        return Counter(str(row[column]) for row in self.rows.values() if row.get(column))

    def new_among(self, images: Sequence[ListedImage]) -> list[ListedImage]:
        """The images that the dataset lacks. Refuses if any of the others is not exactly as the dataset has it."""
        known, new = self._known_and_new(images)
        if known:
            conflicts = []
            with progress("Comparing", len(known)) as update:
                for done, conflict in enumerate(files.in_threads(self._conflict, known), start=1):
                    if conflict:
                        conflicts.append(conflict)
                    update(done)
            self._refuse_any(conflicts, "Nothing was added.")
        return new

    def add(self, images: Sequence[ListedImage]) -> int:
        """Write one shard, and say how many of the images it got. The others were added by someone else."""
        shard = packing.as_shard(images)
        with self._writing:
            while True:
                known, images = self._known_and_new(images)
                conflicts = [conflict for conflict in map(self._conflict, known) if conflict]
                self._refuse_any(conflicts, "Another ingest has just added them.")
                if not images:
                    return 0
                if known:
                    shard = packing.as_shard(images)
                if self._write_next(shard.data):
                    for image in images:
                        self.rows[image.filename] = {**image.columns, DIGEST: shard.digests[image.filename]}
                    self.defects |= shard.defects
                    return len(images)

    def _write_next(self, shard: bytes) -> bool:
        """False if someone else took the number first. The rows of their shard are then known."""
        name = f"part-{self._next_number:06}.parquet"
        uri = f"{self._uri}/{name}"
        is_written = files.write(uri, shard, replace=False)
        self._next_number += 1
        if not is_written:
            theirs = files.stat(uri)
            if theirs:
                self.rows |= _rows_of(name, theirs)
        return is_written

    def _known_and_new(self, images: Sequence[ListedImage]) -> tuple[list[ListedImage], list[ListedImage]]:
        known = [image for image in images if image.filename in self.rows]
        new = [image for image in images if image.filename not in self.rows]
        return known, new

    def _conflict(self, image: ListedImage) -> str | None:
        """If the dataset has this filename with other content: the filename, and what differs."""
        row = self.rows[image.filename]
        differences = [column for column in image.columns if _differs(image, row, column)]
        if image.quad not in (None, parse_quad(row.get("quad"))):
            differences.append("quad")
        if packing.digest(packing.read_image(image)) != row[DIGEST]:
            differences.append("bytes")
        return f"{image.filename} ({', '.join(differences)})" if differences else None

    def _refuse_any(self, conflicts: Sequence[str], outcome: str) -> None:
        if conflicts:
            raise InputError(
                f"{files.redacted(self._uri)} already has {counted(len(conflicts), 'filename')} with other content: "
                f"{some(conflicts, len(conflicts), 20)}. {outcome} If these are different images, give them a "
                "--prefix. To correct labels, evaluate with --labels."
            )


def _next_shard_number(names: Iterable[str]) -> int:
    matches = map(_SHARD_NAME.fullmatch, names)
    numbers = [int(match[1]) for match in matches if match]
    return max(numbers, default=-1) + 1


def _differs(image: ListedImage, row: Mapping[str, Any], column: str) -> bool:
    """A column that the row's shard lacks is no difference, nor is a value that the first release got wrong."""
    if column not in row:
        return False
    given = image.columns[column] or ""
    stored = "" if row[column] is None else str(row[column])
    if column == "country":
        return country_key(given) != country_key(stored or UNKNOWN)
    return folded(given) != folded(stored) and stored != image.former.get(column)


def _rows_of(name: str, file: files.File) -> _Rows:
    """The images are read only from a shard that has no digests of them."""
    shard = shards.inspect(name, file)
    columns = shard.columns({})
    has_digests = DIGEST in columns
    all_groups = range(len(shard.groups))
    rows = {}
    for table in shards.read_rows(shard, all_groups, without=columns["image"] if has_digests else None):
        for stored in table.to_pylist():
            row = {column: stored.get(written) for column, written in columns.items()}
            image = row.pop("image")
            if not has_digests:
                row[DIGEST] = packing.digest(image or b"")
            rows[row["filename"]] = row
    return rows
