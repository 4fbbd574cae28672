import click

from raypad import sweep
from raypad._cli import runs
from raypad._cli.dry_runs import print_pending
from raypad._cli.flags import command


def build() -> click.Command:
    return command(sweep.SweepConfig, _run, switches=("dry_run", *runs.SWITCHES))


def _run(config: sweep.SweepConfig, *, dry_run: bool, json: bool, verbose: bool) -> None:
    if dry_run:
        print_pending(sweep.dry_run(config), json=json)
    else:
        runs.run_and_print_pad(lambda: sweep.sweep(config), config, out=config.out, json=json, verbose=verbose)
