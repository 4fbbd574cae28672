"""`raypad ingest`: image files to Parquet shards, adding only what the dataset lacks."""

import threading
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Literal

from raypad import _storage
from raypad._console import counted, progress, say, some
from raypad._datasets import listing, packing, shards
from raypad._datasets.labels import UNKNOWN, folded, label_of, tidy, usual_spellings
from raypad._datasets.listing import Entry
from raypad._datasets.quads import parse_quad
from raypad._images.decode import MOST_BYTES
from raypad._options import Location, TableOptions, option, pairs
from raypad.errors import InputError

__all__ = ["IngestConfig", "Ingested", "ingest"]

_SHARDS_AT_ONCE = 4


class IngestConfig(TableOptions):
    """Turn a manifest, or folders named for their labels, into a dataset."""

    source: Location = option(..., "MANIFEST|FOLDER", "A table with filename and label, or a folder.")
    out: Location = option(..., "DATASET", "Where the shards go: a path or a URI.")
    layout: Literal["label", "country/label"] | None = option(None, "", "What the folders are named for.")
    prefix: str = option("", "TEXT", "Put this before every filename, to tell two deliveries apart.")
    shard_mb: float = option(128, "MB", "The most image bytes in one shard.", gt=0, le=4096)


@dataclass(frozen=True)
class Ingested:
    """`known` images were there already. `composition` counts the whole dataset by country, then label."""

    added: int
    known: int
    shards: int
    composition: dict[str, dict[str, int]]


def ingest(config: IngestConfig) -> Ingested:
    """Nothing is written unless every image is either new or exactly as the dataset has it."""
    dataset = _storage.output(config.out)
    entries = _entries(config)
    stored = {row["filename"]: row for row in _stored_rows(dataset)}
    new = [entry for entry in entries if entry.filename not in stored]
    _refuse_changes([entry for entry in entries if entry.filename in stored], stored, dataset)

    packed = packing.into_shards(new, int(config.shard_mb * 1e6))
    if packed:
        _write(packed, dataset)
    rows = [*stored.values(), *(entry.columns for entry in new)]
    counts = Counter((tidy(str(row.get("country") or UNKNOWN)), str(row.get("label"))) for row in rows)
    usual = usual_spellings((country, count) for (country, _), count in counts.items())
    composition: dict[str, Counter[str]] = {country: Counter() for country in sorted(usual.values())}
    for (country, label), count in counts.items():
        composition[usual[folded(country)]][label] += count
    by_country = {country: dict(sorted(labels.items())) for country, labels in composition.items()}
    return Ingested(len(new), len(entries) - len(new), len(packed), by_country)


def _entries(config: IngestConfig) -> list[Entry]:
    source = _storage.absolute(config.source)
    place = _storage.redacted(source)
    if _storage.stat(source):
        if config.layout:
            raise InputError(f"--layout describes a folder, but {place} is a file. Give the folder, or no --layout.")
        entries = listing.from_manifest(source, config._renames())
    else:
        files = _storage.list_files(source)
        entries = listing.from_folders(files, config.layout, place)
        if others := [name for name in files if not listing.is_image(name) and not _storage.is_hidden(name)]:
            say(f"Passing over {counted(len(others), 'file')} with no image ending: {some(others, len(others))}")
    if not entries:
        raise InputError(f"There are no images at {place}. Give a manifest with rows, or a folder of label folders.")

    prefix = config.prefix + "/" * config.prefix[-1:].isalnum()
    meaning = cache(partial(label_of, label_map=dict(pairs(config.label_map))))

    def settled(entry: Entry) -> Entry:
        if not (written := entry.columns.get("label")):
            raise InputError(f"{entry.filename!r} has no label in {place}. Give it one.")
        if entry.file.size > MOST_BYTES:
            raise InputError(f"{entry.filename!r} in {place} is over the limit of {MOST_BYTES >> 20} MB. Remove it.")
        try:
            columns = {"label": meaning(written), "country": tidy(entry.columns.get("country") or UNKNOWN)}
        except InputError as error:
            raise InputError(f"At {entry.filename!r} in {place}: {error}") from None
        filename = unicodedata.normalize("NFC", prefix + entry.filename)
        return replace(entry, filename=filename, columns={**entry.columns, **columns})

    entries = list(map(settled, entries))
    if repeated := [name for name, count in Counter(entry.filename for entry in entries).items() if count > 1]:
        raise InputError(f"{place} names {some(repeated, len(repeated))} more than once. Keep one row for each.")
    return entries


def _stored_rows(dataset: str) -> Iterator[dict[str, Any]]:
    """Each row of the dataset, with a digest in place of its image."""

    def rows_of(listed: tuple[str, _storage.File]) -> list[dict[str, Any]]:
        shard = shards.inspect(*listed)
        columns, rows = shard.columns({}), []
        without = columns["image"] if packing.DIGEST in columns else None
        for table in shards.read_rows(shard, range(len(shard.groups)), without):
            for stored in table.to_pylist():
                row = {name: stored.get(written) for name, written in columns.items()}
                image = row.pop("image")
                rows.append(row if without else row | {packing.DIGEST: packing.digest(image or b"")})
        return rows

    if _storage.stat(dataset):
        raise InputError(f"{_storage.redacted(dataset)} is a file. Give --out a folder or a prefix.")
    return (row for rows in _storage.in_threads(rows_of, shards.list_shards(dataset).items()) for row in rows)


def _refuse_changes(known: Sequence[Entry], stored: dict[str, dict[str, Any]], dataset: str) -> None:
    def differences(entry: Entry) -> str:
        old = stored[entry.filename]
        blank = {"country": UNKNOWN}
        changed = [
            name
            for name, value in entry.columns.items()
            if folded(value or "") != folded(blank.get(name, "") if old.get(name) is None else str(old[name]))
        ]
        changed += ["quad"] * (entry.quad not in (None, parse_quad(old.get("quad"))))
        changed += ["bytes"] * (packing.digest(packing.read_image(entry)) != old[packing.DIGEST])
        return f"{entry.filename} ({', '.join(changed)})" if changed else ""

    if not known:
        return
    conflicts = []
    with progress("Comparing", len(known)) as update:
        for done, found in enumerate(_storage.in_threads(differences, known), 1):
            conflicts += [found] * bool(found)
            update(done)
    if conflicts:
        raise InputError(
            f"{_storage.redacted(dataset)} already has {counted(len(conflicts), 'filename')} with other content: "
            f"{some(conflicts, len(conflicts), 20)}. Nothing was added. If these are different images, give them a "
            "--prefix. To correct labels, evaluate with --labels."
        )


def _write(packed: Sequence[Sequence[Entry]], dataset: str) -> None:
    lock, done = threading.Lock(), 0
    with progress("Ingesting", sum(map(len, packed))) as update:

        def advance(images: int) -> None:
            nonlocal done
            with lock:
                done += images
                update(done)

        write = partial(packing.write_shard, dataset=dataset, advance=advance)
        list(_storage.in_threads(write, packed, _SHARDS_AT_ONCE))


if __name__ == "__main__":
    from raypad._cli.main import run_as

    run_as("ingest")
