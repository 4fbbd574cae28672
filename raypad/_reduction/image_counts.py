"""What the rows say of the images and of the work on them, apart from their scores."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raypad._datasets.packing import DIGEST
from raypad._datasets.tables.columns import as_text, hashes
from raypad._metrics.hashing import Hashes
from raypad._store.score_tables import CONFIDENCE_COLUMN, DECODER_COLUMN


@dataclass
class ImageCounts:
    """Every field adds up over parts."""

    total: int = 0
    seconds: float = 0
    seen_in_training: int = 0
    decoders: Counter[str] = field(default_factory=Counter)
    # By label, as it is written: the images that were to be cropped to their card, and those that were not.
    aligned: Counter[str] = field(default_factory=Counter)
    doubtful: Counter[str] = field(default_factory=Counter)
    not_found: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: "ImageCounts") -> "ImageCounts":
        return ImageCounts(**{name: value + getattr(other, name) for name, value in vars(self).items()})


def count_images(table: pa.Table, seen: Hashes | None) -> ImageCounts:
    """`seen` has the hashed digests of the model's training images.

    A user's table may use one of these columns' names for something else, so one of another type is passed over.
    """
    counts = ImageCounts(total=len(table))
    columns = table.column_names
    if "seconds" in columns and pa.types.is_floating(table["seconds"].type):
        finite_seconds = table["seconds"].filter(pc.is_finite(table["seconds"]))
        counts.seconds = pc.sum(finite_seconds).as_py() or 0
    if "whole_frame" in columns and pa.types.is_boolean(table["whole_frame"].type):
        _count_crops(table, counts)
    if DECODER_COLUMN in columns:
        counts.decoders = count_values(as_text(table[DECODER_COLUMN]))
    if seen is not None:
        digest_hashes = hashes(as_text(table[DIGEST]))
        counts.seen_in_training = int(np.isin(digest_hashes, seen).sum())
    return counts


def _count_crops(table: pa.Table, counts: ImageCounts) -> None:
    whole_frame = table["whole_frame"]
    if whole_frame.null_count == len(table):
        return
    labels = as_text(table["label"] if "label" in table.column_names else pa.nulls(len(table))).fill_null("")
    counts.aligned = count_values(labels.filter(whole_frame.is_valid()))
    if CONFIDENCE_COLUMN in table.column_names:
        had_corners = pc.greater(table[CONFIDENCE_COLUMN], 0)
        counts.doubtful = count_values(labels.filter(pc.and_(whole_frame, had_corners)))
    counts.not_found = count_values(labels.filter(whole_frame)) - counts.doubtful


def count_values(text: pa.Array) -> Counter[str]:
    counts = pc.value_counts(text.drop_null())
    return Counter({row["values"]: row["counts"] for row in counts.to_pylist()})
