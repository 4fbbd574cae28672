"""An export in words: the `README.md` of its folder, and the sentences that the terminal shares with it."""

from raypad._exporting.example import program_for
from raypad._exporting.interface import INPUT, OUTPUT
from raypad._models.export_record import ExportCheck, Exported, MeasuredRates
from raypad._models.kinds.onnx import OnnxConfig
from raypad._models.own_threshold import threshold_sentence
from raypad._reporting.escaping import as_markdown
from raypad._reporting.formatting import percent
from raypad._runtime.console import counted
from raypad.results import Proportion

RATE_HEADERS = ("Images", "Error", "Rate, %", "Count", "95% interval, %")
CHOSEN_ON_NOTE = (
    "* The threshold was chosen on these images, so expect more errors on others. "
    "One of them lies right on it, and rounding may give that one the other verdict."
)
_ONLY_FOR_CROPPED_CARDS = (
    "This scores one photo that is **already cropped to the card**, and upright. "
    "For any other, find and straighten the card as above, or the score will be wrong."
)


def readme(exported: Exported, config: OnnxConfig) -> str:
    shape = " x ".join(map(str, exported.input_shape))
    lines = [
        f"# {as_markdown(exported.model)}",
        "",
        f"A presentation attack detector, exported by raypad {exported.versions['raypad']}.",
        as_markdown(check_sentence(exported.check)),
        "",
        f"## `{config.weights}`",
        "",
        f"- Input `{INPUT}`: uint8, {shape}, which is images x rows x columns x RGB. The batch may have any size.",
        f"- Output `{OUTPUT}`: float32, one for each image. A higher score means {exported.higher.replace('_', ' ')}.",
        "",
        "## Before the network",
        "",
        *(f"{number}. {step}" for number, step in enumerate(exported.preprocessing, start=1)),
        "",
        "To test your own steps, compare your scores with those of `raypad score PHOTOS --model THIS_FOLDER`.",
        "",
        "## After it",
        "",
        *_threshold_lines(exported),
        "",
        "## In Python",
        "",
        _ONLY_FOR_CROPPED_CARDS if config.align else "This scores one photo.",
        "Its resizing may differ from raypad's by a grey level, and so its score a little.",
        "",
        "```python",
        *program_for(config),
        "```",
    ]
    return "\n".join(lines) + "\n"


def _threshold_lines(exported: Exported) -> list[str]:
    if exported.threshold is None:
        return ["No threshold has been chosen."]
    shown = exported.threshold.model_copy(update={"source": as_markdown(exported.threshold.source)})
    lines = [
        threshold_sentence(shown, exported.higher),
        "Reject an image that gets no finite score.",
        "",
    ]
    if not exported.rates:
        return [*lines, "Its error rates have not been measured."]
    rows = [[as_markdown(cell) for cell in row] for row in rate_rows(exported.rates)]
    lines += [f"| {' | '.join(row)} |" for row in (RATE_HEADERS, ["---"] * len(RATE_HEADERS), *rows)]
    if any(rates.was_chosen_on for rates in exported.rates):
        lines += ["", as_markdown(CHOSEN_ON_NOTE)]
    return lines


def rate_rows(all_rates: list[MeasuredRates]) -> list[list[str]]:
    """Under RATE_HEADERS."""
    rows = []
    for rates in all_rates:
        errors = {"bona fide rejected (BPCER)": rates.bona_fide, "attacks accepted (APCER)": rates.attacks}
        if len(rates.species) > 1:
            errors |= {f"{species} accepted": counts for species, counts in rates.species.items()}
        images = f"{rates.images} *" if rates.was_chosen_on else rates.images
        rows += [[images, name, *_cells(counts)] for name, counts in errors.items() if counts.total]
    return rows


def _cells(counts: Proportion) -> list[str]:
    interval = " to ".join(map(percent, counts.interval)) if counts.interval else "-"
    return [percent(counts.errors / counts.total), f"{counts.errors:,} of {counts.total:,}", interval]


def check_sentence(check: ExportCheck) -> str:
    images = f"{counted(check.count, 'image')} ({check.images})"
    if not check.passed:
        return f"The export FAILED its check on {images}, so do not deploy it. {check.problem}"
    sentence = f"On {images}, its scores differ from raypad's own by at most {check.largest_difference:.1g}"
    if check.changed_verdicts is None:
        return f"{sentence}."
    return f"{sentence}, which changes {counted(check.changed_verdicts, 'verdict')}."
