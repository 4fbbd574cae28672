"""What a frozen backbone made of some images, which are known by their content."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from raypad._store.image_index import IMAGE, QUAD
from raypad._store.layout import Store
from raypad._store.score_tables import keys_of
from raypad._store.table_folders import TableFolder

FOLDER = "features"
_KIND = "features"


class ImageFeatures(NamedTuple):
    """`image` and `quad` are as in the index. `values` is None if the image does not decode."""

    image: str
    quad: str
    values: np.ndarray | None
    whole_frame: bool | None = None
    confidence: float | None = None
    seconds: float = 0


# In the order of those fields.
_SCHEMA = pa.schema(
    {
        IMAGE: pa.string(),
        QUAD: pa.string(),
        "values": pa.list_(pa.float32()),
        "whole_frame": pa.bool_(),
        "confidence": pa.float64(),
        "seconds": pa.float64(),
    }
)


@dataclass(frozen=True)
class FeatureStore:
    """`fingerprint` stands for all that shapes the features. The card's corners count only `with_quads`."""

    store: Store
    fingerprint: str
    with_quads: bool

    @property
    def folder(self) -> TableFolder:
        return TableFolder(f"{self.store.uri}/{FOLDER}/{self.fingerprint}")

    def keys_of(self, rows: pa.Table) -> list[str]:
        """What the features of these rows of the index are found by."""
        return list(keys_of(rows, with_quads=self.with_quads).to_pylist())

    def add(self, features: Sequence[ImageFeatures]) -> None:
        self.store.require_visible()
        self.folder.add(_KIND, pa.table(list(zip(*features, strict=True)), schema=_SCHEMA))

    def read(self, keys: Collection[str]) -> Iterator[tuple[str, ImageFeatures]]:
        """Each of these keys that has features, once. Only one table is in memory at a time."""
        unmet = set(keys)
        for stored in self.folder.tables():
            table = stored.read() if unmet else None
            if table is None:
                continue
            values = table["values"].to_numpy()
            others = table.drop_columns("values").to_pydict().values()
            for key, row_values, image, quad, *rest in zip(self.keys_of(table), values, *others, strict=True):
                if key in unmet:
                    unmet.remove(key)
                    yield key, ImageFeatures(image, quad, row_values, *rest)
