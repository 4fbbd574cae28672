"""A delivery's images as the dataset will have them. Each step tells the user what it made of their words."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from raypad._datasets.labels import (
    UNKNOWN,
    doubtful_labels_warning,
    ingested_label_of,
    is_bare_number,
    map_entry_for,
    refuse_doubtful_labels,
)
from raypad._datasets.listing import ListedImage
from raypad._runtime.console import counted, say, some
from raypad._runtime.text import folded, tidy
from raypad.errors import InputError

_MOST_LABELS_SHOWN = 30


def with_default(images: Sequence[ListedImage], column: str, value: str, flag: str) -> list[ListedImage]:
    """Give `value` to the images that have none in `column`. `flag` is how the user asked for that."""
    filled = []
    kept = 0
    for image in images:
        if tidy(image.columns.get(column) or ""):
            filled.append(image)
            kept += 1
        else:
            filled.append(_with_value(image, column, value))
    if kept == len(images):
        say(f"{flag} applied to no image: each has its own {column}, which is kept.")
    elif kept:
        say(f"{flag} applied to {counted(len(images) - kept, 'image')} with no {column}; {kept:,} kept their own.")
    return filled


def with_labels_read(
    images: Sequence[ListedImage], label_map: Mapping[str, str], stored: Collection[str], place: str
) -> list[ListedImage]:
    """Put each label's meaning in place of its text. A doubtful one passes only if it is among the `stored` labels."""
    meanings: dict[str, str] = {}
    counts: Counter[str] = Counter()
    read = []
    for image in images:
        written = image.columns.get("label") or ""
        if written not in meanings:
            meanings[written] = _meaning(written, label_map, image.filename, place)
        counts[written] += 1
        read.append(_with_value(image, "label", meanings[written]))

    refuse_doubtful_labels([written for written, meaning in meanings.items() if meaning not in stored], label_map)
    _say_labels(counts, meanings, label_map)
    if warning := doubtful_labels_warning(meanings, label_map):
        say(warning)
    return read


def _meaning(written: str, label_map: Mapping[str, str], filename: str, place: str) -> str:
    if not tidy(written) and map_entry_for(written, label_map) is None:
        raise InputError(f"{filename!r} has no label in {place}. Give it one, or give --label.")
    try:
        return ingested_label_of(written, label_map)
    except InputError as error:
        raise InputError(f"At {filename!r} in {place}: {error}") from None


def _say_labels(counts: Counter[str], meanings: Mapping[str, str], label_map: Mapping[str, str]) -> None:
    shown = counts.most_common(_MOST_LABELS_SHOWN)
    readings = [f"{written!r} as {meanings[written]} ({count:,})" for written, count in shown]
    more = f" and {len(counts) - len(shown):,} more" if len(counts) > len(shown) else ""
    say(f"Labels read: {', '.join(readings)}{more}.")
    if any(is_bare_number(written, label_map) for written in counts):
        say(
            "0 is taken for bona fide and 1 for attack. If 1 is live in this data, ingest it into a new dataset with "
            "--label-map 1=bona_fide --label-map 0=attack."
        )
    used = {map_entry_for(written, label_map) for written in counts}
    for entry, meaning in label_map.items():
        if entry not in used:
            say(f"--label-map '{entry}={meaning}' matched no label.")


def country_key(country: str) -> str:
    """The same for spellings that differ only in case, spaces or accents."""
    decomposed = unicodedata.normalize("NFD", folded(country))
    return "".join(character for character in decomposed if not unicodedata.combining(character))


def with_countries_unified(images: Sequence[ListedImage], stored: Counter[str]) -> list[ListedImage]:
    """Spell each country one way: as the dataset's `stored` rows mostly do, or else as these images mostly do."""
    written = [tidy(image.columns.get("country") or "") or UNKNOWN for image in images]
    usual: dict[str, str] = {}
    for counts in (stored, Counter(written)):
        for spelling, _ in counts.most_common():
            usual.setdefault(country_key(spelling), tidy(spelling))

    spellings = {spelling: usual[country_key(spelling)] for spelling in set(written)}
    for country in sorted(set(spellings.values())):
        if others := sorted(other for other, meant in spellings.items() if meant == country and other != country):
            say(f"Taking {some(others, len(others))} for the country {country!r}.")
    return [_with_value(image, "country", spellings[country]) for image, country in zip(images, written, strict=True)]


def with_prefix(images: Sequence[ListedImage], prefix: str) -> list[ListedImage]:
    """A prefix becomes a folder, unless it ends in a separator of its own, such as `june-`."""
    start = f"{prefix}/" if prefix[-1:].isalnum() else prefix
    return [replace(image, filename=unicodedata.normalize("NFC", start + image.filename)) for image in images]


def _with_value(image: ListedImage, column: str, value: str) -> ListedImage:
    return replace(image, columns={**image.columns, column: value})
