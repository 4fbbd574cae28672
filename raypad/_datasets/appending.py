"""Adding shards to a dataset so that no filename is doubled, whoever else is adding to it.

Shards are numbered, and a number can be written once. Whoever finds the next one taken reads that shard first.
"""

import re
import threading
from collections.abc import Sequence
from typing import Any

from raypad._datasets import packing, shards
from raypad._datasets.labels import UNKNOWN
from raypad._datasets.listing import ListedImage
from raypad._images.quads import parse_quad
from raypad._runtime import files
from raypad._runtime.console import counted, progress, some
from raypad._runtime.text import folded
from raypad.errors import InputError


class Appender:
    """`rows` holds every known row by filename, with a digest in place of its image."""

    def __init__(self, uri: str) -> None:
        if files.stat(uri):
            raise InputError(f"{files.redacted(uri)} is a file. Give --out a folder or a prefix.")
        self._uri, self._turn, listed = uri, threading.Lock(), shards.list_shards(uri)
        self._next = 1 + max(
            (int(found[1]) for name in listed if (found := re.fullmatch(r"part-(\d+)\.parquet", name))), default=-1
        )
        self.rows = {row["filename"]: row for rows in files.in_threads(_rows_of, listed.items()) for row in rows}

    def new_among(self, entries: Sequence[ListedImage]) -> list[ListedImage]:
        """Refuses if any of the others is not exactly as the dataset has it."""
        if known := [entry for entry in entries if entry.filename in self.rows]:
            conflicts = []
            with progress("Comparing", len(known)) as update:
                for done, found in enumerate(files.in_threads(self._differences, known), 1):
                    conflicts += [found] * bool(found)
                    update(done)
            self._refuse(conflicts, "Nothing was added.")
        return [entry for entry in entries if entry.filename not in self.rows]

    def add(self, entries: Sequence[ListedImage]) -> int:
        """Write one shard, and say how many of the images it got. The others were added by someone else."""
        data = packing.as_shard(entries)
        with self._turn:
            while True:
                if known := [entry for entry in entries if entry.filename in self.rows]:
                    self._refuse(
                        list(filter(None, map(self._differences, known))), "Another ingest has just added them."
                    )
                    if not (entries := [entry for entry in entries if entry.filename not in self.rows]):
                        return 0
                    data = packing.as_shard(entries)
                name = f"part-{self._next:06}.parquet"
                won = files.write(f"{self._uri}/{name}", data, replace=False)
                self._next += 1
                if won:
                    self.rows |= {entry.filename: dict(entry.columns) for entry in entries}
                    return len(entries)
                if file := files.stat(f"{self._uri}/{name}"):
                    self.rows |= {row["filename"]: row for row in _rows_of((name, file))}

    def _differences(self, entry: ListedImage) -> str:
        old, blank = self.rows[entry.filename], {"country": UNKNOWN}
        changed = [
            name
            for name, value in entry.columns.items()
            if folded(value or "") != folded(blank.get(name, "") if old.get(name) is None else str(old[name]))
        ]
        changed += ["quad"] * (entry.quad not in (None, parse_quad(old.get("quad"))))
        changed += ["bytes"] * (packing.digest(packing.read_image(entry)) != old[packing.DIGEST])
        return f"{entry.filename} ({', '.join(changed)})" if changed else ""

    def _refuse(self, conflicts: Sequence[str], outcome: str) -> None:
        if conflicts:
            raise InputError(
                f"{files.redacted(self._uri)} already has {counted(len(conflicts), 'filename')} with other content: "
                f"{some(conflicts, len(conflicts), 20)}. {outcome} If these are different images, give them a "
                "--prefix. To correct labels, evaluate with --labels."
            )


def _rows_of(listed: tuple[str, files.File]) -> list[dict[str, Any]]:
    shard = shards.inspect(*listed)
    columns, rows = shard.columns({}), []
    without = columns["image"] if packing.DIGEST in columns else None
    for table in shards.read_rows(shard, range(len(shard.groups)), without):
        for stored in table.to_pylist():
            row = {name: stored.get(written) for name, written in columns.items()}
            image = row.pop("image")
            rows.append(row if without else row | {packing.DIGEST: packing.digest(image or b"")})
    return rows
