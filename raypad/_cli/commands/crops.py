import click

from raypad import crops
from raypad._cli.flags import command
from raypad._reporting import terminal


def build() -> click.Command:
    return command(crops.CropsConfig, _run)


def _run(config: crops.CropsConfig) -> None:
    location = crops.crops(config)
    terminal.line(location)
