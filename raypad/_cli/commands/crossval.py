from functools import partial

import click

from raypad import crossval
from raypad._cli import runs
from raypad._cli.flags import command
from raypad._reporting import folds, terminal
from raypad._reporting.terminal.summary import show_run
from raypad.results import Run


def build() -> click.Command:
    return command(crossval.CrossvalConfig, _run, switches=runs.SWITCHES)


def _run(config: crossval.CrossvalConfig, *, json: bool, verbose: bool) -> None:
    show = partial(_show, verbose=verbose, with_slices=runs.asks_for_slices(config))
    runs.run_and_print(lambda: crossval.crossval(config), show, out=config.out, json=json)


def _show(run: Run, *, verbose: bool, with_slices: bool) -> None:
    show_run(run, verbose=verbose, with_slices=with_slices)
    if run.crossval:
        terminal.show_table(folds.fold_table(run.crossval, run.results[0].model))
        terminal.line(f"{folds.EXPLANATION}\n", "dim")
