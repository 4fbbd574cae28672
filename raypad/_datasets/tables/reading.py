"""Reading the rows of a table's pieces, under raypad's column names and with its types."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raypad._datasets.tables import arrays, delimited, excel, json_files
from raypad._datasets.tables.columns import as_filenames, as_plain, batch_as_numbers
from raypad._datasets.tables.number_check import NumberCheck
from raypad._datasets.tables.sources import Piece
from raypad._runtime import files

_BATCH_ROWS = 1 << 20
_BUFFER_BYTES = 8 << 20
# These have few distinct values, so as dictionaries they are read faster and take less memory.
_REPETITIVE_COLUMNS = ("label", "country")
# Of the formats whose pieces have a header.
_READERS = {
    "text": delimited.read_rows,
    "excel": excel.read_rows,
    "json": json_files.read_rows,
    "npy": arrays.read_rows,
}


def read(pieces: Sequence[Piece], columns: Sequence[str]) -> pa.Table:
    """All rows of the pieces as one table in memory."""
    check = NumberCheck()

    def read_piece(piece: Piece) -> list[pa.Table]:
        return list(_batches(piece, columns, check))

    threads = 1 if all(files.is_local(piece.file.uri) for piece in pieces) else 16
    tables = []
    for piece_tables in files.in_threads(read_piece, pieces, threads):
        tables.extend(piece_tables)
    check.finish()
    return concatenate(tables, columns)


def stream(piece: Piece, wanted: Collection[str]) -> Iterator[pa.Table]:
    """The piece's rows in bounded memory, with those of the `wanted` columns that it has."""
    check = NumberCheck()
    yield from _batches(piece, wanted, check)
    check.finish()


def _batches(piece: Piece, wanted: Collection[str], check: NumberCheck) -> Iterator[pa.Table]:
    columns = {name: written for name, written in piece.columns.items() if name in wanted}
    for table in _stored_rows(piece, columns):
        present = dict(columns)
        for name in piece.optional & columns.keys():
            if columns[name] not in table.column_names:
                del present[name]
        renamed = table.select(list(present.values())).rename_columns(list(present))
        if piece.written:  # The store's own tables are trusted.
            renamed = _in_plain_types(renamed, files.redacted(piece.file.uri))
        yield _typed_batch(renamed, piece.file.uri, check)


def _in_plain_types(table: pa.Table, place: str) -> pa.Table:
    """A score and a quad may be lists. They have readers of their own."""
    for index, name in enumerate(table.column_names):
        if name in ("score", "quad"):
            continue
        column = as_plain(table[name], f"{name!r} in {place}")
        if name in _REPETITIVE_COLUMNS and pa.types.is_large_string(column.type):
            column = column.dictionary_encode()
        table = table.set_column(index, name, column)
    return table


def _stored_rows(piece: Piece, columns: Mapping[str, str]) -> Iterator[pa.Table]:
    if piece.header:
        return _READERS[piece.format](piece.file, piece.header, list(columns.values()))
    if piece.format == "arrow":
        return _arrow_rows(piece, columns)
    return _parquet_rows(piece, columns)


def _arrow_rows(piece: Piece, columns: Mapping[str, str]) -> Iterator[pa.Table]:
    with files.opened(piece.file) as source:
        arrow = pa.ipc.open_file(source, options=pa.ipc.IpcReadOptions(use_threads=False))
        batches = range(arrow.num_record_batches) if piece.groups is None else piece.groups
        for batch in batches:
            table = pa.table(arrow.get_batch(batch))
            if piece.written:
                # Arrow takes a file's offsets on trust, and a damaged one would crash this process.
                table.select(list(columns.values())).validate(full=True)
            yield table


def _parquet_rows(piece: Piece, columns: Mapping[str, str]) -> Iterator[pa.Table]:
    repetitive = [written for name, written in columns.items() if name in _REPETITIVE_COLUMNS]
    with files.opened(piece.file) as source:
        metadata = pq.read_metadata(source)
        flat_columns = {metadata.schema.column(index).path for index in range(metadata.num_columns)}
        parquet = pq.ParquetFile(
            source,
            metadata=metadata,
            read_dictionary=[name for name in repetitive if name in flat_columns],
            pre_buffer=False,
            buffer_size=_BUFFER_BYTES,
            page_checksum_verification=True,
        )
        batches = parquet.iter_batches(
            batch_size=_BATCH_ROWS, row_groups=piece.groups, columns=list(columns.values()), use_threads=False
        )
        for batch in batches:
            if piece.written:
                _validate_text(batch)
            yield pa.table(batch)


def _validate_text(batch: pa.RecordBatch) -> None:
    """Parquet's reader takes text for UTF-8 without looking. Most is ASCII, which is much quicker to see."""
    for column in batch.columns:
        values = column.dictionary if pa.types.is_dictionary(column.type) else column
        is_text = pa.types.is_string(values.type) or pa.types.is_large_string(values.type)
        if not is_text or np.frombuffer(values.buffers()[2] or b"", np.uint8).max(initial=0) >= 128:
            values.validate(full=True)


def typed(table: pa.Table, place: str) -> pa.Table:
    """Give the columns that raypad computes with their one type."""
    check = NumberCheck()
    table = _typed_batch(table, place, check)
    check.finish()
    return table


def _typed_batch(table: pa.Table, place: str, check: NumberCheck) -> pa.Table:
    for index, name in enumerate(table.column_names):
        if name == "score":
            scores = batch_as_numbers(table[name], f"'score' in {files.redacted(place)}", check)
            table = table.set_column(index, name, scores)
        elif name == "filename":
            table = table.set_column(index, name, as_filenames(table[name]))
    return table


def concatenate(tables: Sequence[pa.Table], columns: Sequence[str]) -> pa.Table:
    """One table with just these columns. They are null where a table lacks them, and text where tables disagree."""
    # Thousands of score tables share a schema, and joining them first saves a cast of each.
    merged = [pa.concat_tables(alike) for _, alike in groupby(tables, key=lambda table: table.schema)]
    return pa.table({name: _concatenated_column(merged, name) for name in columns})


def _concatenated_column(tables: Sequence[pa.Table], name: str) -> pa.ChunkedArray:
    column_type = _common_type(tables, name)
    chunks = []
    for table in tables:
        if name in table.column_names:
            chunks.extend(table[name].cast(column_type).chunks)
        else:
            chunks.append(pa.nulls(len(table), column_type))
    return pa.chunked_array(chunks, column_type)


def _common_type(tables: Sequence[pa.Table], name: str) -> pa.DataType:
    types = {table.schema.field(name).type for table in tables if name in table.column_names}
    types.discard(pa.null())
    if len(types) == 1:
        return types.pop()
    return pa.float64() if name == "score" else pa.large_string()
