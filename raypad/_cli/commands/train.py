import click

from raypad import train
from raypad._cli.flags import command
from raypad._cli.output import stdout_to_stderr
from raypad._models.training_record import ChosenThreshold
from raypad._reporting import terminal
from raypad._reporting.formatting import HEADLINE, percent, rate_name


def build() -> click.Command:
    return command(train.TrainConfig, _run)


def _run(config: train.TrainConfig) -> None:
    with stdout_to_stderr():
        trained = train.train(config)
    headers = ["best epoch", *map(rate_name, HEADLINE)]
    rates = [percent(trained.rates.get(rate)) for rate in HEADLINE]
    terminal.table("Validation (%)", headers, [[str(trained.epoch), *rates]])
    if trained.threshold and trained.threshold.value is not None:
        terminal.line(_described(trained.threshold))
    terminal.line(f"\nThe model is in {trained.folder}")


def _described(threshold: ChosenThreshold) -> str:
    return (
        f"Threshold, at {rate_name(threshold.name)}: a score >= {threshold.value} means attack. In validation it "
        f"accepts {threshold.attacks_accepted:,} of {threshold.attacks:,} attacks, and rejects "
        f"{threshold.bona_fide_rejected:,} of {threshold.bona_fide:,} bona fide images."
    )
