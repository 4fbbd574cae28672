import click

from raypad import evaluate
from raypad._cli import runs
from raypad._cli.dry_runs import print_pending
from raypad._cli.flags import command


def build() -> click.Command:
    return command(evaluate.EvaluateConfig, _run, switches=("dry_run", *runs.SWITCHES))


def _run(config: evaluate.EvaluateConfig, *, dry_run: bool, json: bool, verbose: bool) -> None:
    if dry_run:
        print_pending(evaluate.dry_run(config), json=json)
    else:
        runs.run_and_print_pad(lambda: evaluate.evaluate(config), config, out=config.out, json=json, verbose=verbose)
