import sys

import click

from raypad import export
from raypad._cli.exits import CHECK_FAILED
from raypad._cli.flags import command
from raypad._cli.output import print_json, stdout_to_stderr
from raypad._exporting import instructions
from raypad._models.own_threshold import threshold_sentence
from raypad._reporting import terminal
from raypad._runtime import files
from raypad._runtime.console import say


def build() -> click.Command:
    return command(export.ExportConfig, _run, argument="model", switches=("json",))


def _run(config: export.ExportConfig, *, json: bool) -> None:
    with stdout_to_stderr():
        exported = export.export(config)
    if json:
        print_json(exported.model_dump(mode="json"))
    else:
        _show(exported, config)
    if not exported.check.passed:
        say(instructions.check_sentence(exported.check))
        sys.exit(CHECK_FAILED)


def _show(exported: export.Exported, config: export.ExportConfig) -> None:
    folder = files.redacted(files.absolute(config.out))
    terminal.line(f"Exported {exported.model} to {folder}", "bold")
    if exported.check.passed:
        terminal.line(instructions.check_sentence(exported.check))
    if not config.dataset:
        terminal.line("To check it on real photos, give --dataset.", "dim")
    _show_threshold(exported)
    terminal.line(f"\nWhat to do before the network: {folder}/README.md")


def _show_threshold(exported: export.Exported) -> None:
    if exported.threshold is None:
        terminal.line("It has no threshold. Give a --dataset with labels, a --run or a --threshold.", "yellow")
        return
    terminal.line(threshold_sentence(exported.threshold, exported.higher))
    if not exported.rates:
        terminal.line("Its error rates are not known. Give a --dataset with labels, or a --run.", "yellow")
    terminal.table("Errors at it", instructions.RATE_HEADERS, instructions.rate_rows(exported.rates), text_columns=2)
    if any(rates.was_chosen_on for rates in exported.rates):
        terminal.line(instructions.CHOSEN_ON_NOTE, "dim")
