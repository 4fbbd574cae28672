"""The datasets to erase from, and rewriting their shards."""

import io
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raypad._datasets import erased, shards
from raypad._datasets.shards import Shard
from raypad._erasure.tables import without_rows
from raypad._runtime import files
from raypad._store.layout import Store
from raypad._store.plan import Unit, plan_dataset

# Parquet's footer and its writer differ in what they call these.
_CODECS = {"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4"}


@dataclass(frozen=True)
class GivenDataset:
    """One `--dataset`. It has no `units` if it was deleted, or if all its images have been erased."""

    uri: str
    units: Sequence[Unit]

    @cached_property
    def folder(self) -> str:
        """Where the digests of its erased images lie. A dataset may be a single file."""
        is_file = shards.is_shard(self.uri.rpartition("/")[2]) and not files.list_files(self.uri)
        return self.uri.rpartition("/")[0] if is_file else self.uri

    @cached_property
    def recorded(self) -> dict[str, set[str]]:
        """The digests that have been erased from it, by erasure."""
        return erased.digests_by_erasure(self.folder)

    def holds(self, location: str) -> bool:
        return f"{location}/".startswith(f"{files.redacted(self.uri)}/")


def open_dataset(uri: str, renames: Mapping[str, str], store: Store) -> GivenDataset:
    listed = shards.list_shards(uri, aloud=False)
    has_rows = any(rows for name, file in listed.items() for rows, _ in shards.inspect(name, file).groups)
    return GivenDataset(uri, plan_dataset(uri, [uri], renames, store).units if has_rows else [])


@dataclass(frozen=True)
class ShardEdit:
    """The `positions` of the rows that a shard of `dataset` loses."""

    dataset: GivenDataset
    shard: Shard
    positions: Collection[int]

    @property
    def empties(self) -> bool:
        return len(self.positions) == sum(rows for rows, _ in self.shard.groups)

    def apply(self) -> None:
        uri = self.shard.file.uri
        if self.empties:
            files.remove(uri)
            return
        mode = os.stat(uri).st_mode if files.is_local(uri) else None
        files.write(uri, self._rewritten(), durable=True)
        if mode is not None:
            os.chmod(uri, mode)

    def _rewritten(self) -> bytes:
        """With the same schema, metadata, compression and row groups."""
        is_erased = np.zeros(sum(rows for rows, _ in self.shard.groups), np.bool_)
        is_erased[list(self.positions)] = True
        filenames = self._made_filenames()
        buffer = io.BytesIO()
        with files.opened(self.shard.file) as stream:
            parquet = pq.ParquetFile(stream)
            schema = parquet.schema_arrow
            if filenames is not None:
                schema = schema.append(pa.field("filename", pa.string()))
            with _writer_like(parquet.metadata, buffer, schema) as writer:
                start = 0
                for group, (rows, _) in enumerate(self.shard.groups):
                    table = parquet.read_row_group(group, use_threads=False)
                    if filenames is not None:
                        table = table.append_column("filename", filenames[start : start + rows])
                    if kept := without_rows(table, is_erased[start : start + rows]):
                        writer.write_table(kept)
                    start += rows
        return buffer.getvalue()

    def _made_filenames(self) -> pa.Array | None:
        """Names that come from a row's position would change, so the new shard states them."""
        if not self.shard.makes_filenames:
            return None
        names = []
        for table in shards.read_rows(self.shard, range(len(self.shard.groups))):
            names += table["filename"].to_pylist()
        return pa.array(names, pa.string())


def _writer_like(metadata: pq.FileMetaData, buffer: io.BytesIO, schema: pa.Schema) -> pq.ParquetWriter:
    group = metadata.row_group(0)
    chunks = [group.column(leaf) for leaf in range(group.num_columns)]
    images = max(chunks, key=lambda chunk: chunk.total_uncompressed_size)
    others = [chunk.path_in_schema for chunk in chunks if chunk is not images]
    return pq.ParquetWriter(
        buffer,
        schema,
        compression=_CODECS.get(images.compression, images.compression),
        use_dictionary=others,
        write_statistics=False,  # They would copy images into the footer.
        write_batch_size=1,  # So that a page can end after any image.
    )


def remove_empty_folders(root: str, is_unwanted: Callable[[str], bool]) -> None:
    """Those below a local `root` that hold no file, since a folder's name may be a person's."""
    if not files.is_local(root):
        return
    for folder, _, _ in os.walk(root, topdown=False):
        if is_unwanted(Path(folder).relative_to(root).as_posix()) and folder != root:
            with suppress(OSError):  # It is not empty.
                os.rmdir(folder)
