"""Pictures of the examples that a report shows, read from the dataset and only when they are asked for."""

import base64
import io
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa
from PIL import Image

from raypad._datasets import shards
from raypad._datasets.reader import read_images
from raypad._datasets.shards import Shard
from raypad._datasets.tables.columns import as_filenames, as_text
from raypad._images.samples import Crop, ImageSample, decode_on_cpu
from raypad._reporting.examples import galleries
from raypad._reporting.leaderboard import Entry
from raypad._reporting.model_inputs import cropper_for
from raypad._runtime.console import counted, say
from raypad._runtime.options import ColumnOptions
from raypad.errors import InputError, RunError

# A page with more pictures than this gets smaller ones, so that it stays light enough to open.
_MOST_LARGE_PICTURES = 100
_LARGEST_SIDE = 1024
_SMALLEST_SIDE = 480


class Picture(NamedTuple):
    """`jpeg` is in base64. `whole_frame` marks a model's input for which no card was found."""

    jpeg: str
    width: int
    height: int
    whole_frame: bool = False


class _Source(NamedTuple):
    """Where an entry's images are, and the column that has the names of its examples: `filename`, or that of --per."""

    datasets: str
    renames: tuple[str, ...]
    column: str

    @classmethod
    def of(cls, entry: Entry) -> "_Source":
        result = entry.result
        column = result.clips.column if result.clips else "filename"
        return cls(result.provenance.get("dataset", ""), tuple(entry.run.config.get("column", ())), column)


@dataclass
class Thumbnails:
    """Photos, which the models of a dataset share, and each model's own crops of them."""

    _photos: dict[tuple[_Source, str], Picture] = field(default_factory=dict)
    _crops: dict[tuple[_Source, str, str], Picture] = field(default_factory=dict)

    def photo(self, entry: Entry, name: str) -> Picture | None:
        return self._photos.get((_Source.of(entry), name))

    def crop(self, entry: Entry, name: str) -> Picture | None:
        return self._crops.get((_Source.of(entry), entry.result.signature, name))

    def add(self, source: _Source, entries: Sequence[Entry], side: int) -> None:
        """Read the examples of entries that share a source. No picture is longer or wider than `side`."""
        wanted = [(entry, set(_shown_names(entry)), _cropper_of(entry)) for entry in entries]
        lacking = set().union(*(names for _, names, _ in wanted))
        for name, sample in _read_wanted(source, lacking):
            decode_on_cpu(sample)
            if sample.failure:
                continue
            lacking.remove(name)
            self._photos[source, name] = _picture(Image.fromarray(sample.pixels), side)
            for entry, names, cropper in wanted:
                if cropper and name in names:
                    self._crops[source, entry.result.signature, name] = _picture_of_crop(cropper(sample), side)
        if lacking:
            dataset = entries[0].result.dataset
            say(f"No picture for {counted(len(lacking), 'example')} that {dataset} lacks now, or that do not decode.")


def thumbnails(entries: Sequence[Entry]) -> Thumbnails:
    by_source = defaultdict(list)
    for entry in entries:
        if "dataset" in entry.result.provenance:
            by_source[_Source.of(entry)].append(entry)
    if not by_source:
        raise InputError("These runs were made from score files, so there are no images for --thumbnails.")

    shown = sum(len(_shown_names(entry)) for entry in entries)
    shrinking = math.sqrt(_MOST_LARGE_PICTURES / max(shown, _MOST_LARGE_PICTURES))
    side = max(_SMALLEST_SIDE, round(_LARGEST_SIDE * shrinking))
    pictures = Thumbnails()
    for source, its_entries in by_source.items():
        pictures.add(source, its_entries, side)
    return pictures


def _shown_names(entry: Entry) -> list[str]:
    return [shown.name for gallery in galleries(entry) for shown in gallery.images]


def _cropper_of(entry: Entry) -> Callable[[ImageSample], Crop] | None:
    if entry.detail.input is None:
        return None
    try:
        return cropper_for(entry.detail.input, entry.result.provenance["model"], entry.run.config.get("tracking_uri"))
    except (InputError, RunError) as error:
        say(f"The crops that {entry.name} saw cannot be shown. {error}")
        return None


def _read_wanted(source: _Source, wanted: Set[str]) -> Iterator[tuple[str, ImageSample]]:
    """Images with their names, for as long as those stay in `wanted`. So a clip is shown by its first frame."""
    renames = ColumnOptions(column=source.renames)._renames()
    for prefix in source.datasets.split(", "):
        for name, file in shards.list_shards(prefix, aloud=False).items():
            if not wanted:
                return
            shard = shards.inspect(name, file)
            yield from _read_from_shard(shard, shard.columns(renames), source.column, wanted)


def _read_from_shard(
    shard: Shard, columns: Mapping[str, str], naming_column: str, wanted: Set[str]
) -> Iterator[tuple[str, ImageSample]]:
    # A row group's images are fetched only if it has a wanted one, unless its filenames lie in the same column.
    skipped_column = None if shard.makes_filenames else columns["image"]
    for group in range(len(shard.groups)):
        tables = shards.read_rows(shard, [group], skipped_column)
        if wanted.isdisjoint([name for table in tables for name in _names(table, columns, naming_column)]):
            continue
        for rows in read_images(shard, [group], columns):
            for name, sample in zip(_names(rows.described, columns, naming_column), rows.samples, strict=True):
                if name in wanted:
                    yield name, sample


def _names(table: pa.Table, columns: Mapping[str, str], naming_column: str) -> list[str]:
    """As results spell them. An image of no clip goes by its filename."""
    filenames = as_filenames(table[columns["filename"]]).to_pylist()
    if naming_column == "filename" or naming_column not in columns:
        return list(filenames)
    clips = as_text(table[columns[naming_column]]).to_pylist()
    return [clip or filename for clip, filename in zip(clips, filenames, strict=True)]


def _picture_of_crop(crop: Crop, side: int) -> Picture:
    image = Image.fromarray(crop.pixels.permute(1, 2, 0).numpy())
    return _picture(image, side)._replace(whole_frame=bool(crop.whole_frame))


def _picture(image: Image.Image, side: int) -> Picture:
    image.thumbnail((side, side))
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=80, optimize=True)
    return Picture(base64.b64encode(buffer.getvalue()).decode(), image.width, image.height)
