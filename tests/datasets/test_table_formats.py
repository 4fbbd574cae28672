"""The kinds of file that people bring, and the options that say how to read them."""

import gzip
import json
import zipfile
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raypad._datasets import tables
from raypad._datasets.tables.columns import as_column
from raypad._runtime.options import TableOptions, TableReading
from raypad.errors import InputError

NAMES = ["a.jpg", "b.jpg", "c.jpg", "d.jpg", "e.jpg", "f.jpg"]
LABELS = ["live", "live", "live", "live", "print", "print"]
SCORES = [0.5, 1.5, 2.5, 4.5, 3.5, 5.5]
ROWS = list(zip(NAMES, LABELS, SCORES, strict=True))
HEADER = ("filename", "label", "score")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, text):
    with open(name, "w", encoding="utf-8", newline="") as file:
        file.write(text)
    return name


def lines(rows, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


def column(location, name="score", **reading):
    source = tables.open_source(location, TableReading(**reading))
    source.require(name)
    return tables.read(source.pieces, [name])[name].to_pylist()


def assert_right_rates(cli, *arguments):
    overall = cli("metrics", *arguments, "--json", "--bootstrap", 0).result["overall"]
    assert (overall["bona_fide"], overall["attacks"], overall["pooled"]["eer"]) == (4, 2, 0.25)


def test_the_refusal_of_a_file_with_no_header_gives_a_flag_that_works(cli):
    write("s.txt", lines(zip(NAMES, SCORES, strict=True), "  "))
    write("l.lst", lines((label, "-", name) for name, label, _ in ROWS))
    for_scores = ["--header", "filename,score"]
    for_labels = ["--labels-header", "label,_,filename"]
    command = ["s.txt", "--labels", "l.lst"]
    assert cli("metrics", *command, *for_labels).refused("s.txt has no header", " ".join(for_scores))
    assert cli("metrics", *command, *for_scores).refused("l.lst has no header", " ".join(for_labels))
    assert_right_rates(cli, *command, *for_scores, *for_labels)


def test_bobs_four_columns_are_read_with_the_header_that_is_suggested(cli):
    write("s", "ann ann ann/1 7\nann bo bo/1 2\nbo bo bo/1 8\nbo ann ann/1 3\n")
    header = "reference_subject,probe_subject,probe,score"
    assert cli("matching", "s").refused(f"--header {header}")
    assert cli("matching", "s", "--header", header, "--bootstrap", 0).code == 0


@pytest.mark.parametrize("header", ["filename,score,label", "img,truth,p", "x,y,z"])
def test_a_header_never_becomes_data(header):
    write("s.csv", f"{header}\n{lines(ROWS)}")
    with pytest.raises(InputError, match="has a header already"):
        column("s.csv", header=HEADER)


def test_a_header_that_is_the_given_one_is_passed_over():
    assert column(write("s.csv", lines([HEADER, *ROWS])), header=("filename", "", "score")) == SCORES


def test_the_numbers_that_pandas_gives_nameless_columns_are_pointed_out(capsys):
    column(write("s.csv", "0,1\n1,0.5\n"), header=("label", "score"))
    assert "is read as data" in capsys.readouterr().err


def test_a_given_header_must_fit(cli):
    write("s.csv", lines(ROWS))
    assert cli("metrics", "s.csv", "--header", "label,score").refused("--header names 2 columns", "has 3")
    assert cli("metrics", "s.csv", "--header", "score,label,score").refused("a name of its own")


@pytest.mark.parametrize(
    "text",
    [
        "the label and score of each filename\nfilename,score\nmy a.jpg,0.5\n",
        'filename   score  \n  "my a.jpg"\t 0,5\n',
        '# filename score\n"my a.jpg" 0.5\n',
    ],
)
def test_spaces_part_cells_only_where_nothing_else_does(text):
    assert column(write("s.txt", text), "filename") == ["my a.jpg"]
    assert column("s.txt") == [0.5]


def test_a_column_called_label_may_hold_the_scores(cli):
    write("s.csv", lines([("filename", "label"), *zip(NAMES, SCORES, strict=True)]))
    write("l.csv", lines([("filename", "label"), *zip(NAMES, LABELS, strict=True)]))
    assert_right_rates(cli, "s.csv", "--labels", "l.csv", "--column", "score=label")


def test_the_labels_may_have_a_mapping_of_their_own(cli):
    write("s.csv", lines([("id", "score"), *zip(NAMES, SCORES, strict=True)]))
    write("l.csv", lines([("path", "label", "id"), *ROWS]))
    assert_right_rates(cli, "s.csv", "--labels", "l.csv", "--column", "filename=id", "--labels-column", "filename=path")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"column": ["score=Logit", "m:label=truth"]}, ""),
        ({"column": "label=truht"}, "no table has a column 'truht'"),
        ({"column": "lable=truth"}, "nothing reads 'lable'"),
        ({"column": ["label=truth", "score=truth"]}, "a column has one role"),
        ({"labels_column": "label=truth"}, "--labels-column label=truth has no effect"),
        ({"labels_sheet": 2024}, "--labels-sheet has no effect"),
    ],
)
def test_an_option_without_effect_is_named(capsys, options, words):
    config = TableOptions(**options)
    source = tables.open_source(write("s.csv", "truth,logit\nlive,1\n"), config._reading())
    tables.name_unused_options(config, [source, None], roles=HEADER)
    said = capsys.readouterr().err
    assert words in said
    assert bool(said) == bool(words)


