"""The files that MLflow keeps beside one result's metrics. None of them holds a picture of a card.

They are made from a run's results and details alone, so that erasure can make them again.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from raypad._metrics.detail import Detail
from raypad._metrics.keys import OWN_DECISIONS
from raypad._metrics.thresholds import threshold_value
from raypad._reporting import notebook, page, svg_file
from raypad._reporting.escaping import as_csv
from raypad._reporting.formatting import rule
from raypad._reporting.leaderboard import Entry, entries_of, leaderboards_of
from raypad._reporting.tracked_runs import DET_FIGURE, REPORT, THRESHOLDS
from raypad._store.runs import StoredRun
from raypad.results import Result, Run

Reports = dict[tuple[str, str], bytes]  # by model and dataset


def renderers(
    run: Run, details: Sequence[Detail], position: int, *, is_child: bool, reports: Reports | None = None
) -> dict[str, Callable[[], bytes]]:
    """For the result at this position in the run, by the files' names. A run with no parent has the whole report.

    `reports` keeps those made so far, since a model's clean and perturbed results share one.
    """
    result = run.results[position]
    made: dict[str, Callable[[], bytes]] = {}
    if details[position].overall.pooled:
        made[DET_FIGURE] = partial(_det_figure, Entry(result, details[position], run, rows=None))
    if result.thresholds:
        made[THRESHOLDS] = lambda: as_csv(_threshold_rows(result))
    if is_child:
        made[REPORT] = partial(_own_report, run, details, result, {} if reports is None else reports)
    return made


def _det_figure(entry: Entry) -> bytes:
    figure = notebook.det_of(entry)
    return svg_file.draw(figure.plot, figure.title)


def _threshold_rows(result: Result) -> Iterator[Sequence[object]]:
    yield ["name", "threshold", "rule", "source", "apcer", "bpcer", "hter", "acer"]
    for name, errors in result.overall.at.items():
        value = None if name == OWN_DECISIONS else threshold_value(result, name)
        source = result.thresholds[name].source
        yield [name, value, rule(result, name), source, errors.apcer, errors.bpcer, errors.hter, errors.acer]


def _own_report(run: Run, details: Sequence[Detail], result: Result, reports: Reports) -> bytes:
    """The page of one model on one dataset. A copy of the whole page for each would grow with their number squared."""
    cell = (result.model, result.dataset)
    if cell in reports:
        return reports[cell]
    positions = [position for position, other in enumerate(run.results) if (other.model, other.dataset) == cell]
    gates = [gate for gate in run.gates if gate.model in ("", result.model) and gate.dataset in ("", result.dataset)]
    own_parts = {
        "results": [run.results[position] for position in positions],
        "status": "ok" if all(gate.passed for gate in gates) else "gate_failed",
        "gates": gates,
        "changes": [change for change in run.changes if (change.model, change.dataset) == cell],
        "comparisons": [],
        "crossval": None,
    }
    own_run = StoredRun(run.model_copy(update=own_parts), [details[position] for position in positions], None)
    reports[cell] = page.render(leaderboards_of(entries_of([own_run])))
    return reports[cell]
