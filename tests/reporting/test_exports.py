"""The tables for papers. The LaTeX is compiled, in the narrowest common layout of two columns."""

import re
import subprocess

import pytest

from raypad._reporting import latex as typesetting
from raypad._reporting.report_table import Field, ReportTable
from raypad._store.runs import load_run
from tests.reporting.reports import read_csv, stored_run, write_report
from tests.support.data import random_scores

LONG_NAME = "mobilevitv2_100.cvnets_in1k-WWWMMM-epoch=29"
# As the first release wrote them.
RATE_COLUMNS = [
    f"{rate}{end}" for rate in ("eer", "bpcer10", "bpcer20", "bpcer100", "av_rank") for end in ("", "_low", "_high")
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    countries = ["Côte d'Ivoire", "中国 & 100%"]
    models = {LONG_NAME: random_scores(80, 0, countries=countries), "a_b$": random_scores(80, 1, countries=countries)}
    models["flat"] = [row | {"score": 1} for row in models["a_b$"]]
    return stored_run(tmp_path_factory.mktemp("run"), models, bootstrap=20, threshold=1, name="test")


@pytest.fixture(scope="module")
def tables(run):
    return write_report(run.parent / "report", run) / "tables"


def compiled(folder, body):
    """The text of the PDF. Nothing may stick out of its column or its page."""
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs}"
    (folder / "paper.tex").write_text(rf"{preamble}\begin{{document}}Text.{body}\end{{document}}")
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], cwd=folder, capture_output=True)
    log = (folder / "paper.log").read_text(errors="replace")
    assert done.returncode == 0, re.findall(r"^!.*", log, re.M)
    assert re.findall(r"Overfull.*alignment.*|Overfull \\vbox.*|Float too large.*|Missing character.*", log) == []
    return subprocess.run(["pdftotext", "-layout", "paper.pdf", "-"], cwd=folder, capture_output=True, text=True).stdout


def test_the_ranking_has_auc_hter_and_acer_and_no_empty_column(run, tables):
    best = load_run(str(run)).run.results[0].overall
    text = (tables / "leaderboard.md").read_text()
    headers, _, first, *_ = (line.strip("| ").split(" | ") for line in text.splitlines() if line.startswith("|"))
    cells = dict(zip(headers, first, strict=True))
    expected = {"AUC": best.pooled.auc, "HTER": best.at["given"].hter, "ACER": best.at["given"].acer}
    for header, rate in expected.items():
        assert cells[header] == f"{100 * rate:.2f}"
    assert "-" not in cells.values()
    assert "HTER and ACER are at a threshold that was set beforehand." in text
    assert "ACER takes the worst species" in text


def test_csv_files_have_them_after_the_columns_that_programs_read(run, tables):
    best = load_run(str(run)).run.results[0].overall
    earlier_columns = {
        "leaderboard.csv": ["by", "slice", "rank", "model", *RATE_COLUMNS, "lead_is_real", "worst_species_av_rank"],
        "rates.csv": ["model", "by", "slice", "view", "species", "bona_fide", "attacks", *RATE_COLUMNS],
    }
    for name, columns in earlier_columns.items():
        row = read_csv(tables / name)[0]
        assert list(row)[: len(columns)] == columns
        assert (row["threshold"], float(row["auc"])) == ("given", best.pooled.auc)
        assert (float(row["hter"]), float(row["acer"])) == (best.at["given"].hter, best.at["given"].acer)


def test_the_latex_compiles_within_one_column_with_a_label_for_each_table(run, tables, latex):
    inputs = "".join(rf"\input{{{name}}}" for name in ("leaderboard", "intervals", "composition"))
    text = compiled(tables, inputs)
    pooled = load_run(str(run)).run.results[0].overall.pooled
    low, high = pooled.intervals["eer"]
    for expected in ("HTER", f"{100 * pooled.auc:.2f}", f"{100 * low:.2f}\N{EN DASH}{100 * high:.2f}", "& 100%"):
        assert expected in text

    labels = re.findall(r"\\newlabel\{(.*?)\}", (tables / "paper.aux").read_text())
    assert "tab:test:leaderboard" in labels
    assert len(set(labels)) == len(labels) == len(re.findall(r"Table \d+:", text))


def test_very_long_and_wide_tables_lose_no_number(tmp_path, latex):
    numbers = [[f"{row}.{column:02}" for column in range(14)] for row in range(60)]
    rows = [
        [Field(f"Model {row}"), *(Field(text, "1.00 to 100.00") for text in texts)] for row, texts in enumerate(numbers)
    ]
    table = ReportTable("Large", ["Model", *(f"a_species_with_a_long_name_{column}" for column in range(14))], rows)
    floats = [source for copy in "abc" for source in typesetting.floats_of(table, "", copy)]
    assert len(floats) > 60
    found = re.findall(r"\d+\.\d\d", compiled(tmp_path, typesetting.document(floats)))
    assert {text for texts in numbers for text in texts} <= set(found)


def test_any_character_compiles(tmp_path, latex):
    characters = "".join(map(chr, [*range(0x250), *range(0x2010, 0x2030), 0x416, 0x4E2D, 0x1F600]))
    rows = [[Field(characters[start : start + 16]), Field("1.00")] for start in range(0, len(characters), 16)]
    floats = typesetting.floats_of(ReportTable("Ж & Ç", ["Name", "EER"], rows), "", "names")
    assert "(U+0416) &" in compiled(tmp_path, typesetting.document(list(floats)))
