"""`raypad ingest`: image files to Parquet shards, adding only what the dataset lacks."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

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
    out = files.output(config.out)
    images = _images_to_ingest(config)
    dataset = Appender(out)
    new_shards = packing.into_shards(dataset.new_among(images), int(config.shard_mb * 1e6))
    added_by_shard = _write_shards(dataset, new_shards)
    added = sum(added_by_shard)
    return Ingested(
        added=added,
        known=len(images) - added,
        shards=sum(count > 0 for count in added_by_shard),
        composition=_composition(dataset.rows.values()),
    )


def _images_to_ingest(config: IngestConfig) -> list[ListedImage]:
    source = files.absolute(config.source)
    place = files.redacted(source)
    listed = _list_source(config, source)
    if not listed:
        raise InputError(f"There are no images at {place}. Give a manifest with rows, or a folder of label folders.")

    read_label = cache(partial(label_of, label_map=dict(pairs(config.label_map))))
    images = [_as_stored(image, config, read_label, place) for image in listed]
    filename_counts = Counter(image.filename for image in images)
    if repeated := [filename for filename, count in filename_counts.items() if count > 1]:
        raise InputError(f"{place} names {some(repeated, len(repeated))} more than once. Keep one row for each.")
    return images


def _list_source(config: IngestConfig, source: str) -> list[ListedImage]:
    """The images of a manifest, of a public dataset, or of folders that are named for their labels."""
    place = files.redacted(source)
    if config.layout not in (None, *_LAYOUTS):
        raise InputError(f"--layout cannot be {config.layout!r}. It is one of {', '.join(_LAYOUTS)}.")
    if files.stat(source):
        if config.layout:
            raise InputError(f"--layout describes a folder, but {place} is a file. Give the folder, or no --layout.")
        return listing.from_manifest(source, config._reading(), labelled=not config.label)

    listed_files = files.list_files(source)
    if config.layout in LAYOUTS:
        return from_layout(config.layout, listed_files, source)
    images = listing.from_folders(listed_files, config.layout, place)
    if others := [name for name in listed_files if not listing.is_image(name) and not files.is_hidden(name)]:
        say(f"Passing over {counted(len(others), 'file')} with no image ending: {some(others, len(others))}")
    return images


def _as_stored(image: ListedImage, config: IngestConfig, read_label: Callable[[str], str], place: str) -> ListedImage:
    """The image with the filename, label and country that the dataset will have for it."""
    written_label = image.columns.get("label") or config.label
    if not written_label:
        raise InputError(f"{image.filename!r} has no label in {place}. Give it one, or give --label.")
    if image.file.size > MOST_BYTES:
        raise InputError(f"{image.filename!r} in {place} is over the limit of {MOST_BYTES >> 20} MB. Remove it.")
    try:
        label = read_label(written_label)
    except InputError as error:
        raise InputError(f"At {image.filename!r} in {place}: {error}") from None
    country = tidy(image.columns.get("country") or UNKNOWN)

    # A prefix becomes a folder, unless it ends in a separator of its own, such as `june-`.
    separator = "/" if config.prefix[-1:].isalnum() else ""
    filename = unicodedata.normalize("NFC", config.prefix + separator + image.filename)
    return replace(image, filename=filename, columns={**image.columns, "label": label, "country": country})


def _write_shards(dataset: Appender, new_shards: Sequence[Sequence[ListedImage]]) -> list[int]:
    """How many images each shard got. Another ingest may have added some of them meanwhile."""
    if not new_shards:
        return []
    added_by_shard = []
    done = 0
    with progress("Ingesting", sum(map(len, new_shards))) as update:
        for images, added in zip(new_shards, files.in_threads(dataset.add, new_shards, _SHARDS_AT_ONCE), strict=True):
            added_by_shard.append(added)
            done += len(images)
            update(done)
    return added_by_shard


def _composition(rows: Iterable[Mapping[str, Any]]) -> dict[str, dict[str, int]]:
    """How many images there are of each country and label. Spellings of one country count together."""
    counts: Counter[tuple[str, str]] = Counter()
    for row in rows:
        country = tidy(str(row.get("country") or UNKNOWN))
        counts[country, str(row.get("label"))] += 1

    spellings = usual_spellings((country, count) for (country, _), count in counts.items())
    by_country: dict[str, Counter[str]] = {country: Counter() for country in sorted(spellings.values())}
    for (country, label), count in counts.items():
        by_country[spellings[folded(country)]][label] += count
    return {country: dict(sorted(labels.items())) for country, labels in by_country.items()}


if __name__ == "__main__":
    from raypad._cli.main import run_as

    run_as("ingest")
