import click

from raypad import report
from raypad._cli.flags import command
from raypad._reporting import terminal


def build() -> click.Command:
    return command(report.ReportConfig, _run, argument="runs")


def _run(config: report.ReportConfig) -> None:
    location = report.report(config)
    terminal.line(location)
