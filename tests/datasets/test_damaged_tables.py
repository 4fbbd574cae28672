"""However a table is saved it gives its rows, and however it is damaged it gives them or is refused."""

import csv
import gzip
import io
import json
import zipfile
from dataclasses import dataclass
from random import Random

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raypad._datasets import tables
from raypad._datasets.tables.columns import encode
from raypad._runtime.options import TableReading
from raypad.errors import InputError

SEEDS = range(20)
READ = ["filename", "label", "score"]
NOTES = ["ok", "", "too dark", "glare, left", 'a 5" screen', "seen; kept", "n°2"]


@dataclass
class Saved:
    ending: str
    data: bytes
    header: tuple[str, ...] = ()


def random_rows(random):
    names = random.sample([*READ, "notes"], 4)
    rows = []
    for number in range(random.randint(3, 45)):
        row = {
            "filename": random.choice(["{}.jpg", "a/{}.png", "my scan {}.jpg", "é{}.jpg", "00{}"]).format(number),
            "label": random.choice(["bona fide", "print", "screen"]),
            "score": round(random.uniform(-3, 3), 4),
            "notes": random.choice(NOTES),
        }
        rows.append({name: row[name] for name in names})
    return rows


def expected(rows):
    return [tuple(row[name] for name in READ) for row in rows]


def read(folder, saved):
    path = folder / f"table{saved.ending}"
    path.write_bytes(saved.data)
    source = tables.open_source(str(path), TableReading(header=saved.header), quiet=True)
    source.require(*READ)
    table = tables.read(source.pieces, READ)
    codes, labels = encode(table["label"], str)
    columns = table["filename"].to_pylist(), [labels[code] for code in codes], table["score"].to_pylist()
    return list(zip(*columns, strict=True))


def read_unless_refused(folder, saved):
    try:
        return read(folder, saved)
    except InputError:
        return None


def line_of(cells, delimiter, random):
    if delimiter == " ":
        quoted = [line_of([cell], ",", random) if '"' in cell else f'"{cell}"' for cell in cells]
        words = [cell if cell.isalnum() else in_quotes for cell, in_quotes in zip(cells, quoted, strict=True)]
        return "".join(" " * random.randint(1, 4) + word for word in words) + " " * random.randint(0, 2)
    line = io.StringIO()
    csv.writer(line, delimiter=delimiter, lineterminator="").writerow(cells)
    return line.getvalue()


def as_text(rows, random):
    delimiter = random.choice(",;\t| ")
    mark = random.choice(".,")
    lines = []
    for row in rows:
        cells = {**row, "score": str(row["score"]).replace(".", mark)}
        lines.append(line_of(list(cells.values()), delimiter, random))
    has_header = random.random() < 0.6
    if has_header:
        header = line_of(list(rows[0]), delimiter, random)
        if random.random() < 0.3:
            lines.insert(random.randint(0, len(lines)), random.choice(["", "\ufeff"]) + header.strip())
        lines[:0] = [*random.choice([[], ["Results of May"]]), header]
    for _ in range(random.randint(0, 3)):
        lines.insert(random.randint(0, len(lines)), random.choice(["", "  ", delimiter * 3]))
    line_end = random.choice(["\n", "\r\n", "\r"])
    text = random.choice(["", "\ufeff"]) + line_end.join(lines) + random.choice(["", line_end])
    return Saved(random.choice([".csv", ".txt", ".lst"]), text.encode(), () if has_header else tuple(rows[0]))


def as_gzip(rows, random):
    text = as_text(rows, random)
    return Saved(f"{text.ending}.gz", gzip.compress(text.data, mtime=0), text.header)


def as_excel(rows, random):
    book = openpyxl.Workbook()
    has_header = random.random() < 0.6
    if has_header:
        book.active.append(list(rows[0]))
    for row in rows:
        if random.random() < 0.1:
            book.active.append([])
        book.active.append(list(row.values()))
    stored = io.BytesIO()
    book.save(stored)
    return Saved(".xlsx", stored.getvalue(), () if has_header else tuple(rows[0]))


def as_json(rows, random):
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    shapes = [
        (rows, ()),
        (columns, ()),
        ({name: dict(enumerate(column)) for name, column in columns.items()}, ()),
        ({row["filename"]: {"label": row["label"], "score": row["score"]} for row in rows}, ()),
        ([list(row.values()) for row in rows], tuple(rows[0])),
    ]
    document, header = random.choice(shapes)
    text = json.dumps(document, indent=random.choice([None, 1]), ensure_ascii=random.random() < 0.5)
    return Saved(".json", text.encode(random.choice(["utf-8", "utf-8-sig"])), header)


