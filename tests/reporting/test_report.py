import csv
import json
import re

import numpy as np
import pyarrow.parquet as pq
import pytest

from raypad.metrics import MetricsConfig, metrics
from raypad.report import ReportConfig, report
from tests.support.data import grey_rows, python_model, random_scores, write_csv, write_dataset

AWKWARD = ["=1+1", "<b>", "a_b$", "[red]", "_x$\\y$|*"]


def run_on(folder, models, **options):
    folder.mkdir(exist_ok=True)
    files = [write_csv(folder / f"{at}.csv", rows) for at, rows in enumerate(models.values())]
    for name, file in zip(models, files, strict=True):
        (folder / name).mkdir()
        file.rename(folder / name / "scores.csv")
    scores = [folder / name for name in models]
    run = metrics(MetricsConfig(scores=scores, out=folder / "store", tracking=False, **{"bootstrap": 100} | options))
    return folder / "store" / "runs" / run.run


def written(folder, *runs, **options):
    report(ReportConfig(runs=runs, out=folder, **{"figures": []} | options))
    return folder


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def show(browser):
    """Opens a report with everything unfolded. It must fetch nothing, log nothing and fit the window."""
    pages = []

    def opened(folder, width=1280):
        page, events = browser.new_page(viewport={"width": width, "height": 800}), []
        pages.append(page)
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.goto(uri := (folder / "report.html").as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert [event for event in events if not event.startswith("data:")] == [uri]
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")
        return page

    yield opened
    for page in pages:
        page.close()


def leaderboard(page):
    rows = page.locator("table.ranking").first.locator("tbody tr").all()
    return [[text.split("\n")[0] for text in row.locator("td").all_inner_texts()] for row in rows]


def through(row):
    """5,000 bona fide and 16,000 attacks whose curve passes through the row's three operating points."""
    if row["eer"] == "N/A":
        genuine, attacks = np.zeros(5000), np.zeros(16_000)
    else:
        accepted = [round(50 * (100 - float(row[f"bpcer{ap}"]))) for ap in (100, 20, 10)]
        genuine = np.repeat([0, 1, 2, 3], np.diff([0, *accepted, 5000]))
        attacks = np.repeat([0, 1, 2, 3], np.diff([0, 160, 800, 1600, 16_000]))
    labels = ["bona_fide"] * 5000 + ["composite"] * 5000 + ["print"] * 6000 + ["screen"] * 5000
    return [{"label": label, "score": score} for label, score in zip(labels, [*genuine, *attacks], strict=True)]


def test_the_2024_table_comes_out_with_its_ranks(shared, show, tmp_path):
    printed = [row for row in rows_of(shared / "data" / "pad-idcard-2024-results.csv") if row["subset"] == "all"]
    baselines = [row["model"] for row in printed if not row["rank"]]
    run = run_on(tmp_path, {row["model"]: through(row) for row in printed}, baseline=baselines, bootstrap=0)
    shown = {cells[1]: cells for cells in leaderboard(show(run))}
    for row in printed:
        rates = (
            ["N/A: All finite scores are equal."]
            if row["eer"] == "N/A"
            else [row[f"bpcer{ap}"] for ap in (10, 20, 100)]
        )
        cells = shown[row["model"]]
        assert [cells[0], *(cells[4:7] or cells[2:])] == [row["rank"] or "base", *rates]
    assert list(shown)[-2:] == ["Asmodeus_V1", "Asmodeus_V2"]


@pytest.mark.parametrize("width", [1280, 380])
def test_fantasyid_with_its_attack_only_designs(cli, shared, show, tmp_path, width):
    data = shared / "data" / "fantasyid"
    scores = [f"{name}={data}/{name}-test.csv" for name in ("trufor", "fatformer")]
    options = ("--higher", "bona_fide", "--bootstrap", 100, "--no-tracking", "--group", "seen=singapore")
    assert cli("metrics", *scores, "--labels", data / "labels-test.csv", "--out", tmp_path, *options).code == 0
    page = show(next((tmp_path / "runs").iterdir()), width)
    assert leaderboard(page)[0][:7] == ["1", "trufor", "68.77", "11.98", "29.00", "61.00", "89.33"]
    text = page.inner_text("body")
    assert "The hardest species is facedancer (EER 47.33%)" in text
    assert "Leaderboard: country_group" not in text
    assert "Leaderboard: seen" in text
    heat = page.get_by_label("Errors at the EER threshold").first
    assert heat.locator("tr", has_text="indian").inner_text().split()[:6] == ["indian", "-", "11.59", "8", "of", "69"]
    assert page.locator("dt:text('Crew size') + dd").inner_text() == "Not stated"
    assert page.locator("img").count() == 0


def test_twelve_models_and_thirty_countries(show, tmp_path):
    countries = [f"Country {at}" for at in range(30)]
    models = {f"team{at}": random_scores(1200, seed=at, shift=at / 4 + 0.5, countries=countries) for at in range(12)}
    run = run_on(tmp_path, models, bootstrap=20)
    page = show(run, 380)
    assert len(leaderboard(page)) == 12
    assert page.locator("table.ranking").count() == 31
    assert page.locator("figure").count() == 31 + 12 * 32
    assert (run / "report.html").stat().st_size < 4e6


def test_users_text_stays_text_everywhere(cli, show, tmp_path):
    def rows(seed):
        made = random_scores(80, seed, countries=AWKWARD)
        return [
            row | {"filename": f"<i>{row['filename']}", "label": row["label"].replace("screen", "<u>$")} for row in made
        ]

    run = run_on(tmp_path, {name: rows(at) for at, name in enumerate(AWKWARD)}, report={"title": "<script>x</script>"})
    out = written(tmp_path / "out", run, figures=["svg"])
    page = show(out)
    assert {cells[1] for cells in leaderboard(page)} == set(AWKWARD)
    assert (page.locator("script, i, u").count(), page.title()) == (0, "<script>x</script>")
    assert {row["model"] for row in rows_of(out / "tables" / "leaderboard.csv")} == {"'=1+1", *AWKWARD[1:]}
    assert all(
        text in (out / "tables" / "leaderboard.md").read_text() for text in (r"\<b\>", r"a_b\$", r"\[red\]", r"\|\*")
    )
    latex = (out / "tables" / "leaderboard.tex").read_text()
    assert all(text in latex for text in (r"\textless{}b\textgreater{}", r"a\_b\$", "{[}red]", r"\textbackslash{}y"))
    assert all(f"<!-- {name} -->" in (out / "figures" / "det.svg").read_text() for name in AWKWARD[2:])
    assert all(re.fullmatch(r"[\w./-]+", str(path.relative_to(out))) for path in out.rglob("*"))
    assert len(list((out / "scores").glob("*.csv"))) == len(AWKWARD)
    terminal = cli("metrics", *(tmp_path / name for name in AWKWARD), "--bootstrap", 0).out
    assert all(name in terminal for name in AWKWARD)


def test_a_public_report_has_no_filename_subject_or_location(tmp_path):
    rows = [
        row | {"filename": f"SECRET{row['filename']}", "subject": f"SECRET{row['subject']}"}
        for row in random_scores(80)
    ]
    rows[0] |= {"score": "nan", "failure": "cannot open SECRET0.jpg"}
    development = write_csv(tmp_path / "SECRET.csv", rows)
    chosen = {"subject": [f"SECRETs{at}" for at in range(15)]}
    run = run_on(
        tmp_path / "SECRET", {"a": rows}, by=["country", "subject"], dev=development, where=chosen, max_failures=0
    )

    def everything(folder):
        return b"".join(path.read_bytes() + bytes(path) for path in folder.rglob("*") if path.is_file()).decode(
            "latin-1"
        )

    assert "SECRET1.jpg" in everything(written(tmp_path / "out", run, figures=["svg"]))
    public = everything(written(tmp_path / "out", run, public=True, figures=["svg"]))
    assert "MEX" in public
    assert "secret" not in public.lower()


def test_runs_combine_as_if_they_were_one_unless_the_images_differ(tmp_path):
    a, b = random_scores(400, shift=2.5), random_scores(400, shift=1)
    together = written(tmp_path / "together", run_on(tmp_path / "0", {"a": a, "b": b}))
    runs = run_on(tmp_path / "1", {"a": a}), run_on(tmp_path / "2", {"b": b})
    combined = rows_of(written(tmp_path / "combined", *runs) / "tables" / "leaderboard.csv")
    assert combined == rows_of(together / "tables" / "leaderboard.csv")
    assert [(row["rank"], row["lead_is_real"]) for row in combined[:2]] == [("1", "True"), ("2", "")]

    apart = written(tmp_path / "apart", runs[0], run_on(tmp_path / "3", {"c": b[:200]}))
    assert [rows_of(path)[0]["rank"] for path in apart.glob("*/tables/leaderboard.csv")] == ["1", "1"]


def test_exported_scores_give_the_same_rates_and_decisions(cli, tmp_path):
    rows = [row | {"score": -row["score"]} for row in random_scores(200)]
    rows[3]["score"] = ""
    run = run_on(tmp_path, {"a": rows}, higher="bona_fide")
    scores = written(tmp_path / "out", run) / "scores"
    (result,) = json.loads((run / "results.json").read_text())["results"]
    assert {"filename", "label", "country", "subject", "score", "failure"} <= set(
        pq.read_schema(scores / "a.parquet").names
    )
    assert list(rows_of(scores / "a.csv")[0]) == ["filename", "score", "class"]
    again = cli("metrics", scores / "a.csv", "--labels", scores / "a.parquet", "--json").result["overall"]
    assert again["pooled"]["av_rank"] == result["overall"]["pooled"]["av_rank"]
    assert again["at"]["class"] == result["overall"]["at"]["eer"]


def test_thumbnails_come_only_on_request(cli, cluster, show, tmp_path):
    places = ("--dataset", write_dataset(tmp_path / "d", grey_rows(12)), "--model", python_model(tmp_path / "m"))
    assert cli("evaluate", *places, "--out", tmp_path / "store", "--no-tracking").code == 0
    assert show(written(tmp_path / "plain", tmp_path / "store")).locator("img").count() == 0
    page = show(written(tmp_path / "out", tmp_path / "store", thumbnails=True))
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [16] * 12
    assert cli("report", tmp_path / "store", "--out", tmp_path / "x", "--thumbnails", "--public").refused("--public")


@pytest.mark.parametrize(("ending", "start"), [("pdf", b"%PDF"), ("png", b"\x89PNG"), ("svg", b"<?xml")])
def test_plot_alone_gives_the_figure(cli, tmp_path, ending, start):
    scores = write_csv(tmp_path / "a.csv", random_scores(80))
    assert cli("metrics", scores, "--plot", tmp_path / f"det.{ending}", "--axes", "log").code == 0
    assert (tmp_path / f"det.{ending}").read_bytes().startswith(start)
    assert len(list(tmp_path.iterdir())) == 2


def test_a_run_with_attacks_only_still_has_a_report(tmp_path):
    rows = [row for row in random_scores(80) if row["label"] != "bona_fide"]
    out = written(tmp_path / "out", run_on(tmp_path, {"a": rows}, threshold=1), figures=["svg"])
    assert "Errors at the given threshold" in (out / "report.html").read_text()


def test_what_is_not_a_run_is_refused(cli, tmp_path):
    assert cli("report", tmp_path, "--out", tmp_path / "out").refused("not a finished run")
