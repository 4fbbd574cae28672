"""The `raypad` program."""

import atexit
import gc
import importlib
import io
import sys

import click

import raypad
from raypad._cli.signals import sigterm_as_ctrl_c

# Each has a file of that name in `commands/`.
_COMMANDS = {
    "demo": "Run the whole job on synthetic cards.",
    "ingest": "Turn image files into a dataset.",
    "evaluate": "Score a dataset with models, and report their error rates.",
    "score": "Give each photo of a folder or a dataset a score. Needs no labels.",
    "sweep": "Evaluate models by datasets.",
    "rescore": "Score new data only, say what changed, and check gates.",
    "metrics": "Compute error rates from score files.",
    "matching": "Evaluate a face matcher from comparison scores.",
    "train": "Train a baseline detector.",
    "crossval": "Train on all but one dataset, country or attack, and test on that one.",
    "audit": "Look for shortcuts, duplicates and leaks in datasets.",
    "crops": "Draw a contact sheet of aligned cards.",
    "check": "Try a submission on four images.",
    "doctor": "Check that a cluster will work, and find its bottleneck.",
    "export": "Write a model as ONNX, with its threshold, and check it.",
    "report": "Write a report, figures and tables from stored runs.",
    "store": "Show a store's size, and prune it.",
    "erase": "Remove a person or some images from datasets and stores.",
}


class _Commands(click.Group):
    """Builds a command only when it is chosen, so that `raypad --help` imports nothing heavy."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _build(cmd_name) if cmd_name in _COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))


def _build(name: str) -> click.Command:
    module = importlib.import_module(f"raypad._cli.commands.{name}")
    command: click.Command = module.build()
    command.name = name
    return command


@click.group(cls=_Commands)
@click.version_option(raypad.__version__)
def _program() -> None:
    """Evaluate presentation attack detectors for ID cards."""


def _run(command: click.Command, name: str) -> None:
    from raypad._cli.exits import exit_codes

    # Or Python would end by searching every imported library for garbage, which takes up to a second.
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Or an accented name would crash an ASCII terminal's run.
    with sigterm_as_ctrl_c(), exit_codes():
        command.main(prog_name=name, help_option_names=["-h", "--help"], max_content_width=120)


def main() -> None:
    _run(_program, "raypad")


def run_as(name: str) -> None:
    """For `python -m raypad.<name>`."""
    _run(_build(name), f"python -m raypad.{name}")
