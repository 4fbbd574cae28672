import sys
from dataclasses import asdict

import click

from raypad import check
from raypad._cli.exits import CHECK_FAILED
from raypad._cli.flags import command
from raypad._cli.output import print_json
from raypad._reporting import terminal
from raypad._runtime.console import say


def build() -> click.Command:
    return command(check.CheckConfig, _run, argument="submission", switches=("json",))


def _run(config: check.CheckConfig, *, json: bool) -> None:
    checked = check.check(config)
    if checked.log and not checked.passed:
        say(f"What it printed:\n{checked.log}")
    if json:
        verdicts = [asdict(verdict) for verdict in checked.verdicts]
        print_json({"kind": "check", "passed": checked.passed, "verdicts": verdicts})
    else:
        for verdict in checked.verdicts:
            _show(verdict)
    if not checked.passed:
        sys.exit(CHECK_FAILED)


def _show(verdict: check.Verdict) -> None:
    if verdict.passed:
        terminal.line(f"yes  {verdict.question}  {verdict.detail}")
    else:
        terminal.line(f"NO   {verdict.question}  {verdict.detail}", "red")