def test_json_may_map_filenames_to_scores_or_labels(cli):
    write("s.json", json.dumps({name: [score] for name, _, score in ROWS}))
    write("l.json", json.dumps({name: label for name, label, _ in ROWS}))
    assert_right_rates(cli, "s.json", "--labels", "l.json")


def test_a_late_key_of_json_lines_is_a_column():
    write("s.jsonl", '{"score": NaN}\n' * 50 + '{"score": null, "subject": 1.10}\n')
    assert column("s.jsonl", "subject") == [None] * 50 + ["1.10"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"a.jpg": 1, "a.jpg": 2}', "'a.jpg' more than once"),
        ('{"score": [1, 2], "label": [0]}', "differ in length"),
        ('{"score": 1}\n{"score": 2}\n', "ending .jsonl"),
        ('{"results": [{"score": 1}], "model": "m"}', "does not hold a table"),
        ('[{"score": 1}, 2]', "different shapes"),
        ("[[0, 0.5], [1, 0.7], [1, 0.8]]", "--header label,score"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_json_that_is_no_table_is_refused(text, words):
    with pytest.raises(InputError, match=words):
        column(write("s.json", text))


def test_arrays_of_scores_and_matrices_are_read(cli):
    for shape in ((6,), (6, 1)):
        np.save("s.npy", np.array(SCORES, np.float16).reshape(shape))
        assert column("s.npy") == SCORES
    np.save("s.npy", np.column_stack([[0, 0, 0, 0, 1, 1], SCORES]))
    assert cli("metrics", "s.npy").refused("no header", "--header label,score")
    assert_right_rates(cli, "s.npy", "--header", "label,score")


def test_an_array_is_never_unpickled_nor_read_in_part():
    np.save("s.npy", np.array([{"score": 1}]))
    with pytest.raises(InputError, match="pickled"):
        column("s.npy")
    with open("s.npy", "wb") as file:
        np.save(file, SCORES)
        np.save(file, SCORES)
    with pytest.raises(InputError, match="more after its first array"):
        column("s.npy")


def test_a_column_vector_in_memory_is_a_column():
    assert pa.array(as_column(np.array(SCORES)[:, np.newaxis])).to_pylist() == SCORES


@pytest.mark.parametrize(("name", "words"), [("s.MAT", "MATLAB"), ("s.pkl.gz", "pickle"), ("s.txt.bz2", "Unpack")])
def test_other_formats_are_refused_by_name(cli, name, words):
    assert cli("metrics", write(name, "x")).refused(name, words)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def test_sheets_are_chosen_by_name(cli):
    scores = [("filename", "score"), *zip(NAMES, SCORES, strict=True)]
    workbook(Cover=[["May"]], Test=scores, Truth=[HEADER, *ROWS]).save("s.xlsx")
    assert cli("metrics", "s.xlsx").refused("first sheet, 'Cover'", "--sheet", "'Test', 'Truth'")
    assert cli("metrics", "s.xlsx", "--sheet", "Dev").refused("no sheet 'Dev'", "'Test'")
    assert_right_rates(cli, "s.xlsx", "--sheet", "test", "--labels", "s.xlsx", "--labels-sheet", "Truth")


def test_the_size_that_a_sheet_states_does_not_count():
    book = workbook(Test=[HEADER, *ROWS])
    book["Test"]["XFD1"].number_format = "0.0"
    book.save("wide.xlsx")
    assert tables.open_source("wide.xlsx", TableReading()).pieces[0].written == HEADER
    with zipfile.ZipFile("wide.xlsx") as wide, zipfile.ZipFile("stale.xlsx", "w") as stale:
        assert b"A1:XFD7" in wide.read("xl/worksheets/sheet1.xml")
        for name in wide.namelist():
            stale.writestr(name, wide.read(name).replace(b"A1:XFD7", b"A1:B3"))
    assert column("stale.xlsx") == SCORES


def test_a_folder_names_the_files_that_it_passes_over(tmp_path, capsys):
    write("1.txt", lines([HEADER, *ROWS[:2]], " "))
    write("2.lst", lines([HEADER, *ROWS[2:]], " "))
    write("_SUCCESS", "")
    assert column(str(tmp_path)) == SCORES
    assert not capsys.readouterr().err
    write("3.csv", lines([HEADER, ROWS[0]]))
    assert column(str(tmp_path)) == SCORES[:1]
    assert "passing over '1.txt', '2.lst'" in capsys.readouterr().err


@pytest.mark.parametrize("notes", [['"dark', "", "", ""], ['"dark', 'ok"', "", ""], ['"dark', "", 'ok"', ""]])
def test_a_stray_quote_is_refused_with_its_line(notes):
    rows = [(*row, note) for row, note in zip(ROWS, ["", "", *notes], strict=True)]
    with pytest.raises(InputError, match=r"Line 4 .* quote"):
        column(write("s.csv", lines([(*HEADER, "notes"), *rows])))


def test_a_note_may_have_several_lines():
    rows = [(*row, '"dark, and\nblurred, too"') for row in ROWS]
    assert column(write("s.csv", lines([(*HEADER, "notes"), *rows]))) == SCORES


def test_lines_above_the_header_are_counted_and_rows_there_are_refused(capsys):
    assert column(write("s.csv", "epoch,3\nlabel,score\nlive,1\n")) == [1]
    assert "1 line above the header" in capsys.readouterr().err
    with pytest.raises(InputError, match="header on line 3, below rows of data"):
        column(write("s.csv", lines([*ROWS[:2], HEADER, *ROWS[2:]])))


def test_joined_files_must_have_their_columns_in_one_order():
    with pytest.raises(InputError, match="another order"):
        column(write("s.csv", "filename,label\na,live\nlabel,filename\nprint,b\n"), "label")


def test_the_rows_of_a_gzipped_file_are_estimated_from_its_text(tmp_path):
    (tmp_path / "s.csv.gz").write_bytes(gzip.compress(b"label,score\n" + b"live,0.5\n" * 100_000))
    assert tables.open_source("s.csv.gz", TableReading()).rows == pytest.approx(100_000, rel=0.01)


def test_a_comma_that_may_separate_thousands_is_refused():
    with pytest.raises(InputError, match="'2,500' beside '640'"):
        column(write("s.csv", "label;score\na;640\nb;2,500\n"))
    assert column(write("s.csv", "label;score\na;640\nb;2,500\nc;0,125\n")) == [640, 2.5, 0.125]


def test_integers_that_would_become_one_float_are_refused():
    pq.write_table(pa.table({"score": [2**60, 2**60 + 1]}), "s.parquet")
    for name in ("s.parquet", write("s.csv", f"score\n{2**60}\n{2**60 + 1}\n")):
        with pytest.raises(InputError, match="too large to tell apart"):
            column(name)
    assert column(write("s.csv", f"score\n{2**60}\n{2**61}\n")) == [2**60, 2**61]


ODD_COLUMNS = [
    ("score", pa.array([Decimal(str(score)) for score in SCORES])),
    ("score", pa.array(np.array(SCORES, np.float16))),
    ("score", pa.array([[score] for score in SCORES])),
    ("score", pa.array([str(score).encode() for score in SCORES]).dictionary_encode()),
    ("label", pa.array([label.encode() for label in LABELS])),
    ("label", pa.array([[label] for label in LABELS])),
    ("label", pa.array(np.array([0, 0, 0, 0, 1, 1], np.float16))),
    ("filename", pa.array([name.encode() for name in NAMES], pa.binary(5))),
    ("country", pa.array([datetime(2024, 5, 1 + row % 2, tzinfo=UTC) for row in range(6)])),
]
UNUSABLE_COLUMNS = [
    ("score", pa.array([[score, 1] for score in SCORES])),
    ("score", pa.array([datetime(2024, 5, 1, tzinfo=UTC)] * 6)),
    ("label", pa.array([{"name": label} for label in LABELS])),
    ("filename", pa.array([b"\xff"] * 6)),
    ("country", pa.array([["CHL", "PAN"]] * 6)),
]


def write_parquet(name, values):
    pq.write_table(pa.table({"filename": NAMES, "label": LABELS, "score": SCORES, name: values}), "s.parquet")


@pytest.mark.parametrize(("name", "values"), ODD_COLUMNS)
def test_an_odd_type_of_column_gives_the_same_rates(cli, name, values):
    write_parquet(name, values)
    assert_right_rates(cli, "s.parquet")


@pytest.mark.parametrize(("name", "values"), UNUSABLE_COLUMNS)
def test_a_type_that_cannot_be_used_is_named(cli, name, values):
    write_parquet(name, values)
    assert cli("metrics", "s.parquet").refused(f"'{name}' in", "s.parquet holds")


@pytest.mark.parametrize("rate", ["1/0%", "1e999%", "%", "nan%"])
def test_a_percentage_that_is_no_number_is_refused(cli, rate):
    assert cli("metrics", "s.csv", "--bpcer", rate).refused("--bpcer", "such as 0.01 or 1%")


def test_only_raypads_own_export_loses_the_apostrophe_that_guards_a_spreadsheet():
    rows = "'-a.jpg,1,0\n'tis.jpg,1,0\n''=b.jpg,1,0\n"
    assert column(write("s.csv", f"filename,score,class\n{rows}"), "filename") == ["-a.jpg", "'tis.jpg", "'=b.jpg"]
    assert column(write("s.csv", f"filename,score,label\n{rows}"), "filename") == ["'-a.jpg", "'tis.jpg", "''=b.jpg"]
