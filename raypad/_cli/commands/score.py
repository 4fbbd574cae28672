import shlex
import sys

import click

from raypad import score
from raypad._cli.exits import CHECK_FAILED
from raypad._cli.flags import command
from raypad._cli.output import print_json, stdout_to_stderr
from raypad._models.own_threshold import threshold_sentence
from raypad._reporting import terminal
from raypad._runtime.console import counted, say


def build() -> click.Command:
    return command(score.ScoreConfig, _run, argument="images", switches=("json",))


def _run(config: score.ScoreConfig, *, json: bool) -> None:
    with stdout_to_stderr():
        scored = score.score(config)
    if json:
        print_json(scored.model_dump(mode="json"))
    else:
        for model in scored.models:
            _show(model, scored.images)
        terminal.line(f"\nScores: {scored.out}")
        terminal.line(f"With labels: {_metrics_command(scored)}", "dim")
    if scored.status != "ok":
        failed = max(model.failed for model in scored.models)
        say(
            f"{failed:,} of {counted(scored.images, 'image')} got no score ({failed / scored.images:.2%}); "
            f"--max-failures allows {config.max_failures:.2%}. The file is written, and gives the reasons."
        )
        sys.exit(CHECK_FAILED)


def _show(model: score.ModelScores, images: int) -> None:
    terminal.line(f"\n{model.model}: {images - model.failed:,} of {counted(images, 'image')} scored", "bold")
    if model.failed:
        reasons = ", ".join(f"{count:,} {kind}" for kind, count in model.reasons.items())
        terminal.line(f"  No score: {reasons}.")
    if model.whole_frame:
        terminal.line(f"  No card was found in {counted(model.whole_frame, 'image')}, so the whole frame was scored.")
    terminal.line(f"  A higher score means {model.higher.replace('_', ' ')}.")
    if model.threshold:
        terminal.line(f"  {threshold_sentence(model.threshold, model.higher)}")
        unscored = f" (counting {model.failed:,} with no score)" if model.failed else ""
        bona_fide = model.verdicts.get("bona_fide", 0)
        terminal.line(f"  Verdicts: {bona_fide:,} bona fide, {images - bona_fide:,} attack{unscored}.")
    else:
        terminal.line("  No verdicts, since it has no threshold. Give one with --threshold.")
    for note in model.notes:
        terminal.line(f"  {note}", "yellow")


def _metrics_command(scored: score.Scored) -> str:
    """The file does not say which way its scores point, so the command must."""
    words = ["raypad", "metrics"]
    flags = []
    for model in scored.models:
        owner = ""
        if len(scored.models) > 1:
            owner = f"{model.model}="
            flags += ["--column", f"score={model.column}"]
        words.append(f"{owner}{scored.out}")
        if model.higher != "attack":
            flags += ["--higher", f"{owner}{model.higher}"]
        if model.threshold:
            flags.append(f"--threshold={owner}{model.threshold.value!r}")
    return shlex.join([*words, *flags, "--labels", "LABELS"])
