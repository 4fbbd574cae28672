"""A table as people save it gives the clean table's result."""

import pytest

from tests.support.commands import rates_of

CLEAN = """\
filename,label,country,score
a/1.jpg,bona_fide,Côte d'Ivoire,0.25
a/2.jpg,print,Côte d'Ivoire,-1.5
b/3.jpg,bona_fide,CHL,-2.5
b/4.jpg,print,CHL,7.5
b/5.jpg,print,CHL,8.5
b/6.jpg,print,Côte d'Ivoire,3.5
"""


def with_pandas_index(text):
    header, *rows = text.splitlines()
    numbered = [f"{number},{row}" for number, row in enumerate(rows)]
    return "\n".join([f",{header}", *numbered, ""])


def with_untidy_values(text):
    text = text.replace("print,CHL,7", " Print ,chl.,7")
    return text.replace("bona_fide,CHL", "Bona Fide,CHL")


FORMS = {
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".5", ",5").replace(".25", ",25"),
    "tabs": lambda text: text.replace(",", "\t"),
    "BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "title and blank rows": lambda text: "Scores, final\n\n" + text.replace("\nb/3", "\n,,,\n\nb/3") + "\n\n",
    "a pandas index": with_pandas_index,
    "header case and spaces": lambda text: text.replace("filename,label", " FileName , Label"),
    "Windows paths": lambda text: text.replace("/", "\\"),
    "case and spaces in values": with_untidy_values,
    "a curly apostrophe": lambda text: text.replace("'Ivoire,3", "\N{RIGHT SINGLE QUOTATION MARK}Ivoire,3"),
}


def result(cli, path, text, *flags):
    path.write_text(text, encoding="utf-8", newline="")
    return rates_of(cli("metrics", path, "--json", "--bootstrap", 0, *flags).result)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_tables_rates(cli, tmp_path, form):
    assert FORMS[form](CLEAN) != CLEAN
    assert result(cli, tmp_path / "a.csv", FORMS[form](CLEAN)) == result(cli, tmp_path / "a.csv", CLEAN)


def test_numbered_labels_follow_the_2024_competition(cli, tmp_path):
    named = CLEAN.replace("print", "attack")
    numbered = CLEAN.replace("bona_fide", "0").replace("print", "1")
    assert result(cli, tmp_path / "a.csv", numbered) == result(cli, tmp_path / "a.csv", named)


def test_numbered_labels_can_be_mapped_the_other_way(cli, tmp_path):
    named = CLEAN.replace("print", "attack")
    is_live = CLEAN.replace("bona_fide", "1").replace("print", "0").replace("label", "is_live")
    flags = ("--column", "label=is_live", "--label-map", "1=bona_fide", "--label-map", "0=attack")
    assert result(cli, tmp_path / "a.csv", is_live, *flags) == result(cli, tmp_path / "a.csv", named)


@pytest.mark.parametrize("label", ["<b>bona_fide</b>", "bona fide (scan)", "rael", "Original", "lives"])
def test_what_may_mean_bona_fide_is_never_an_attack(cli, tmp_path, label):
    (tmp_path / "a.csv").write_text(CLEAN.replace("bona_fide", label, 1), encoding="utf-8")
    assert cli("metrics", tmp_path / "a.csv").refused(label, "--label-map")


def test_another_encoding_is_named(cli, tmp_path):
    for encoding in ("cp1252", "utf-16"):
        (tmp_path / "a.csv").write_text(CLEAN, encoding=encoding)
        assert cli("metrics", tmp_path / "a.csv").refused("not UTF-8")


def test_too_many_slices_are_refused(cli, tmp_path):
    rows = [f"1,{number % 2},{number}\n" for number in range(5001)]
    (tmp_path / "a.csv").write_text("score,label,id\n" + "".join(rows))
    assert cli("metrics", tmp_path / "a.csv", "--by", "id").refused("5,001 slices")


@pytest.mark.parametrize("ending", ["xls", "json", "jsonl", "npy", "xml"])
def test_text_under_another_formats_ending_is_read(cli, tmp_path, ending):
    assert result(cli, tmp_path / f"a.{ending}", FORMS["tabs"](CLEAN)) == result(cli, tmp_path / "a.csv", CLEAN)


def test_a_note_with_line_breaks_and_commas_is_one_cell(cli, tmp_path):
    note = '"Traceback:\n  File x, line 3, in f\nError"'
    noted = result(cli, tmp_path / "a.csv", f"label,score,note\nreal,1,{note}\nprint,2,\n")
    assert noted == result(cli, tmp_path / "a.csv", "label,score\nreal,1\nprint,2\n")


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_late_row_that_neither_fits_nor_is_utf8_gets_only_a_sentence(cli, tmp_path):
    (tmp_path / "a.csv").write_bytes(b"label,score\n" + b"real,1\n" * 40 + b"print,2,\xe9\n")
    assert cli("metrics", tmp_path / "a.csv").refused("not UTF-8")


@pytest.mark.parametrize(
    ("scores", "words"),
    [(["987", "1,234"], "two ways"), ([2**60, 2**60 + 1], "too large"), (["987", "1,234", "0,5"], None)],
)
def test_numbers_are_judged_beside_those_of_other_files(cli, tmp_path, scores, words):
    for number, score in enumerate(scores):
        (tmp_path / f"{number}.csv").write_text(f"label;score\n{'print' if number else 'real'};{score}\n")
    ran = cli("metrics", tmp_path, "--bootstrap", 0)
    assert ran.refused(words) if words else ran.code == 0


def test_the_header_suggested_for_lists_of_numbered_labels_is_the_right_one(cli, tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN)
    (tmp_path / "l.txt").write_text("a/1.jpg 0\na/2.jpg 1\n")
    assert cli("ingest", tmp_path / "l.txt", "--out", tmp_path / "d").err.endswith(" filename,label\n")
    assert cli("metrics", tmp_path / "a.csv", "--labels", tmp_path / "l.txt").err.endswith(" filename,label\n")


def test_two_columns_mapped_to_one_role_are_named(cli, tmp_path):
    (tmp_path / "a.csv").write_text("label,vit,cnn\nreal,1,2\n")
    ran = cli("metrics", tmp_path / "a.csv", "--column", "score=vit", "--column", "score=cnn")
    assert ran.refused("'vit' and 'cnn'", "MODEL:score=COLUMN")


def test_the_split_form_of_pandas_is_refused_with_the_form_to_save(cli, tmp_path):
    (tmp_path / "a.json").write_text('{"columns": ["label", "score"], "index": [0], "data": [["real", 1]]}')
    assert cli("metrics", tmp_path / "a.json").refused("orient='records'")
