"""Packing images into shards."""

import hashlib
import io
from collections import defaultdict
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from raypad._datasets.listing import ListedImage
from raypad._datasets.tables import consecutive
from raypad._runtime import files
from raypad.errors import RunError

# The column that holds each image's `digest`.
DIGEST = "image_sha256"

_GROUP_ROWS = 64
_GROUP_BYTES = 16 << 20
_READING_THREADS = 8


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


def as_shard(images: Sequence[ListedImage]) -> bytes:
    """Read the images, and make a Parquet file of them."""
    text_columns = list(dict.fromkeys(name for image in images for name in image.columns if name != DIGEST))
    schema = _schema(text_columns, has_quads=any(image.quad for image in images))
    shard = io.BytesIO()
    with pq.ParquetWriter(
        shard,
        schema,
        compression="none",  # Images are compressed already.
        use_dictionary=text_columns,
        write_statistics=False,  # They would copy images into the footer.
        write_batch_size=1,  # So that a page can end after any image.
    ) as writer:
        for run in consecutive([(1, image.file.size) for image in images], (_GROUP_ROWS, _GROUP_BYTES)):
            writer.write_table(_row_group(images[run.start : run.stop], schema))
    return shard.getvalue()


def _schema(text_columns: Sequence[str], *, has_quads: bool) -> pa.Schema:
    types = {"filename": pa.string(), "image": pa.large_binary()}
    for name in (*text_columns, DIGEST):
        types[name] = pa.string()
    if has_quads:
        types["quad"] = pa.list_(pa.float64())
    return pa.schema(types, metadata={"raypad.format": "1"})


def _row_group(images: Sequence[ListedImage], schema: pa.Schema) -> pa.Table:
    contents = files.in_threads(read_image, images, _READING_THREADS)
    rows = [
        {**image.columns, "filename": image.filename, "image": data, DIGEST: digest(data), "quad": image.quad}
        for image, data in zip(images, contents, strict=True)
    ]
    return pa.Table.from_pylist(rows, schema)
