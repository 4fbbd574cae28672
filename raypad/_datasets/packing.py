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

DIGEST = "image_sha256"
_GROUP_ROWS, _GROUP_BYTES = 64, 16 << 20


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def read_image(entry: ListedImage) -> bytes:
    try:
        return files.read(entry.file.uri)
    except FileNotFoundError:
        raise RunError(f"{files.redacted(entry.file.uri)} was deleted during the ingest. Run again.") from None


def into_shards(entries: Sequence[ListedImage], shard_bytes: int) -> list[list[ListedImage]]:
    """Spread each label evenly from the first shard to the last, in an order that says nothing of the names."""
    by_label = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: digest(entry.filename.encode())):
        by_label[entry.columns["label"]].append(entry)
    places = {entry.filename: (at + 0.5) / len(same) for same in by_label.values() for at, entry in enumerate(same)}
    mixed = sorted(entries, key=lambda entry: (places[entry.filename], entry.filename))
    return [mixed[run.start : run.stop] for run in consecutive([(e.file.size,) for e in mixed], (shard_bytes,))]


def as_shard(entries: Sequence[ListedImage]) -> bytes:
    described = list(dict.fromkeys(name for entry in entries for name in entry.columns if name != DIGEST))
    fields = {"filename": pa.string(), "image": pa.large_binary(), **dict.fromkeys([*described, DIGEST], pa.string())}
    if any(entry.quad for entry in entries):
        fields["quad"] = pa.list_(pa.float64())
    schema = pa.schema(fields, {"raypad.format": "1"})
    written = io.BytesIO()
    # Images are compressed already, and statistics would copy some into the footer.
    with pq.ParquetWriter(
        written, schema, compression="none", use_dictionary=described, write_statistics=False, write_batch_size=1
    ) as writer:
        for run in consecutive([(1, entry.file.size) for entry in entries], (_GROUP_ROWS, _GROUP_BYTES)):
            group = entries[run.start : run.stop]
            rows = [
                {**entry.columns, "filename": entry.filename, "image": image, DIGEST: digest(image), "quad": entry.quad}
                for entry, image in zip(group, files.in_threads(read_image, group, 8), strict=True)
            ]
            writer.write_table(pa.Table.from_pylist(rows, schema))
    return written.getvalue()
