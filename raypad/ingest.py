"""`raypad ingest`: image files to Parquet shards, adding only what the dataset lacks."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from raypad._datasets import delivery, folders, listing, packing, tables
from raypad._datasets.appending import Appender
from raypad._datasets.erased import erased_digests
from raypad._datasets.findings import findings
from raypad._datasets.labels import UNKNOWN, usual_spellings
from raypad._datasets.layouts import LAYOUTS, from_layout
from raypad._datasets.listing import ListedImage
from raypad._images.decode import MOST_BYTES
from raypad._runtime import files
from raypad._runtime.console import counted, progress, say, some
from raypad._runtime.options import Location, Many, OneTableOptions, Pair, option, pairs
from raypad._runtime.text import column_name, folded, tidy
from raypad.errors import InputError

__all__ = ["IngestConfig", "Ingested", "ingest"]

_SHARDS_AT_ONCE = 4


class IngestConfig(OneTableOptions):
    """Turn a manifest, or folders named for their labels, into a dataset."""

    source: Location = option(..., "MANIFEST|FOLDER", "A table with filename and label, or a folder.")
    out: Location = option(..., "DATASET", "Where the shards go: a path or a URI.")
    layout: str | None = option(
        None,
        "LEVELS|NAME",
        "What each level of folders is named for, as in country/label or _/split/label, where _ skips one. "
        f"Or a public dataset: {', '.join(LAYOUTS)}.",
    )
    label: str | None = option(None, "LABEL", "For images that come with none, such as those of a flat folder.")
    set: Many[Pair] = option((), "COLUMN=VALUE", "Give every image this column, as in source=june.")
    prefix: str = option("", "TEXT", "Put this before every filename, to tell two deliveries apart.")
    shard_mb: float = option(128, "MB", "The most image bytes in one shard.", gt=0, le=4096)


@dataclass(frozen=True)
class Ingested:
    """`known` images were there already. `composition` counts the whole dataset by country, then label."""

    added: int
    known: int
    shards: int
    composition: dict[str, dict[str, int]]
    erased: int = 0  # skipped, since `raypad erase` took them out of the dataset


def ingest(config: IngestConfig) -> Ingested:
    """Nothing is written unless every image is either new or exactly as the dataset has it."""
    out = files.output(config.out)
    source = files.absolute(config.source)
    listed = _listed_images(config, source)
    dataset = Appender(out)
    images = _as_stored(listed, config, dataset, files.redacted(source))

    new_images = dataset.new_among(images)
    erased = _erased_among(new_images, out)
    images = [image for image in images if image.filename not in erased]
    new_images = [image for image in new_images if image.filename not in erased]

    new_shards = packing.into_shards(new_images, int(config.shard_mb * 1e6))
    added_by_shard = _write_shards(dataset, new_shards)
    for finding in findings(images, dataset.rows, dataset.defects):
        say(finding)

    added = sum(added_by_shard)
    return Ingested(
        added=added,
        known=len(images) - added,
        shards=sum(count > 0 for count in added_by_shard),
        composition=_composition(dataset.rows.values()),
        erased=len(erased),
    )


def _listed_images(config: IngestConfig, source: str) -> list[ListedImage]:
    """The source's images, under the filenames that the dataset will have for them."""
    place = files.redacted(source)
    images = _list_source(config, source)
    if not images:
        raise InputError(f"There are no images at {place}. Give a manifest with rows, or a folder of label folders.")

    images = delivery.with_prefix(images, config.prefix)
    _require_storable(images, place)
    return images


def _as_stored(images: list[ListedImage], config: IngestConfig, dataset: Appender, place: str) -> list[ListedImage]:
    """The images with the columns that the dataset will have for them."""
    if config.label:
        images = delivery.with_default(images, "label", config.label, f"--label {config.label}")
    for column, value in _constants(config).items():
        images = delivery.with_default(images, column, value, f"--set {column}={value}")
    images = delivery.with_labels_read(images, dict(pairs(config.label_map)), dataset.counts("label"), place)
    return delivery.with_countries_unified(images, dataset.counts("country"))


def _constants(config: IngestConfig) -> dict[str, str]:
    """What `--set` gives, by column."""
    constants = {}
    for name, value in pairs(config.set):
        column = column_name(name)
        if column == "label":
            raise InputError(f"--set cannot give the label. Give --label {value}.")
        if column in packing.RESERVED_COLUMNS:
            raise InputError(f"--set cannot give {column!r}, which is each image's own. Choose another column.")
        if column in constants or not value:
            raise InputError(f"--set needs exactly one value for {column!r}. Give it once, as {column}=VALUE.")
        constants[column] = value
    return constants


def _list_source(config: IngestConfig, source: str) -> list[ListedImage]:
    """The images of a manifest, of a public dataset, or of folders that are named for what they hold."""
    if files.stat(source):
        if config.layout:
            place = files.redacted(source)
            raise InputError(f"--layout describes a folder, but {place} is a file. Give the folder, or no --layout.")
        manifest = tables.open_source(source, replace(config._reading(), has_scores=False))
        tables.name_unused_options(config, [manifest])
        return listing.from_manifest(manifest, source, labelled=not config.label)

    tables.name_unused_options(config, [])
    if config.layout in LAYOUTS:
        return from_layout(config.layout, listing.visible_files(source), source)
    return _list_folders(config, source)


def _list_folders(config: IngestConfig, source: str) -> list[ListedImage]:
    levels = folders.levels_of(config.layout) if config.layout else None
    if config.layout and not levels:
        raise InputError(
            f"--layout cannot be {config.layout!r}. Give a column for each level of folders, as in label, "
            f"country/label or _/split/label, or one of {', '.join(LAYOUTS)}."
        )
    listed_files = listing.visible_files(source)
    listing.say_not_images([name for name in listed_files if not listing.is_image(name)])
    image_files = {name: file for name, file in listed_files.items() if listing.is_image(name)}
    return folders.from_folders(
        image_files, levels, source, label=config.label, label_map=dict(pairs(config.label_map))
    )


def _require_storable(images: Sequence[ListedImage], place: str) -> None:
    for image in images:
        if image.file.size > MOST_BYTES:
            raise InputError(f"{image.filename!r} in {place} is over the limit of {MOST_BYTES >> 20} MB. Remove it.")
        try:
            image.filename.encode()
        except UnicodeEncodeError:
            raise InputError(f"The name {image.filename!r} in {place} is not UTF-8. Rename the file.") from None
    filename_counts = Counter(image.filename for image in images)
    if repeated := [filename for filename, count in filename_counts.items() if count > 1]:
        raise InputError(f"{place} names {some(repeated, len(repeated))} more than once. Keep one row for each.")


def _erased_among(images: Sequence[ListedImage], dataset: str) -> set[str]:
    """The filenames of those that were erased from the dataset, under whatever name."""
    erased = erased_digests(dataset)
    if not erased:
        return set()
    digests = files.in_threads(lambda image: packing.digest(packing.read_image(image)), images)
    filenames = [image.filename for image, digest in zip(images, digests, strict=True) if digest in erased]
    if filenames:
        say(
            f"Skipping {counted(len(filenames), 'image')} erased from this dataset: {some(filenames, len(filenames))}. "
            "Delete such files at their source too."
        )
    return set(filenames)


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
