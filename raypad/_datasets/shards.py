"""A dataset's Parquet shards: raypad's own, Hugging Face's, or anyone's with hive partitions."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from raypad._datasets.row_groups import RowGroupReader, is_bytes, is_image_struct
from raypad._datasets.tables import name_columns, require_columns
from raypad._runtime import files
from raypad._runtime.console import counted, say, some
from raypad._runtime.text import column_name
from raypad.errors import InputError

# How `Shard.types` names the two types that can hold images. The store remembers these words.
BYTES = "bytes"
_IMAGE_STRUCT = "image"

OWN_FILE_PREFIX = "_raypad"
_SHARD_ENDINGS = (".parquet", ".parq", ".pq")

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Shard:
    """What a shard's footer says."""

    name: str  # Its path within the dataset.
    file: files.File
    groups: Sequence[Sequence[int]]  # The rows and the bytes of each row group.
    types: Mapping[str, str]  # The type of each column, by the shard's name for it.

    @property
    def partitions(self) -> dict[str, str | None]:
        """The columns that `key=value` folders stand for."""
        partitions = {}
        for folder in self.name.split("/")[:-1]:
            key, _, value = unquote(folder).partition("=")
            if "=" in folder and key not in self.types:
                partitions[key] = None if value == _HIVE_NULL else value
        return partitions

    @property
    def makes_filenames(self) -> bool:
        """Whether raypad must name the images. Hugging Face's own path for one may be empty or repeated."""
        has_filenames = "filename" in map(column_name, self.types)
        return not has_filenames and _IMAGE_STRUCT in self.types.values()

    @property
    def holds_images(self) -> bool:
        """Whether any column could be that of the images."""
        return not {BYTES, _IMAGE_STRUCT}.isdisjoint(self.types.values())

    def columns(self, renames: Mapping[str, str]) -> dict[str, str]:
        """The name in `read_rows` of each column, by raypad's name for it."""
        written = [*self.types, *self.partitions]
        if self.makes_filenames:
            written.append("filename")
        place = files.redacted(self.file.uri)
        positions = name_columns(written, renames, place)
        columns = {name: written[position] for name, position in positions.items()}
        require_columns(("filename", "image"), columns, place)

        image_type = self.types.get(columns["image"], "string")  # A partition is text.
        if image_type not in (BYTES, _IMAGE_STRUCT):
            raise InputError(
                f"The column {columns['image']!r} of {place} holds {image_type}, not the bytes of image files. "
                "To make shards from files, use `raypad ingest`."
            )
        return columns


def list_shards(uri: str, *, aloud: bool = True) -> dict[str, files.File]:
    """The Parquet files under a prefix by their relative names, or the one file that `uri` names.

    If `aloud`, the user is told of the other files there.
    """
    if file := files.stat(uri):
        if not uri.lower().endswith(_SHARD_ENDINGS):
            raise InputError(f"{files.redacted(uri)} is not Parquet. Make a dataset of it with `raypad ingest`.")
        return {uri.rpartition("/")[2]: file}

    listing = files.list_input(uri)
    listed = {name: file for name, file in listing.files.items() if is_shard(name)}
    others = [name for name in (*listing.files, *listing.passed_over) if name not in listed and not _is_own(name)]
    if others and aloud:
        say(
            f"Passing over {counted(len(others), 'file')} in {files.redacted(uri)}, hidden or not named like a shard "
            f"(*.parquet): {some(others, len(others))}"
        )
    return listed


def is_shard(name: str) -> bool:
    return name.lower().endswith(_SHARD_ENDINGS) and not _is_own(name)


def _is_own(name: str) -> bool:
    """Whether it is a record that raypad keeps beside the shards."""
    return any(part.startswith(OWN_FILE_PREFIX) for part in name.split("/"))


def inspect(name: str, file: files.File) -> Shard:
    """Read a shard's footer."""
    with files.opened(file) as stream:
        parquet = pq.ParquetFile(stream)
    return Shard(name, file, groups=_group_sizes(parquet.metadata), types=_type_names(parquet.schema_arrow))


