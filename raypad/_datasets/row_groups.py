"""Fetching the row groups of a Parquet file: ahead of need, in few requests and in bounded memory."""

from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

import pyarrow as pa
import pyarrow.parquet as pq

from raypad._datasets import pages
from raypad._runtime import files

# A larger row group is never held whole.
_HELD_GROUP_BYTES = 64 << 20
_BATCH_BYTES = 16 << 20
# The footer gives only the mean size of a row, and counts a repeated image once. This bounds a batch all the same.
_BATCH_ROWS = 64
_BUFFER_BYTES = 8 << 20
_WHOLE_FILE_BYTES = 4 << 20
_FOOTER_BYTES = 256 << 10


class RowGroupReader:
    """Use it inside `files.reading_version`, which must be given both streams.

    `ahead` fetches large ranges before they are needed. `direct` fetches small columns that lie between large ones.
    """

    def __init__(self, file: files.File, *, ahead: files.RangeStream, direct: files.RangeStream) -> None:
        tail_bytes = file.size if file.size <= _WHOLE_FILE_BYTES else _FOOTER_BYTES
        ahead.read_ahead(file.size - tail_bytes, file.size)
        self._ahead = ahead
        self._held = pq.ParquetFile(pa.PythonFile(ahead, mode="r"), pre_buffer=False)
        self.metadata = self._held.metadata
        self.schema = self._held.schema_arrow
        self._buffered = pq.ParquetFile(
            pa.PythonFile(ahead if tail_bytes == file.size else direct, mode="r"),
            metadata=self.metadata,
            pre_buffer=False,
            buffer_size=_BUFFER_BYTES,
        )

    def read_columns(self, groups: Sequence[int], columns: Sequence[str]) -> Iterator[tuple[int, pa.Table]]:
        """Batches of some columns, each with the number of its row group. The other columns are not fetched."""
        for group in groups:
            for table in self._batches(self._buffered, group, columns):
                yield group, table

    def read_all(self, groups: Sequence[int]) -> Iterator[tuple[int, pa.Table]]:
        """Batches of every column, each with the number of its row group."""
        for run in self._runs(groups):
            self._ahead.read_ahead(self._byte_range(run[0]).start, self._byte_range(run[-1]).stop)
            for group in run:
                self._ahead.release_before(self._byte_range(group).start)
                for table in self._group_batches(group):
                    yield group, table

    def _runs(self, groups: Sequence[int]) -> list[list[int]]:
        """Neighbouring groups are fetched as one range. An oversized one stands alone."""
        runs: list[list[int]] = []
        for group in groups:
            follows = bool(runs) and runs[-1][-1] == group - 1
            if follows and not self._is_oversized(group) and not self._is_oversized(group - 1):
                runs[-1].append(group)
            else:
                runs.append([group])
        return runs

    def _is_oversized(self, group: int) -> bool:
        return bool(self.metadata.row_group(group).total_byte_size > _HELD_GROUP_BYTES)

    def _chunks(self, group: int) -> list[pq.ColumnChunkMetaData]:
        row_group = self.metadata.row_group(group)
        return [row_group.column(leaf) for leaf in range(row_group.num_columns)]

    def _byte_range(self, group: int) -> range:
        ranges = [pages.byte_range(chunk) for chunk in self._chunks(group)]
        return range(min(column.start for column in ranges), max(column.stop for column in ranges))

    def _batches(self, parquet: pq.ParquetFile, group: int, columns: Sequence[str] | None) -> Iterator[pa.Table]:
        row_group = self.metadata.row_group(group)
        rows_that_fit = row_group.num_rows * _BATCH_BYTES // max(row_group.total_byte_size, 1)
        batch_rows = max(1, min(_BATCH_ROWS, rows_that_fit))
        for batch in parquet.iter_batches(batch_rows, row_groups=[group], columns=columns, use_threads=False):
            yield pa.table(batch)

    def _largest_leaf(self, group: int) -> int:
        """The number of the column that holds the images. A struct counts one for each of its fields."""
        sizes = [chunk.total_uncompressed_size for chunk in self._chunks(group)]
        return sizes.index(max(sizes))

    def _group_batches(self, group: int) -> Iterator[pa.Table]:
        """An oversized group is read value by value. If that fails, pyarrow goes on from the same row."""
        if not self._is_oversized(group):
            yield from self._batches(self._held, group, None)
            return
        rows_to_skip = 0
        with suppress(pages.UnreadablePageError):
            for table in self._batches_by_value(group):
                yield table
                rows_to_skip += len(table)
            return
        for table in self._batches(self._buffered, group, None):
            if rows_to_skip < len(table):
                yield table.slice(rows_to_skip)
            rows_to_skip = max(0, rows_to_skip - len(table))

    def _batches_by_value(self, group: int) -> Iterator[pa.Table]:
        """The images come from `pages`, and the other columns from pyarrow."""
        leaf = self._largest_leaf(group)
        chunk = self._chunks(group)[leaf]
        field = self._image_field(chunk.path_in_schema)
        images = pages.read_values(self._ahead, chunk, self.metadata.schema.column(leaf).max_definition_level)

        other_columns = [name for name in self.schema.names if name != field.name]
        if pa.types.is_struct(field.type) and "path" in field.type.names:
            other_columns.append(f"{field.name}.path")
        for others in self._batches(self._buffered, group, other_columns):
            values = list(islice(images, len(others)))
            if len(values) < len(others):
                raise pages.UnreadablePageError("it has too few values")
            yield self._with_images(others, field, _as_column(values))
        for _ in images:  # This also checks the end of the last page.
            raise pages.UnreadablePageError("it has too many values")

    def _image_field(self, leaf_path: str) -> pa.Field:
        for field in self.schema:
            if is_image_struct(field.type):
                holds_leaf = leaf_path == f"{field.name}.bytes" and is_bytes(field.type["bytes"].type)
            else:
                holds_leaf = leaf_path == field.name and is_bytes(field.type)
            if holds_leaf:
                return field
        raise pages.UnreadablePageError("the largest column holds no images")

    def _with_images(self, others: pa.Table, field: pa.Field, images: pa.ChunkedArray) -> pa.Table:
        columns = dict(zip(others.column_names, others.columns, strict=True))
        if pa.types.is_struct(field.type):
            parts = {"bytes": images.cast(field.type["bytes"].type)}
            if field.name in columns:
                parts["path"] = columns[field.name].flatten()[0]
            columns[field.name] = pa.table(parts).to_struct_array()
        else:
            columns[field.name] = images.cast(field.type)
        return pa.table({name: columns[name] for name in self.schema.names})


def _as_column(values: Sequence[bytes | memoryview | None]) -> pa.ChunkedArray:
    """Each value is a chunk of its own, so that none is copied."""
    chunks = []
    for value in values:
        if value is None:
            chunks.append(pa.nulls(1, pa.large_binary()))
        else:
            offsets = pa.py_buffer(array("q", [0, len(value)]))
            chunks.append(pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(value)]))
    return pa.chunked_array(chunks, pa.large_binary())


def is_bytes(column_type: pa.DataType) -> bool:
    return bool(
        pa.types.is_binary(column_type) or pa.types.is_large_binary(column_type) or pa.types.is_binary_view(column_type)
    )


def is_image_struct(column_type: pa.DataType) -> bool:
    """Hugging Face keeps an image as a struct of `bytes` and `path`."""
    return bool(pa.types.is_struct(column_type) and column_type.get_field_index("bytes") >= 0)
