"""Every table of a store that has a row for each image, and taking rows out of one."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pyarrow as pa

from raypad._erasure.names import Mask, as_named
from raypad._runtime import files
from raypad._store import format1, image_index, score_tables
from raypad._store.image_index import IMAGE, ROW, UNIT, ImageIndex
from raypad._store.layout import Store
from raypad._store.score_tables import INDEX_COLUMN, OUTCOME_TYPES, SCORES_WITH_ROWS
from raypad._store.table_folders import StoredTable, TableFolder


@dataclass(frozen=True)
class ImageTable:
    """A table of a `TableFolder`, which is `stored`, or else one of format 1, which has the rows of `format1_unit`."""

    file: files.File
    stored: StoredTable | None = None
    format1_unit: str | None = None
    is_index: bool = False

    @property
    def describes_images(self) -> bool:
        """Whether its rows have the dataset's columns, and not just what was computed from an image."""
        return self.is_index or self.stored is None or self.stored.kind == SCORES_WITH_ROWS

    def read(self) -> pa.Table | None:
        """None for a damaged one. It may raise TableGoneError."""
        return self.stored.read() if self.stored else format1.read_table(self.file)

    def described(self, renames: Mapping[str, str]) -> pa.Table | None:
        """For a table that `describes_images`: its rows `as_named`, with UNIT, ROW and IMAGE."""
        table = self.read()
        if table is None:
            return None
        if self.format1_unit:
            digests = format1.stated_digests(table)
            table = table.drop_columns([name for name in OUTCOME_TYPES if name in table.column_names])
            table = table.append_column(UNIT, pa.repeat(self.format1_unit, len(table)))
            table = table.append_column(ROW, pa.array(np.arange(len(table))))
            table = table.append_column(IMAGE, pa.nulls(len(table), pa.string()) if digests is None else digests)
        elif not self.is_index:
            table = pa.Table.from_struct_array(table[INDEX_COLUMN])
        named = as_named(table, renames)
        for name in (UNIT, ROW, IMAGE):
            named = named.append_column(name, table[name])
        return named

    def remove_rows(self, store: Store, positions: Collection[int]) -> None:
        """A damaged table goes whole, since nobody can tell whom it holds."""
        table = self.read()
        if table is None or len(positions) == len(table):
            files.remove(self.file.uri)
            return
        kept = without_rows(table, np.isin(np.arange(len(table)), list(positions)))
        if self.stored is None:
            files.write(self.file.uri, _as_arrow_file(kept), durable=True)
        elif self.is_index:
            ImageIndex(store).keep_only(self.stored, kept)
        else:
            TableFolder(self.file.uri.rpartition("/")[0]).replace([self.stored], self.stored.kind, kept)


def image_tables(store: Store, listing: Mapping[str, files.File]) -> list[ImageTable]:
    """Those among all the store's files. The index comes last, since it is how the rest is found."""
    files_by_folder: defaultdict[str, dict[str, files.File]] = defaultdict(dict)
    for path, file in listing.items():
        folder, _, name = path.rpartition("/")
        files_by_folder[folder][name] = file

    tables = []
    for folder, by_name in files_by_folder.items():
        for stored in TableFolder(f"{store.uri}/{folder}", writable=False).tables_among(by_name.values()):
            tables.append(ImageTable(stored.file, stored, is_index=folder == image_index.FOLDER))
        if folder.startswith(f"{score_tables.FOLDER}/"):
            tables += [ImageTable(file, format1_unit=unit) for unit, file in format1.tables_among(by_name).items()]
    return sorted(tables, key=lambda table: (table.is_index, table.describes_images))


def without_rows(table: pa.Table, is_erased: Mask) -> pa.Table:
    """With the same schema, and with nothing of those rows left in its buffers."""
    columns = []
    for column in table.columns:
        # Filtering such a column would keep every value, and only drop the references to some.
        if "dictionary<" in str(column.type) or "_view" in str(column.type):
            columns.append(pa.array(list(compress(column.to_pylist(), ~is_erased)), column.type))
        else:
            columns.append(column.filter(~is_erased))
    return pa.table(columns, schema=table.schema)


def _as_arrow_file(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue().to_pybytes())
