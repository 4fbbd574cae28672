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
FORMS = {
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".5", ",5").replace(".25", ",25"),
    "tabs": lambda text: text.replace(",", "\t"),
    "BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "title and blank rows": lambda text: "Scores, final\n\n" + text.replace("\nb/3", "\n,,,\n\nb/3") + "\n\n",
    "a pandas index": lambda text: "".join(f"{at or ''},{line}\n" for at, line in enumerate(text.splitlines())),
    "header case and spaces": lambda text: text.replace("filename,label", " FileName , Label"),
    "Windows paths": lambda text: text.replace("/", "\\"),
    "case and spaces in values": lambda text: text.replace("print,CHL,7", " Print ,chl.,7").replace(
        "bona_fide,CHL", "Bona Fide,CHL"
    ),
    "a curly apostrophe": lambda text: text.replace("'Ivoire,3", "\N{RIGHT SINGLE QUOTATION MARK}Ivoire,3"),
}


def result(cli, path, text, *flags):
    path.write_text(text, encoding="utf-8", newline="")
    return rates_of(cli("metrics", path, "--json", "--bootstrap", 0, *flags).result)


@pytest.mark.parametrize("form", FORMS)
def test_forms(cli, tmp_path, form):
    assert FORMS[form](CLEAN) != CLEAN
    assert result(cli, tmp_path / "a.csv", FORMS[form](CLEAN)) == result(cli, tmp_path / "a.csv", CLEAN)


def test_numbered_labels_follow_2024_unless_they_are_mapped(cli, tmp_path):
    expected = result(cli, tmp_path / "a.csv", CLEAN.replace("print", "attack"))
    assert result(cli, tmp_path / "a.csv", CLEAN.replace("bona_fide", "0").replace("print", "1")) == expected
    flags = ("--column", "label=is_live", "--label-map", "1=bona_fide", "--label-map", "0=attack")
    live = CLEAN.replace("bona_fide", "1").replace("print", "0").replace("label", "is_live")
    assert result(cli, tmp_path / "a.csv", live, *flags) == expected


@pytest.mark.parametrize("label", ["<b>bona_fide</b>", "bona fide (scan)", "rael", "Original", "lives"])
def test_what_may_mean_bona_fide_is_never_an_attack(cli, tmp_path, label):
    (tmp_path / "a.csv").write_text(CLEAN.replace("bona_fide", label, 1), encoding="utf-8")
    assert cli("metrics", tmp_path / "a.csv").refused(label, "--label-map")


def test_another_encoding_is_named(cli, tmp_path):
    for encoding in ("cp1252", "utf-16"):
        (tmp_path / "a.csv").write_text(CLEAN, encoding=encoding)
        assert cli("metrics", tmp_path / "a.csv").refused("not UTF-8")


def test_too_many_slices_are_refused(cli, tmp_path):
    (tmp_path / "a.csv").write_text("score,label,id\n" + "".join(f"1,{at % 2},{at}\n" for at in range(5001)))
    assert cli("metrics", tmp_path / "a.csv", "--by", "id").refused("5,001 slices")
