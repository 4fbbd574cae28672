"""`raypad evaluate` on a folder that holds a dataset `d` and a model `m`, with its store beside them."""

import csv

from pyarrow import feather

from raypad._scoring.coordinator import Coordinator
from raypad._scoring.worker import Worker
from raypad.metrics import rates
from tests.support.commands import rates_of

QUICK = ("--no-tracking", "--bootstrap", 0, "--json")


class DirectLink:
    """Reaches a coordinator in this process."""

    def __init__(self):
        self.coordinator = Coordinator()

    def ask(self, method, *arguments):
        return method(self.coordinator, *arguments)

    tell = ask


def run_pool_here(assignment, tasks, size, on_progress):
    """The local executor's work without its processes, which take a second to start."""
    link = DirectLink()
    worker = Worker(assignment, link)
    for task in tasks:
        worker.run(task)
    return link.coordinator.report()


def arguments(folder, *more):
    return ("evaluate", "--dataset", folder / "d", "--model", folder / "m", "--out", folder / "store", *QUICK, *more)


def scored_and_reused(result):
    return result["execution"]["scored"], result["execution"]["reused"]


def expected_rates(rows):
    """Of a model that gives each image's grey level."""
    table = {column: [row[column] for row in rows] for column in ("filename", "label", "country", "level")}
    return rates_of(rates(table, column="score=level", bootstrap=0))


def run_folder(folder, ran):
    return folder / "store" / "runs" / ran.json["run"]


def failure_kinds(folder, ran):
    """By the number in each failed image's name."""
    with (run_folder(folder, ran) / "failures.csv").open() as file:
        return {int(row["filename"][:4]): row["failure"].partition(":")[0] for row in csv.DictReader(file)}


def score_tables(folder):
    return sorted((folder / "store").glob("scores/*/*.arrow"))


def stored_scores(folder):
    """The rows of all score tables."""
    return [row for table in score_tables(folder) for row in feather.read_table(table).to_pylist()]
