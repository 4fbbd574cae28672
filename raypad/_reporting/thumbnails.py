"""Small copies of the worst-scored images, read from the dataset and only when they are asked for."""

import base64
import io
from collections.abc import Collection, Iterator, Mapping, Sequence

from PIL import Image

from raypad._datasets import shards
from raypad._datasets.tables.columns import as_filenames
from raypad._images.decode import UndecodableError, decode
from raypad._reporting.leaderboard import Entry
from raypad._runtime import files
from raypad._runtime.console import counted, say
from raypad._runtime.options import TableOptions
from raypad.errors import InputError

_SIZE = (240, 240)


def thumbnails(entries: Sequence[Entry]) -> dict[tuple[str, str], str]:
    """JPEGs in base64, by dataset and filename."""
    with_images = {entry.result.dataset: entry for entry in entries if "dataset" in entry.result.provenance}
    if not with_images:
        raise InputError("These runs were made from score files, so there are no images for --thumbnails.")
    found: dict[tuple[str, str], str] = {}
    for dataset, entry in with_images.items():
        wanted = {each.filename for other in entries if other.result.dataset == dataset for each in other.detail.worst}
        renames = TableOptions(column=entry.run.config.get("column", ()))._renames()
        for prefix in entry.result.provenance["dataset"].split(", "):
            for name, file in shards.list_shards(prefix).items():
                found |= {(dataset, filename): small for filename, small in _from_shard(name, file, renames, wanted)}
        if lost := [filename for filename in wanted if (dataset, filename) not in found]:
            say(f"No thumbnail for {counted(len(lost), 'image')} that {dataset} no longer has, or that do not decode.")
    return found


def _from_shard(
    name: str, file: files.File, renames: Mapping[str, str], wanted: Collection[str]
) -> Iterator[tuple[str, str]]:
    shard = shards.inspect(name, file)
    columns = shard.columns(renames)
    without = None if shard.makes_filenames else columns["image"]
    for group in range(len(shard.groups)):
        listed = (as_filenames(table[columns["filename"]]) for table in shards.read_rows(shard, [group], without))
        if not any(filename in wanted for names in listed for filename in names.to_pylist()):
            continue
        for table in shards.read_rows(shard, [group]):
            for filename, data in zip(
                as_filenames(table[columns["filename"]]).to_pylist(), table[columns["image"]], strict=True
            ):
                if filename in wanted and (small := _small(data.as_py() or b"")):
                    yield filename, small


def _small(data: bytes) -> str | None:
    try:
        image, written = Image.fromarray(decode(data)), io.BytesIO()
    except UndecodableError:
        return None
    image.thumbnail(_SIZE)
    image.save(written, "JPEG", quality=80)
    return base64.b64encode(written.getvalue()).decode()
