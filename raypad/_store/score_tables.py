"""Score tables: what one model made of each image of one unit.

`ScoreStore` is the only code that knows how tables lie in files. Every worker uses it, so this module imports
nothing heavy.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from raypad._datasets.packing import DIGEST
from raypad._datasets.tables import Piece
from raypad._models.protocol import Outcome
from raypad._runtime import files
from raypad._runtime.text import column_name
from raypad._store.layout import FORMAT, Store, read_record, write_record
from raypad._store.plan import Unit

# raypad's names for a dataset's columns are in lower case, so none can be this one. Older tables lack it.
DECODER_COLUMN = "raypad.Decoder"

# In the order of Outcome's fields. The decoder comes after them.
_OUTCOME_TYPES = {
    "score": pa.float64(),
    "failure": pa.string(),
    "seconds": pa.float64(),
    "class": pa.int8(),
    "whole_frame": pa.bool_(),
}
_FOLDER = "scores"
_SUFFIX = ".arrow"
_MODEL_RECORD = "model.json"


def stored_column_name(name: str) -> str:
    """What a dataset's column is called in a score table: the same, unless the table has such a column of its own."""
    if column_name(name) in _OUTCOME_TYPES or name == DECODER_COLUMN:
        return f"dataset_{name}"
    return name


@dataclass(frozen=True)
class ScoreTable:
    """One version of a stored table. It is a handle: only `ScoreStore` looks inside."""

    _file: files.File

    @property
    def size(self) -> int:
        """In bytes."""
        return self._file.size


@dataclass(frozen=True)
class ModelInventory:
    """What a store holds for one model. The counts include its record and the leftovers of unfinished writes."""

    tables: Mapping[str, ScoreTable]
    file_count: int
    size: int


@dataclass(frozen=True)
class ScoreStore:
    """The score tables of a store. A `model` is a model's fingerprint, and tables are keyed by their unit's."""

    store: Store

    def tables(self, model: str) -> dict[str, ScoreTable]:
        """The tables that the store has now."""
        return _tables_among(files.list_files(self._folder(model)))

    def commit(
        self, model: str, unit: Unit, columns: pa.Table, outcomes: Sequence[Outcome], *, replace: bool = False
    ) -> None:
        """Store a table whole or not at all. Without `replace`, the first writer's table stays.

        `columns` are the unit's own, with the image's digest in place of the image.
        """
        names = [*_OUTCOME_TYPES, DECODER_COLUMN]
        types = [*_OUTCOME_TYPES.values(), pa.string()]
        values_by_field = zip(*outcomes, strict=True)
        arrays = [pa.array(values, kind) for values, kind in zip(values_by_field, types, strict=True)]

        names += [stored_column_name(name) for name in columns.column_names]
        arrays += columns.columns
        table = pa.table(arrays, names, metadata={"raypad.format": str(FORMAT)}).combine_chunks()

        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
            writer.write_table(table)
        uri = f"{self._folder(model)}/{unit.fingerprint}{_SUFFIX}"
        files.write(uri, sink.getvalue().to_pybytes(), replace=replace)

    def read(self, table: ScoreTable) -> list[Outcome]:
        """One outcome for each row of the unit. A table that cannot be read raises `files.DamagedError`."""
        with files.opened(table._file) as stream:
            rows = pa.ipc.open_file(stream, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
        names = list(_OUTCOME_TYPES)
        if DECODER_COLUMN in rows.column_names:
            names.append(DECODER_COLUMN)
        values_by_field = [rows[name].to_pylist() for name in names]
        return [Outcome(*values) for values in zip(*values_by_field, strict=True)]

    def read_if_intact(self, table: ScoreTable) -> list[Outcome] | None:
        """`read`, but None for a damaged table."""
        with suppress(files.DamagedError):
            return self.read(table)
        return None

    def piece(self, table: ScoreTable, unit: Unit) -> Piece:
        """The table as the reduce reads it, with the unit's columns under raypad's names for them."""
        columns = {DIGEST: DIGEST}
        for name, name_in_shard in unit.columns.items():
            if name != "image":
                columns[stored_column_name(name)] = stored_column_name(name_in_shard)
        for name in _OUTCOME_TYPES:
            columns[name] = name
        columns[DECODER_COLUMN] = DECODER_COLUMN
        return Piece(table._file, "arrow", unit.rows, columns, optional=frozenset([DECODER_COLUMN]))

    def drop(self, table: ScoreTable) -> None:
        """Remove a table, unless this is a dry run."""
        if self.store.writable:
            files.remove(table._file.uri)

    def is_table_damage(self, error: Exception) -> bool:
        """Whether an error is about a damaged table, which scoring its unit again would mend."""
        return isinstance(error, files.DamagedError) and error.uri.startswith(f"{self.store.uri}/{_FOLDER}/")

    def model_record(self, model: str) -> dict[str, Any] | None:
        """What `record_model` stored, or None if this model has never been run."""
        return read_record(f"{self._folder(model)}/{_MODEL_RECORD}")

    def record_model(self, model: str, record: dict[str, Any]) -> None:
        """Say which model a fingerprint stands for. The first writer's record stays."""
        write_record(f"{self._folder(model)}/{_MODEL_RECORD}", record, replace=False)

    def inventory(self, listing: Mapping[str, files.File]) -> tuple[dict[str, ModelInventory], dict[str, files.File]]:
        """Sort a listing of the whole store into each model's share, and the files that belong to no model."""
        files_by_model: defaultdict[str, dict[str, files.File]] = defaultdict(dict)
        other_files = {}
        for path, file in listing.items():
            match path.split("/", 2):
                case [folder, model, name] if folder == _FOLDER:
                    files_by_model[model][name] = file
                case _:
                    other_files[path] = file
        models = {
            model: ModelInventory(
                tables=_tables_among(model_files),
                file_count=len(model_files),
                size=sum(file.size for file in model_files.values()),
            )
            for model, model_files in files_by_model.items()
        }
        return models, other_files

    def _folder(self, model: str) -> str:
        return f"{self.store.uri}/{_FOLDER}/{model}"


def _tables_among(model_files: Mapping[str, files.File]) -> dict[str, ScoreTable]:
    return {
        name.removesuffix(_SUFFIX): ScoreTable(file) for name, file in model_files.items() if name.endswith(_SUFFIX)
    }
