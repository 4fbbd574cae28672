from dataclasses import asdict

import click

from raypad import erase
from raypad._cli.flags import command
from raypad._cli.output import print_json, stdout_to_stderr
from raypad._reporting import terminal
from raypad._runtime.console import counted, some

_MOST_IMAGES_SHOWN = 40
_MOST_FILES_SHOWN = 20


def build() -> click.Command:
    return command(erase.EraseConfig, _run, switches=("json",))


def _run(config: erase.EraseConfig, *, json: bool) -> None:
    with stdout_to_stderr():
        erasure = erase.erase(config)
    if json:
        print_json({"kind": "erase", **asdict(erasure)})
        return
    if erasure.erased_before:
        terminal.line(
            f"Nothing is left to erase. A receipt shows that this was erased on {erasure.erased_before[:10]}."
        )
    else:
        _show_found(erasure)
    for model in erasure.models:
        terminal.line(_training_sentence(model), "yellow" if model.images else "")
    if erasure.erased:
        _show_left(erasure)
    terminal.line()
    terminal.line("Out of raypad's reach:", "bold")
    for sentence in erasure.out_of_reach:
        terminal.line(f"- {sentence}")
    terminal.line()
    if erasure.receipt:
        terminal.line(f"The receipt is {erasure.receipt}")
    elif not erasure.erased_before:
        terminal.line("Nothing was changed. Add --yes to erase, which cannot be undone.", "bold")


def _show_found(erasure: erase.Erasure) -> None:
    if erasure.images:
        rows = [
            [image.filename, image.subject or "", image.dataset, "named" if image.named else "same picture"]
            for image in erasure.images[:_MOST_IMAGES_SHOWN]
        ]
        title = "Images" if len(rows) == len(erasure.images) else f"The first {len(rows)} images (--json lists all)"
        terminal.table(title, ["filename", "subject", "dataset", "why"], rows, text_columns=4)
    terminal.line(f"{'Erased' if erasure.erased else 'Would erase'} {counted(len(erasure.images), 'image')}:", "bold")
    terminal.line(f"  shards rewritten: {erasure.shards_rewritten:,}; emptied and removed: {erasure.shards_removed:,}")
    terminal.line(f"  tables of scores and other per-image data: {erasure.tables:,}")
    runs = f" ({some(erasure.runs, len(erasure.runs), most=3)})" if erasure.runs else ""
    terminal.line(f"  runs, whose aggregate rates stay: {len(erasure.runs):,}{runs}")
    if erasure.erased:
        terminal.line(f"  copies of runs in MLflow: {erasure.mlflow_runs:,}")


def _training_sentence(model: erase.TrainedModel) -> str:
    if model.images is None:
        return f"{model.model} has no record of what it was trained on."
    if not model.images:
        return f"{model.model} was not trained on these images."
    return f"{model.model} was trained or validated on {model.images:,} of these images. Train it again, or delete it."


def _show_left(erasure: erase.Erasure) -> None:
    if not erasure.left:
        terminal.line("A search of the store found nothing left.")
        return
    count = counted(len(erasure.left), "file")
    terminal.line(f"A name still stands as a word in {count}. See whether it means this person:", "yellow")
    for location in erasure.left[:_MOST_FILES_SHOWN]:
        terminal.line(f"  {location}")
    if len(erasure.left) > _MOST_FILES_SHOWN:
        terminal.line("  and more, which --json lists")
