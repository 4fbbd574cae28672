"""How the commands that make a run end: they print it, and exit with the code that it deserves."""

import sys
from collections.abc import Callable
from typing import TypeVar, cast

from raypad._cli.exits import CHECK_FAILED
from raypad._cli.output import stdout_to_stderr
from raypad._reporting import terminal
from raypad._reporting.terminal.summary import show_run
from raypad._runtime import files
from raypad._runtime.console import say
from raypad._runtime.options import Options
from raypad._store.layout import Store
from raypad._store.runs import results_json
from raypad.audit_results import AuditRun
from raypad.errors import TrackingError
from raypad.matching_results import MatchingRun
from raypad.results import Run

_AnyRun = TypeVar("_AnyRun", Run, MatchingRun, AuditRun)

SWITCHES = ("verbose", "json")


def run_and_print(
    compute: Callable[[], _AnyRun], show: Callable[[_AnyRun], None], *, out: str | None, json: bool
) -> None:
    """Results that were written are printed even if MLflow did not take them."""
    tracking_error = None
    try:
        with stdout_to_stderr():
            run = compute()
    except TrackingError as error:
        run = cast(_AnyRun, error.run)
        tracking_error = error

    if json:
        sys.stdout.buffer.write(results_json(run))
    else:
        show(run)
        if out:
            terminal.line(f"Report: {_report_location(out, run.run)}")

    if run.status != "ok":
        if tracking_error:
            say(str(tracking_error))
        say("The audit found an error." if isinstance(run, AuditRun) else "A gate failed. The results are written.")
        sys.exit(CHECK_FAILED)
    if tracking_error:
        raise tracking_error


def run_and_print_pad(
    compute: Callable[[], Run], config: Options, *, out: str | None, json: bool, verbose: bool
) -> None:
    def show(run: Run) -> None:
        show_run(run, verbose=verbose, with_slices=asks_for_slices(config))

    run_and_print(compute, show, out=out, json=json)


def asks_for_slices(config: Options) -> bool:
    """Whether the user gave --by or --group. Every run has slices by country without being asked."""
    return bool(config.model_fields_set & {"by", "group"})


def _report_location(out: str, run: str) -> str:
    folder = Store(files.absolute(out)).run(run)
    return f"{files.redacted(folder)}/report.html"
