"""Score tables: one Arrow file per unit and model."""

from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa

from raypad._datasets.packing import DIGEST
from raypad._datasets.tables import Piece
from raypad._models.protocol import Outcome
from raypad._runtime import files
from raypad._runtime.text import column_name
from raypad._store.layout import FORMAT, Store
from raypad._store.plan import Unit

# In the order of Outcome's fields.
_OUTCOME = pa.schema(
    {
        "score": pa.float64(),
        "failure": pa.string(),
        "seconds": pa.float64(),
        "class": pa.int8(),
        "whole_frame": pa.bool_(),
    }
)
OUTCOME_COLUMNS = tuple(_OUTCOME.names)


def kept_name(name: str) -> str:
    """A dataset's column keeps its name, unless that is one of the table's own."""
    return f"dataset_{name}" if column_name(name) in OUTCOME_COLUMNS else name


def table_uri(store: Store, model: str, unit: Unit) -> str:
    return f"{store.scores(model)}/{unit.fingerprint}.arrow"


def stored(store: Store, model: str) -> dict[str, files.File]:
    """The model's tables by unit fingerprint."""
    listed_files = files.list_files(store.scores(model))
    return {name.removesuffix(".arrow"): file for name, file in listed_files.items() if name.endswith(".arrow")}


def commit(uri: str, described: pa.Table, outcomes: Sequence[Outcome], *, replace: bool) -> None:
    """`described` holds the unit's columns, with the image's digest in place of the image."""
    own = [pa.array(values, field.type) for values, field in zip(zip(*outcomes, strict=True), _OUTCOME, strict=True)]
    names = [*OUTCOME_COLUMNS, *map(kept_name, described.column_names)]
    table = pa.table([*own, *described.columns], names, metadata={"raypad.format": str(FORMAT)}).combine_chunks()
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table)
    files.write(uri, sink.getvalue().to_pybytes(), replace=replace)


def outcomes_in(file: files.File) -> list[Outcome] | None:
    """None if the table is damaged."""
    with suppress(files.DamagedError), files.opened(file) as stream:
        table = pa.ipc.open_file(stream, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
        return list(map(Outcome, *(table[name].to_pylist() for name in OUTCOME_COLUMNS)))
    return None


def piece(file: files.File, unit: Unit) -> Piece:
    """The table as the reduce reads it."""
    columns = {kept_name(name): kept_name(written) for name, written in unit.columns.items() if name != "image"}
    return Piece(file, "arrow", unit.rows, {DIGEST: DIGEST} | columns | {name: name for name in OUTCOME_COLUMNS})
