"""Packing images into shards."""

import hashlib
import io
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from raypad._datasets.listing import ListedImage
from raypad._datasets.tables import consecutive
from raypad._images.defects import Defect, defect_of
from raypad._runtime import files
from raypad.errors import RunError

# The column that holds each image's `digest`.
DIGEST = "image_sha256"
# No folder's name and no constant can stand for these.
RESERVED_COLUMNS = ("filename", "image", "quad", DIGEST)

_GROUP_ROWS = 64
_GROUP_BYTES = 16 << 20
_READING_THREADS = 8


@dataclass
class PackedShard:
    """A Parquet file, and by filename what was learnt of its images while they were in memory."""

    data: bytes = b""
    digests: dict[str, str] = field(default_factory=dict)
    defects: dict[str, Defect] = field(default_factory=dict)


def digest(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()


def read_image(image: ListedImage) -> bytes:
    try:
        return files.read(image.file.uri)
    except FileNotFoundError:
        raise RunError(f"{files.redacted(image.file.uri)} was deleted during the ingest. Run again.") from None


def into_shards(images: Sequence[ListedImage], shard_bytes: int) -> list[list[ListedImage]]:
    """Spread each label evenly from the first shard to the last, in an order that says nothing of the names."""
    shuffled = sorted(images, key=lambda image: digest(image.filename.encode()))
    by_label = defaultdict(list)
    for image in shuffled:
        by_label[image.columns["label"]].append(image)

    # The images of each label are evenly spaced between 0 and 1, and sorting by that interleaves the labels.
    positions = {}
    for same_label in by_label.values():
        for index, image in enumerate(same_label):
            positions[image.filename] = (index + 0.5) / len(same_label)
    mixed = sorted(images, key=lambda image: (positions[image.filename], image.filename))

    runs = consecutive([(image.file.size,) for image in mixed], (shard_bytes,))
    return [mixed[run.start : run.stop] for run in runs]


def as_shard(images: Sequence[ListedImage]) -> PackedShard:
    """Read the images, and make a Parquet file of them."""
    text_columns = list(dict.fromkeys(name for image in images for name in image.columns if name != DIGEST))
    schema = _schema(text_columns, has_quads=any(image.quad for image in images))
    shard = PackedShard()
    stream = io.BytesIO()
    with pq.ParquetWriter(
        stream,
        schema,
        compression="none",  # Images are compressed already.
        use_dictionary=text_columns,
        write_statistics=False,  # They would copy images into the footer.
        write_batch_size=1,  # So that a page can end after any image.
    ) as writer:
        for run in consecutive([(1, image.file.size) for image in images], (_GROUP_ROWS, _GROUP_BYTES)):
            rows = _read_rows(images[run.start : run.stop])
            writer.write_table(pa.Table.from_pylist(rows, schema))
            for row in rows:
                shard.digests[row["filename"]] = row[DIGEST]
                if defect := defect_of(row["image"]):
                    shard.defects[row["filename"]] = defect
    shard.data = stream.getvalue()
    return shard


def _schema(text_columns: Sequence[str], *, has_quads: bool) -> pa.Schema:
    types = {"filename": pa.string(), "image": pa.large_binary()}
    for name in (*text_columns, DIGEST):
        types[name] = pa.string()
    if has_quads:
        types["quad"] = pa.list_(pa.float64())
    return pa.schema(types, metadata={"raypad.format": "1"})


def _read_rows(images: Sequence[ListedImage]) -> list[dict[str, Any]]:
    contents = files.in_threads(read_image, images, _READING_THREADS)
    return [
        {**image.columns, "filename": image.filename, "image": data, DIGEST: digest(data), "quad": image.quad}
        for image, data in zip(images, contents, strict=True)
    ]