def as_json_lines(rows, random):
    line_end = random.choice(["\n", "\r\n", "\n\n"])
    return Saved(".jsonl", "".join(json.dumps(row) + line_end for row in rows).encode())


def as_npy(rows, random):
    order = random.choice("<>")
    types = [(name, f"{order}f8" if name == "score" else f"{order}U20") for name in rows[0]]
    records = np.array([tuple(row.values()) for row in rows], types)
    matrix = np.array([list(row.values()) for row in rows], str, order=random.choice("CF"))
    array, header = random.choice([(records, ()), (matrix, tuple(rows[0]))])
    stored = io.BytesIO()
    np.save(stored, array)
    return Saved(".npy", stored.getvalue(), header)


def as_parquet(rows, random):
    stored = io.BytesIO()
    compression = random.choice(["none", "snappy", "zstd"])
    pq.write_table(pa.Table.from_pylist(rows), stored, row_group_size=random.randint(2, 50), compression=compression)
    return Saved(".parquet", stored.getvalue())


def as_arrow(rows, random):
    table = pa.Table.from_pylist(rows)
    stored = io.BytesIO()
    with pa.ipc.new_file(stored, table.schema) as writer:
        writer.write_table(table, max_chunksize=random.randint(2, 50))
    return Saved(".arrow", stored.getvalue())


FORMATS = [as_text, as_gzip, as_excel, as_json, as_json_lines, as_npy, as_parquet, as_arrow]


@pytest.mark.parametrize("save", FORMATS)
def test_a_table_gives_its_rows_however_it_is_saved(tmp_path, save):
    for seed in SEEDS:
        random = Random(seed)
        rows = random_rows(random)
        assert read(tmp_path, save(rows, random)) == expected(rows), seed


@pytest.mark.parametrize("save", FORMATS)
def test_a_file_that_is_cut_short_is_refused_unless_it_is_plain_lines(tmp_path, save):
    for seed in SEEDS:
        random = Random(seed)
        rows = random_rows(random)
        saved = save(rows, random)
        saved.data = saved.data[: random.randrange(len(saved.data))]
        found = read_unless_refused(tmp_path, saved)
        if found is not None:
            # Lines have no mark at their end, so nothing shows that the last one is cut, or that more followed.
            assert save in (as_text, as_json_lines), seed
            assert found[:-1] == expected(rows)[: max(len(found) - 1, 0)], seed


@pytest.mark.parametrize("save", FORMATS)
def test_a_changed_byte_changes_nothing_that_a_checksum_guards(tmp_path, save):
    for seed in SEEDS:
        random = Random(seed)
        rows = random_rows(random)
        saved = save(rows, random)
        data = bytearray(saved.data)
        data[random.randrange(len(data))] ^= 1 << random.randrange(8)
        saved.data = bytes(data)
        found = read_unless_refused(tmp_path, saved)
        if found is not None and save in (as_gzip, as_excel):
            assert found == expected(rows), seed
        elif found is not None:
            assert len(found) >= len(rows), seed


def test_stray_quotes_take_no_rows_away(tmp_path):
    for seed in range(10 * len(SEEDS)):
        random = Random(seed)
        rows = random_rows(random)
        cells = [[str(cell).replace(" ", "_") for cell in (row | {"notes": "ok"}).values()] for row in rows]
        position = random.randrange(4)
        for _ in range(random.randint(1, 3)):
            row = random.choice(cells)
            position = random.choice([position, position, random.randrange(4)])
            row[position] = random.choice(['"{}', '"{}', '{}"']).format(row[position])
        delimiter = random.choice(",;\t ")
        text = "\n".join(delimiter.join(row) for row in [list(rows[0]), *cells]) + random.choice(["", "\n"])
        found = read_unless_refused(tmp_path, Saved(".csv", text.encode()))
        if found is not None:
            assert [score for _, _, score in found] == [row["score"] for row in rows], seed


def test_a_workbook_whose_xml_is_cut_short_is_refused(tmp_path):
    for seed in SEEDS:
        random = Random(seed)
        rows = random_rows(random)
        saved = as_excel(rows, random)
        stored = io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(saved.data)) as whole, zipfile.ZipFile(stored, "w") as damaged:
            cut_name = random.choice(["xl/worksheets/sheet1.xml", "xl/workbook.xml", "xl/styles.xml"])
            for name in whole.namelist():
                part = whole.read(name)
                damaged.writestr(name, part[: random.randrange(len(part))] if name == cut_name else part)
        saved.data = stored.getvalue()
        with pytest.raises(InputError, match="damaged"):
            read(tmp_path, saved)
