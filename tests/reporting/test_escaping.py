"""Names that mean something in HTML, CSV, Markdown, LaTeX, matplotlib or a terminal stay text everywhere."""

import re

import pytest

from tests.reporting.reports import ranking_on, read_csv, stored_run, write_report
from tests.support.data import random_scores

AWKWARD_NAMES = ["=1+1", "<b>", "a_b$", "[red]", "_x$\\y$|*"]
TITLE = "<script>x</script>"

# Its report has twelve figures to draw.
pytestmark = pytest.mark.slow


def awkward_rows(seed):
    rows = random_scores(80, seed, countries=AWKWARD_NAMES)
    for row in rows:
        row["filename"] = f"<i>{row['filename']}"
        row["label"] = row["label"].replace("screen", "<u>$")
    return rows


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("awkward")


@pytest.fixture(scope="module")
def report(folder):
    models = {name: awkward_rows(seed) for seed, name in enumerate(AWKWARD_NAMES)}
    run = stored_run(folder, models, bootstrap=20, report={"title": TITLE})
    return write_report(folder / "out", run, figures=["svg"])


def test_on_the_page(report, open_report):
    page = open_report(report)
    assert {cells[1] for cells in ranking_on(page)} == set(AWKWARD_NAMES)
    assert page.locator("script:not([type]), i, u").count() == 0
    assert page.title().startswith(TITLE)


def test_in_csv(report):
    models = {row["model"] for row in read_csv(report / "tables" / "leaderboard.csv")}
    assert models == {"'=1+1", *AWKWARD_NAMES[1:]}


def test_in_markdown(report):
    markdown = (report / "tables" / "leaderboard.md").read_text()
    for escaped in (r"\<b\>", r"a_b\$", r"\[red\]", r"\|\*"):
        assert escaped in markdown


def test_in_latex(report):
    latex = (report / "tables" / "leaderboard.tex").read_text()
    for escaped in (r"\textless{}b\textgreater{}", r"a\_b\$", "{[}red]", r"\textbackslash{}y"):
        assert escaped in latex


def test_in_figures(report):
    svg = (report / "figures" / "det.svg").read_text()
    for name in AWKWARD_NAMES[2:]:
        assert f"<!-- {name} -->" in svg


def test_in_the_names_of_files(report):
    for path in report.rglob("*"):
        assert re.fullmatch(r"[\w./-]+", str(path.relative_to(report)))
    assert len(list((report / "scores").glob("*.csv"))) == len(AWKWARD_NAMES)


def test_on_the_terminal(cli, folder, report):
    printed = cli("metrics", *(folder / name for name in AWKWARD_NAMES), "--bootstrap", 0).out
    for name in AWKWARD_NAMES:
        assert name in printed
