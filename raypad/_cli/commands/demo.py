import click

from raypad import demo
from raypad._cli.flags import command
from raypad._cli.output import stdout_to_stderr
from raypad._reporting import terminal
from raypad._reporting.terminal.summary import show_run


def build() -> click.Command:
    return command(demo.DemoConfig, _run, switches=("verbose",))


def _run(config: demo.DemoConfig, *, verbose: bool) -> None:
    with stdout_to_stderr():
        run = demo.demo(config)
    show_run(run, verbose=verbose)
    terminal.line(demo._where_next(config, run))
