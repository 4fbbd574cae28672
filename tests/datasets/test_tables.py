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
