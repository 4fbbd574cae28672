import click

from raypad import crossval
from raypad._cli import runs
from raypad._cli.flags import command


def build() -> click.Command:
    return command(crossval.CrossvalConfig, _run, switches=runs.SWITCHES)


def _run(config: crossval.CrossvalConfig, *, json: bool, verbose: bool) -> None:
    runs.run_and_print_pad(lambda: crossval.crossval(config), config, out=config.out, json=json, verbose=verbose)
