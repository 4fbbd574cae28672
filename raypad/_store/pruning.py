"""Finding the scores and the rows of the index that some runs do not use, and removing them."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from raypad._datasets.tables.columns import hashes
from raypad._metrics.hashing import Hashes
from raypad._runtime import files
from raypad._runtime.console import say
from raypad._store import format1
from raypad._store.image_index import IMAGE, ImageIndex, IndexTable, read_units, sources_of
from raypad._store.kept_runs import KeptRuns
from raypad._store.layout import Store
from raypad._store.score_tables import SCHEMA, SCORES, SCORES_WITH_ROWS, ScoreStore, all_rows
from raypad._store.table_folders import TableFolder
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

    `kept` are the runs to spare. They are looked up anew before each removal, since others may have begun meanwhile.
    """

    store: Store
    kept: KeptRuns

    @cached_property
    def _index(self) -> list[IndexTable]:
        return ImageIndex(self.store).tables()

    def prune_scores(self, model: str, listing: Mapping[str, files.File]) -> Unused:
        """`listing` is of the model's folder, and was made before any plan was read: a run plans before it writes."""
        folder = ScoreStore(self.store).folder(model)
        usages = {run: usage for run, usage in self.kept.usages().items() if model in usage.models}
        unit_ids = _units_of(usages)
        unused = Unused()
        if run := self._run_with_unknown_images(usages):
            say(f"The scores under {model[:8]} all stay: run {run} has not read all its shards, and may need any.")
            return unused

        old_tables = [file for unit_id, file in format1.tables_among(listing).items() if unit_id not in unit_ids]
        for file in old_tables:
            unused.add(file, share=1)
        folder.remove(old_tables)

        self._prune_rows(folder, listing.values(), self._images_of(unit_ids), unused)
        return unused

    def prune_others(self, listed: Collection[files.File]) -> Unused:
        """Whatever else is kept by an image's digest among these files, such as what `audit` measured."""
        unused = Unused()
        for uri in {file.uri.rpartition("/")[0] for file in listed}:
            folder = TableFolder(uri, self.store.writable)
            own = [file for file in listed if file.uri.rpartition("/")[0] == uri]
            if folder.tables_among(own):
                self._prune_rows(folder, own, self._images_of(_units_of(self.kept.usages())), unused)
        return unused

    def _prune_rows(self, folder: TableFolder, listed: Iterable[files.File], used: Hashes, unused: Unused) -> None:
        for stored in folder.tables_among(listed):
            table = stored.read() if len(used) else SCHEMA.empty_table()
            if table is None:
                continue
            kind = stored.kind
            if kind == SCORES_WITH_ROWS:  # The index must not be given part of a unit.
                kind = SCORES
                table = all_rows([table])
            kept_rows = table.filter(_are_among(table[IMAGE], used))
            unused.add(stored.file, share=1 - len(kept_rows) / stored.rows)
            if len(kept_rows) < stored.rows and self.store.writable:
                folder.replace([stored], kind, kept_rows)

    def prune_index(self) -> Unused:
        """Call it last."""
        index = ImageIndex(self.store)
        tables = self._index
        if self.store.writable:
            self.kept.mark_others()
        unit_ids = _units_of(self.kept.usages())
        unused = Unused()
        for table in tables:
            kept_ids = list(table.unit_rows.keys() & unit_ids)
            kept_count = sum(table.unit_rows[unit_id] for unit_id in kept_ids)
            unused.add(table.stored.file, share=1 - kept_count / table.stored.rows)
            if kept_count < table.stored.rows and self.store.writable:
                index.keep_only(table.stored, read_units(table.stored, kept_ids))
        return unused

    def _run_with_unknown_images(self, usages: Mapping[str, Usage]) -> str | None:
        """A run of format 1 is left out, since the index has its units as soon as any of its scores have moved."""
        indexed = {unit_id for table in self._index for unit_id in table.unit_rows}
        for run, usage in usages.items():
            if usage.units_by_dataset is not None and not usage.pruned and not indexed.issuperset(usage.units):
                return run
        return None

    def _images_of(self, unit_ids: Collection[str]) -> Hashes:
        """In order. Eight bytes an image will do, since a collision only keeps a score."""
        found = [_hashes_of(read_units(*source)[IMAGE]) for source in sources_of(unit_ids, self._index)]
        return np.unique(np.concatenate([np.empty(0, np.uint64), *found]))


def _units_of(usages: Mapping[str, Usage]) -> set[str]:
    return {unit_id for usage in usages.values() for unit_id in usage.units}


def _hashes_of(images: pa.ChunkedArray) -> Hashes:
    return hashes(images.cast(pa.large_string()))


def _are_among(images: pa.ChunkedArray, ordered: Hashes) -> NDArray[np.bool_]:
    wanted = _hashes_of(images)
    return np.asarray(ordered.take(ordered.searchsorted(wanted), mode="clip") == wanted)
