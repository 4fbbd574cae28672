"""JSON and JSON Lines. Every value is read as text, as it is written, so that it means what it would in a CSV file."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa

from raypad._datasets.tables import cells, headers
from raypad._datasets.tables.delimited import opened_text
from raypad._datasets.tables.formats import JSON_LINES_ENDINGS
from raypad._datasets.tables.headers import Header, Outline
from raypad._datasets.tables.naming import count_known
from raypad._runtime import files
from raypad._runtime.options import TableReading
from raypad._runtime.text import column_name
from raypad.errors import InputError

# A row: an object, a list of cells, or a tuple of a key and its cells.
_Record = dict[str, Any] | list[Any] | tuple[Any, ...]
# Whether the keys of an object whose values are all lists, or all objects, name columns and not images.
_AreColumns = Callable[[dict[str, Any]], bool]
# Read as an object of columns, that form would get advice that cannot work.
_KEYS_OF_PANDAS_SPLIT = {"columns", "data"}


def outline(file: files.File, reading: TableReading) -> Outline:
    """Go through the whole file, since any record may bring another column."""
    place = files.redacted(file.uri)
    names: dict[str, None] = {}
    nameless_rows: list[Sequence[Any]] = []
    widths = set()
    rows = 0
    for record in _records(file, partial(_look_like_columns, reading)):
        rows += 1
        if isinstance(record, dict):
            names.update(dict.fromkeys(record))
        else:
            widths.add(len(record))
            if len(nameless_rows) < headers.HEAD_LINES:
                nameless_rows.append(record)
    if not names and not any(widths):
        raise InputError(f"{place} is empty. It needs a record for each image.")
    if len(widths) + bool(names) > 1:
        raise InputError(f"{place} has records of different shapes. Make each an object with the same keys.")
    if names:
        return headers.named_outline(tuple(names), rows, reading, place)
    first_rows = [tuple(map(_as_cell, row)) for row in nameless_rows]
    are_keyed = isinstance(nameless_rows[0], tuple)
    return headers.nameless_outline(first_rows, rows, reading, place, are_keyed=are_keyed)


def _look_like_columns(reading: TableReading, document: dict[str, Any]) -> bool:
    if count_known(document, reading.renames):
        return True
    has_filenames = headers.count_values(tuple(islice(document, headers.HEAD_LINES)))
    first = next(iter(document.values()))
    return not reading.header and not has_filenames and len(document) <= len(first)


def read_rows(file: files.File, header: Header, wanted: Sequence[str]) -> Iterator[pa.Table]:
    """The records, in those of the columns '0', '1' and so on that are `wanted`."""
    positions = [int(name) for name in wanted]
    keys = [header.names[position] for position in positions]

    def cells_of(record: _Record) -> list[str]:
        if isinstance(record, dict):
            return [_as_cell(record.get(key)) for key in keys]
        return [_as_cell(record[position]) for position in positions]

    records = _records(file, lambda document: document.keys() <= set(header.names))
    try:
        for table in cells.in_tables(map(cells_of, records), len(wanted)):
            yield cells.trimmed(table.rename_columns(wanted), wanted)
    except UnicodeEncodeError as error:
        raise InputError(f"{files.redacted(file.uri)} holds {error.object[:80]!r}, which is not text.") from None


def _as_cell(value: Any) -> str:
    """A list of one, as a network's output often is, stands for its item."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], str | None):
        return value[0] or ""
    written = json.dumps(value)
    return written.replace('"', "") if isinstance(value, list) else written


def _records(file: files.File, are_columns: _AreColumns) -> Iterator[_Record]:
    place = files.redacted(file.uri)
    decoder = json.JSONDecoder(
        parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=partial(_as_object, place)
    )
    with opened_text(file) as text:
        if file.uri.lower().endswith(JSON_LINES_ENDINGS):
            for number, line in enumerate(text):
                if line.strip():
                    yield _as_record(_parse(decoder, line.strip("\ufeff\n"), place, lines_before=number))
        else:
            yield from _records_of(_parse(decoder, text.read(), place), are_columns, place)


def _as_object(place: str, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """By itself, `json` keeps only the last value of a key."""
    values = dict(pairs)
    if len(values) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"{place} has the key {key!r} more than once in one object. Keep one.")
    return values


def _parse(decoder: json.JSONDecoder, text: str, place: str, lines_before: int | None = None) -> Any:
    try:
        return decoder.decode(text)
    except json.JSONDecodeError as error:
        remedy = "Mend it, or write the file again."
        if lines_before is None and error.msg == "Extra data":
            remedy = "If it has a record on each line, give it the ending .jsonl."
        line = (lines_before or 0) + error.lineno
        raise InputError(f"{place} is not JSON at line {line}, column {error.colno} ({error.msg}). {remedy}") from None
    except RecursionError:
        raise InputError(f"{place} is nested too deeply to be a table. Save a flat list of records.") from None


def _as_record(value: Any) -> _Record:
    return value if isinstance(value, dict | list) else [value]


def _records_of(document: Any, are_columns: _AreColumns, place: str) -> Iterator[_Record]:
    if isinstance(document, list):
        return map(_as_record, document)
    if isinstance(document, dict) and not document.keys() >= _KEYS_OF_PANDAS_SPLIT:
        kinds = {type(value) for value in document.values()}
        if kinds in ({list}, {dict}) and are_columns(document):
            return _records_of_columns(document, place)
        if kinds == {dict}:
            return (_with_filename(name, record) for name, record in document.items())
        if all(map(_is_flat, document.values())):
            return ((name, *_as_record(value)) for name, value in document.items())
    raise InputError(
        f"{place} does not hold a table. Save a list of records, an object of columns, or an object that gives each "
        "filename its score. With pandas, that is to_json(orient='records')."
    )


def _is_flat(value: Any) -> bool:
    items = value if isinstance(value, list) else [value]
    return not any(isinstance(item, dict | list) for item in items)


def _with_filename(name: str, record: dict[str, Any]) -> dict[str, Any]:
    return record if "filename" in map(column_name, record) else {"filename": name, **record}


def _records_of_columns(columns: dict[str, Any], place: str) -> Iterator[_Record]:
    """Each column is a list, or an object by row as pandas writes it."""
    if isinstance(next(iter(columns.values())), dict):
        for key in dict.fromkeys(key for column in columns.values() for key in column):
            yield {"index": key} | {name: column.get(key) for name, column in columns.items()}
        return
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{name!r} has {len(column):,}" for name, column in islice(columns.items(), 10))
        raise InputError(f"The columns of {place} differ in length: {lengths}. Give each a value for every image.")
    for row in zip(*columns.values(), strict=True):
        yield dict(zip(columns, row, strict=True))
