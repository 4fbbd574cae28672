from functools import partial

import click

from raypad import rescore
from raypad._cli import runs
from raypad._cli.dry_runs import print_pending
from raypad._cli.flags import command
from raypad._cli.repeating import repeat, seconds_in


def build() -> click.Command:
    return command(rescore.RescoreConfig, _run, switches=("every", "dry_run", *runs.SWITCHES))


def _run(config: rescore.RescoreConfig, *, every: str | None, dry_run: bool, json: bool, verbose: bool) -> None:
    tick = partial(_tick, config, json=json, verbose=verbose)
    if dry_run:
        print_pending(rescore.dry_run(config), json=json)
    elif every:
        repeat(seconds_in(every), tick)
    else:
        tick()


def _tick(config: rescore.RescoreConfig, *, json: bool, verbose: bool) -> None:
    runs.run_and_print_pad(lambda: rescore.rescore(config), config, out=config.out, json=json, verbose=verbose)
