"""A dataset's Parquet shards: raypad's own, Hugging Face's, or anyone's with hive partitions."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from raypad._datasets.tables import name_columns, require_columns
from raypad._runtime import files
from raypad._runtime.text import column_name
from raypad.errors import InputError

_READ_BYTES = 16 << 20


@dataclass(frozen=True)
class Shard:
    """What a shard's footer says. `groups` holds the rows and bytes of each row group."""

    name: str
    file: files.File
    groups: Sequence[Sequence[int]]
    types: Mapping[str, str]

    @property
    def partitions(self) -> dict[str, str | None]:
        """The columns that `key=value` folders stand for."""
        folders = (unquote(folder).partition("=") for folder in self.name.split("/")[:-1] if "=" in folder)
        given = {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, _, value in folders}
        return {key: value for key, value in given.items() if key not in self.types}

    @property
    def makes_filenames(self) -> bool:
        """Hugging Face keeps a path inside the image column, which may be empty or repeated."""
        has_own = "filename" in map(column_name, self.types)
        return not has_own and any(kind == "image" for kind in self.types.values())

    def columns(self, renames: Mapping[str, str]) -> dict[str, str]:
        """The name in `read_rows` of each column, by raypad's name for it."""
        written = [*self.types, *self.partitions, *["filename"] * self.makes_filenames]
        place = files.redacted(self.file.uri)
        columns = {name: written[at] for name, at in name_columns(written, renames, place).items()}
        require_columns(("filename", "image"), columns, place)
        if (kind := self.types.get(columns["image"], "string")) not in ("bytes", "image"):
            raise InputError(
                f"The column {columns['image']!r} of {place} holds {kind}, not the bytes of image files. "
                "To make shards from files, use `raypad ingest`."
            )
        return columns


def list_shards(uri: str) -> dict[str, files.File]:
    if file := files.stat(uri):
        if not uri.lower().endswith(".parquet"):
            raise InputError(f"{files.redacted(uri)} is not Parquet. Make a dataset of it with `raypad ingest`.")
        return {uri.rpartition("/")[2]: file}
    listed_files = files.list_files(uri).items()
    return {
        name: file for name, file in listed_files if name.lower().endswith(".parquet") and not files.is_hidden(name)
    }


def inspect(name: str, file: files.File) -> Shard:
    with files.opened(file) as stream:
        parquet = pq.ParquetFile(stream)
    groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
    types = {field.name: _kind(field.type) for field in parquet.schema_arrow}
    return Shard(name, file, [[group.num_rows, group.total_byte_size] for group in groups], types)


def _kind(kind: pa.DataType) -> str:
    if pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0:
        return "image"
    is_bytes = pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_binary_view(kind)
    return "bytes" if is_bytes else str(kind)


def read_rows(shard: Shard, groups: Sequence[int], without: str | None = None) -> Iterator[pa.Table]:
    """Stream row groups a few megabytes at a time, however large they are. Images come as plain bytes."""
    columns = [name for name in shard.types if name != without]
    with files.opened(shard.file) as stream:
        parquet = pq.ParquetFile(stream, pre_buffer=False, buffer_size=_READ_BYTES)
        class_names = _class_names(parquet.schema_arrow)
        for group in groups:
            rows, size = shard.groups[group]
            position = sum(earlier for earlier, _ in shard.groups[:group])
            step = max(1, min(256, rows * _READ_BYTES // max(size, 1)))
            for batch in parquet.iter_batches(step, [group], columns, use_threads=False):
                yield _plain(shard, pa.table(batch), class_names, position)
                position += len(batch)


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    return {name: each["names"] for name, each in features.items() if isinstance(each, dict) and "names" in each}


def _plain(shard: Shard, table: pa.Table, class_names: Mapping[str, list[str]], position: int) -> pa.Table:
    columns = dict(zip(table.column_names, table.columns, strict=True))
    paths = [None] * len(table)
    for name, column in columns.items():
        if shard.types[name] == "image":
            columns[name] = pc.struct_field(column, "bytes")
            paths = pc.struct_field(column, "path").to_pylist() if "path" in column.type.names else paths
        elif name in class_names and pa.types.is_integer(column.type):
            columns[name] = pa.array(class_names[name]).take(pc.if_else(pc.less(column, 0), None, column))
        elif pa.types.is_dictionary(column.type):  # An Arrow file cannot hold a new dictionary for each batch.
            columns[name] = column.cast(column.type.value_type)
    if shard.makes_filenames:
        names = (f"{shard.name}#{row}/{path or ''}".rstrip("/") for row, path in enumerate(paths, position))
        columns["filename"] = pa.array(names, pa.string())
    columns |= {key: pa.repeat(pa.scalar(value, pa.string()), len(table)) for key, value in shard.partitions.items()}
    return pa.table(columns)
