"""Finding the scores and the rows of the index that some runs do not use, and removing them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from raypad._datasets.tables.columns import hashes
from raypad._metrics.hashing import Hashes
from raypad._runtime import files
from raypad._store import format1
from raypad._store.image_index import IMAGE, ImageIndex, IndexTable, read_units, sources_of
from raypad._store.layout import Store
from raypad._store.score_tables import SCHEMA, SCORES, ScoreStore
from raypad._store.usage import Usage


@dataclass
class Unused:
    """Files that hold something unused. Of one that is partly in use, `size` counts that share of its bytes."""

    file_count: int = 0
    size: int = 0

    def add(self, file: files.File, share: float) -> None:
        if share:
            self.file_count += 1
            self.size += round(file.size * share)


@dataclass(frozen=True)
class Pruner:
    """Nothing is removed unless the `store` is writable.

    `kept` gives the runs to spare. It is asked anew before each removal, since others may have begun meanwhile.
    """

    store: Store
    kept: Callable[[], Sequence[Usage]]

    @cached_property
    def _index(self) -> list[IndexTable]:
        return ImageIndex(self.store).tables()

    def prune_scores(self, model: str, listing: Mapping[str, files.File]) -> Unused:
        """`listing` is of the model's folder, and was made before any plan was read: a run plans before it writes."""
        folder = ScoreStore(self.store).folder(model)
        usages = [usage for usage in self.kept() if model in usage.models]
        unit_ids = {unit_id for usage in usages for unit_id in usage.units}
        unused = Unused()
        if not self._are_all_indexed(usages):
            return unused  # A run that has not hashed all its shards may need any score.

        old_tables = [file for unit_id, file in format1.tables_among(listing).items() if unit_id not in unit_ids]
        for file in old_tables:
            unused.add(file, share=1)
        folder.remove(old_tables)

        used_images = self._images_of(unit_ids)
        for stored in folder.tables_among(listing.values()):
            table = stored.read() if len(used_images) else SCHEMA.empty_table()
            if table is None:
                continue
            kept_rows = table.select(SCHEMA.names).filter(_are_among(table[IMAGE], used_images))
            unused.add(stored.file, share=1 - len(kept_rows) / stored.rows)
            if len(kept_rows) < stored.rows and self.store.writable:
                folder.replace([stored], SCORES, kept_rows)
        return unused

    def prune_index(self) -> Unused:
        """Call it last."""
        index = ImageIndex(self.store)
        tables = self._index
        unit_ids = {unit_id for usage in self.kept() for unit_id in usage.units}
        unused = Unused()
        for table in tables:
            kept_ids = list(table.unit_rows.keys() & unit_ids)
            kept_count = sum(table.unit_rows[unit_id] for unit_id in kept_ids)
            unused.add(table.stored.file, share=1 - kept_count / table.stored.rows)
            if kept_count < table.stored.rows and self.store.writable:
                index.keep_only(table.stored, read_units(table.stored, kept_ids))
        return unused

    def _are_all_indexed(self, usages: Sequence[Usage]) -> bool:
        """A run of format 1 is left out, since the index has its units as soon as any of its scores have moved."""
        unit_ids = {unit_id for usage in usages if usage.units_by_dataset is not None for unit_id in usage.units}
        return not unit_ids.difference(*(table.unit_rows for table in self._index))

    def _images_of(self, unit_ids: Collection[str]) -> Hashes:
        """In order. Eight bytes an image will do, since a collision only keeps a score."""
        found = [_hashes_of(read_units(*source)[IMAGE]) for source in sources_of(unit_ids, self._index)]
        return np.unique(np.concatenate([np.empty(0, np.uint64), *found]))


def _hashes_of(images: pa.ChunkedArray) -> Hashes:
    return hashes(images.cast(pa.large_string()))


def _are_among(images: pa.ChunkedArray, ordered: Hashes) -> NDArray[np.bool_]:
    wanted = _hashes_of(images)
    return np.asarray(ordered.take(ordered.searchsorted(wanted), mode="clip") == wanted)
