import click

from raypad import crops
from raypad._cli.flags import command
from raypad._cli.output import print_json
from raypad._reporting import terminal
from raypad._runtime import files


def build() -> click.Command:
    return command(crops.CropsConfig, _run, switches=("json",))


def _run(config: crops.CropsConfig, *, json: bool) -> None:
    crops.crops(config)
    given = {"sheet": config.out, "corners": config.corners}
    written = {name: files.redacted(files.output(location)) for name, location in given.items() if location}
    if json:
        print_json({"kind": "crops", **written})
    else:
        terminal.line("\n".join(written.values()))
