"""`raypad ingest`: image files to Parquet shards, adding only what the dataset lacks."""

import unicodedata
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import accumulate

from raypad._datasets import listing, packing
from raypad._datasets.appending import Appender
from raypad._datasets.labels import UNKNOWN, label_of, usual_spellings
from raypad._datasets.layouts import LAYOUTS, from_layout
from raypad._datasets.listing import ListedImage
from raypad._images.decode import MOST_BYTES
from raypad._runtime import files
from raypad._runtime.console import counted, progress, say, some
from raypad._runtime.options import Location, TableOptions, option, pairs
from raypad._runtime.text import folded, tidy
from raypad.errors import InputError

__all__ = ["IngestConfig", "Ingested", "ingest"]

_SHARDS_AT_ONCE = 4
_LAYOUTS = ("label", "country/label", *LAYOUTS)


class IngestConfig(TableOptions):
    """Turn a manifest, or folders named for their labels, into a dataset."""

    source: Location = option(..., "MANIFEST|FOLDER", "A table with filename and label, or a folder.")
    out: Location = option(..., "DATASET", "Where the shards go: a path or a URI.")
    layout: str | None = option(
        None, "NAME", f"What the folders are named for, or a public dataset: {', '.join(_LAYOUTS)}."
    )
    label: str | None = option(None, "LABEL", "For images that come with none, such as MIDV-500's.")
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
    out, entries = files.output(config.out), _entries(config)
    dataset = Appender(out)
    packed, added = packing.into_shards(dataset.new_among(entries), int(config.shard_mb * 1e6)), []
    if packed:
        with progress("Ingesting", sum(map(len, packed))) as update:
            for done, count in zip(
                accumulate(map(len, packed)), files.in_threads(dataset.add, packed, _SHARDS_AT_ONCE), strict=True
            ):
                added.append(count)
                update(done)
    rows = dataset.rows.values()
    counts = Counter((tidy(str(row.get("country") or UNKNOWN)), str(row.get("label"))) for row in rows)
    usual = usual_spellings((country, count) for (country, _), count in counts.items())
    composition: dict[str, Counter[str]] = {country: Counter() for country in sorted(usual.values())}
    for (country, label), count in counts.items():
        composition[usual[folded(country)]][label] += count
    by_country = {country: dict(sorted(labels.items())) for country, labels in composition.items()}
    return Ingested(sum(added), len(entries) - sum(added), sum(map(bool, added)), by_country)


def _entries(config: IngestConfig) -> list[ListedImage]:
    source = files.absolute(config.source)
    place = files.redacted(source)
    if config.layout not in (None, *_LAYOUTS):
        raise InputError(f"--layout cannot be {config.layout!r}. It is one of {', '.join(_LAYOUTS)}.")
    if config.layout in LAYOUTS and not files.stat(source):
        entries = from_layout(config.layout, files.list_files(source), source)
    elif files.stat(source):
        if config.layout:
            raise InputError(f"--layout describes a folder, but {place} is a file. Give the folder, or no --layout.")
        entries = listing.from_manifest(source, config._renames(), labelled=not config.label)
    else:
        listed_files = files.list_files(source)
        entries = listing.from_folders(listed_files, config.layout, place)
        if others := [name for name in listed_files if not listing.is_image(name) and not files.is_hidden(name)]:
            say(f"Passing over {counted(len(others), 'file')} with no image ending: {some(others, len(others))}")
    if not entries:
        raise InputError(f"There are no images at {place}. Give a manifest with rows, or a folder of label folders.")

    prefix = config.prefix + "/" * config.prefix[-1:].isalnum()
    meaning = cache(partial(label_of, label_map=dict(pairs(config.label_map))))

    def settled(entry: ListedImage) -> ListedImage:
        if not (written := entry.columns.get("label") or config.label):
            raise InputError(f"{entry.filename!r} has no label in {place}. Give it one, or give --label.")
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


if __name__ == "__main__":
    from raypad._cli.main import run_as

    run_as("ingest")
