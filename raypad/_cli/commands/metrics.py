import click

from raypad import metrics
from raypad._cli import runs
from raypad._cli.flags import command


def build() -> click.Command:
    return command(metrics.MetricsConfig, _run, argument="scores", switches=runs.SWITCHES)


def _run(config: metrics.MetricsConfig, *, json: bool, verbose: bool) -> None:
    runs.run_and_print_pad(lambda: metrics.metrics(config), config, out=config.out, json=json, verbose=verbose)