def _group_sizes(metadata: pq.FileMetaData) -> list[list[int]]:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    return [[group.num_rows, group.total_byte_size] for group in groups]


def _type_names(schema: pa.Schema) -> dict[str, str]:
    names = {}
    for field in schema:
        if is_image_struct(field.type):
            names[field.name] = _IMAGE_STRUCT
        elif is_bytes(field.type):
            names[field.name] = BYTES
        else:
            names[field.name] = str(field.type)
    return names


def read_rows(
    shard: Shard, groups: Sequence[int], without: str | None = None, *, limit: int | None = None
) -> Iterator[pa.Table]:
    """Stream row groups a few megabytes at a time, or only their first `limit` rows. Images come as plain bytes.

    The column `without` is not fetched. After the last rows comes the check that the shard is still the version that
    was listed, so read to the end before you keep anything.
    """
    groups = _groups_needed(shard, groups, limit)
    with (
        files.RangeStream(shard.file) as ahead,
        files.RangeStream(shard.file) as direct,
        files.reading_version(shard.file, ahead, direct),
    ):
        reader = RowGroupReader(shard.file, ahead=ahead, direct=direct)
        _require_planned_footer(shard, reader, groups)
        if without is None:
            batches = reader.read_all(groups)
        else:
            batches = reader.read_columns(groups, [name for name in shard.types if name != without])

        class_names = _class_names(reader.schema)
        # For each group, the position in the shard of its next row.
        next_rows = [0, *accumulate(rows for rows, _ in shard.groups)]
        rows_given = 0
        for group, table in batches:
            if limit is not None:
                table = table.slice(0, limit - rows_given)
            yield _plain(shard, table, class_names, first_row=next_rows[group])
            next_rows[group] += len(table)
            rows_given += len(table)
            if rows_given == limit:
                break


def _groups_needed(shard: Shard, groups: Sequence[int], limit: int | None) -> list[int]:
    needed = []
    total_rows = 0
    for group in groups:
        if limit is not None and total_rows >= limit:
            break
        rows, _ = shard.groups[group]
        if rows:
            needed.append(group)
            total_rows += rows
    return needed


def _require_planned_footer(shard: Shard, reader: RowGroupReader, groups: Sequence[int]) -> None:
    """Callers count on the planned rows and columns long before the version is checked."""
    metadata = reader.metadata
    is_as_planned = (
        metadata.num_row_groups == len(shard.groups)
        and all(metadata.row_group(group).num_rows == shard.groups[group][0] for group in groups)
        and set(reader.schema.names) == set(shard.types)
    )
    if not is_as_planned:
        raise pa.ArrowInvalid("its footer is not as it was")  # `reading_version` tells replacement from damage.


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """For each of Hugging Face's label columns, the names that its integers stand for."""
    description = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = description.get("info", {}).get("features", {})
    return {
        column: feature["names"]
        for column, feature in features.items()
        if isinstance(feature, dict) and "names" in feature
    }


def _plain(shard: Shard, table: pa.Table, class_names: Mapping[str, list[str]], first_row: int) -> pa.Table:
    """The rows as raypad's own shards would hold them, whoever wrote these."""
    columns = {}
    paths = [None] * len(table)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if shard.types[name] == _IMAGE_STRUCT:
            columns[name] = pc.struct_field(column, "bytes")
            if "path" in column.type.names:
                paths = pc.struct_field(column, "path").to_pylist()
        elif name in class_names and pa.types.is_integer(column.type):
            is_unlabelled = pc.less(column, 0)
            columns[name] = pa.array(class_names[name]).take(pc.if_else(is_unlabelled, None, column))
        elif pa.types.is_dictionary(column.type):  # An Arrow file cannot hold a new dictionary for each batch.
            columns[name] = column.cast(column.type.value_type)
        else:
            columns[name] = column

    if shard.makes_filenames:
        filenames = [f"{shard.name}#{row}/{path or ''}".rstrip("/") for row, path in enumerate(paths, first_row)]
        columns["filename"] = pa.array(filenames, pa.string())
    for key, value in shard.partitions.items():
        columns[key] = pa.repeat(pa.scalar(value, pa.string()), len(table))
    return pa.table(columns)
