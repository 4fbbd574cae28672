"""Stored runs and their reports, for the tests of this folder."""

import csv

from raypad.metrics import MetricsConfig, metrics
from raypad.report import ReportConfig, report
from tests.support.data import write_csv


def stored_run(folder, rows_by_model, *, bootstrap=100, **options):
    """The folder of a run of `raypad metrics`. Each model's scores lie in a folder of its name."""
    for model, rows in rows_by_model.items():
        (folder / model).mkdir(parents=True)
        write_csv(folder / model / "scores.csv", rows)
    scores = [folder / model for model in rows_by_model]
    run = metrics(MetricsConfig(scores=scores, out=folder / "store", tracking=False, bootstrap=bootstrap, **options))
    return folder / "store" / "runs" / run.run


def write_report(folder, *runs, figures=(), **options):
    report(ReportConfig(runs=runs, out=folder, figures=figures, **options))
    return folder


def read_csv(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def ranking_on(page):
    """The rows of a page's first leaderboard, without their small print."""
    rows = []
    for row in page.locator("table.ranking").first.locator("tbody tr").all():
        cells = row.locator("th, td").all_inner_texts()
        rows.append([cell.partition("\n")[0] for cell in cells])
    return rows
