"""How models fare on perturbed images: a table for each model, and plots of a rate against the level of a step."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from raypad._images.perturbations import parse_steps
from raypad._metrics.keys import AV_RANK, EER
from raypad._reporting.formatting import at_threshold, percent, rate_name, span
from raypad._reporting.leaderboard import Entry, Leaderboard
from raypad._reporting.plots import Line, Plot, pen
from raypad._reporting.report_table import Field, ReportTable, shaded
from raypad._reporting.trends import axis_top
from raypad.results import AtThreshold, Result

_RATES = (EER, "bpcer10", "bpcer100", AV_RANK)
_NARROW_RATES = (EER, AV_RANK)
_CLEAN = "clean"
# For these steps a lower level is the harsher one.
_HARSHER_DOWNWARDS = ("jpeg", "resize", "square")

EXPLANATION = (
    "Beneath a rate is its gap to the clean images, and * marks one whose 95% interval leaves out 0. "
    "APCER, BPCER and the flipped verdicts are all at one threshold, as a deployed model would keep it."
)


def tables_of(leaderboard: Leaderboard, *, narrow: bool = False) -> list[ReportTable]:
    """One for each model that has scored perturbed images."""
    return [_table(entry, leaderboard.title, narrow=narrow) for entry in leaderboard.scored if entry.perturbed]


def _table(entry: Entry, dataset: str, *, narrow: bool) -> ReportTable:
    rates = _NARROW_RATES if narrow else _RATES
    rows = [_row(entry, result, rates, narrow=narrow) for result in (entry.result, *entry.perturbed)]
    title = f"{entry.name} on perturbed images of {dataset} (%)"
    robustness = entry.perturbed[0].robustness
    if robustness and robustness.flips:
        title += f", with errors at {at_threshold(robustness.flips.threshold)}"
    return ReportTable(title, ["Images", *map(rate_name, rates), "APCER", "BPCER", "Flipped"], rows, note=EXPLANATION)


def _row(entry: Entry, result: Result, rates: Sequence[str], *, narrow: bool) -> list[Field]:
    values = result.overall.pooled.values() if result.overall.pooled else {}
    errors = _at_clean_threshold(entry, result)
    return [
        Field(result.perturbation or _CLEAN),
        *(shaded(values.get(rate), _gap(result, rate, with_interval=not narrow)) for rate in rates),
        shaded(errors.apcer if errors else None),
        shaded(errors.bpcer if errors else None),
        _flipped(result),
    ]


def _at_clean_threshold(entry: Entry, result: Result) -> AtThreshold | None:
    if result.robustness is None:
        return result.overall.at.get(entry.threshold or "")
    flips = result.robustness.flips
    return result.overall.at.get(flips.threshold) if flips else None


def _gap(result: Result, rate: str, *, with_interval: bool) -> str:
    gap = result.robustness.gaps.get(rate) if result.robustness else None
    if gap is None:
        return ""
    text = f"{'+' if gap.difference > 0 else ''}{percent(gap.difference)}{'*' if gap.significant else ''}"
    return f"{text} ({span(gap.interval)})" if with_interval and gap.interval else text


def _flipped(result: Result) -> Field:
    flips = result.robustness.flips if result.robustness else None
    if flips is None:
        return Field("")
    now_wrong = flips.attacks_now_accepted + flips.bona_fide_now_rejected
    return Field(f"{flips.flipped:,} of {flips.images:,}", small_print=f"{now_wrong:,} now wrong")


def plots_of(leaderboard: Leaderboard) -> list[list[Plot]]:
    """For each step that was tried alone at several levels: the EER, and both errors at the clean threshold."""
    entries = [entry for entry in leaderboard.scored if entry.perturbed and entry.result.overall.pooled]
    if not entries:
        return []
    rates = {"EER": _eer, "APCER": _apcer, "BPCER": _bpcer}
    return [
        [_plot(f"{name} under {step}", step, texts, entries, rate_of) for name, rate_of in rates.items()]
        for step, texts in _series(entries[0].perturbed).items()
    ]


def _series(results: Sequence[Result]) -> dict[str, list[str]]:
    """By step, its perturbations from the mildest to the harshest."""
    by_step = defaultdict(list)
    for text in filter(None, (result.perturbation for result in results)):
        step, *others = parse_steps(text)
        if not others:
            by_step[step.name].append((-step.level if step.name in _HARSHER_DOWNWARDS else step.level, text))
    return {step: [text for _, text in sorted(levels)] for step, levels in by_step.items() if len(levels) > 1}


def _eer(entry: Entry, result: Result) -> float | None:
    return result.overall.pooled.eer if result.overall.pooled else None


def _apcer(entry: Entry, result: Result) -> float | None:
    errors = _at_clean_threshold(entry, result)
    return errors.apcer if errors else None


def _bpcer(entry: Entry, result: Result) -> float | None:
    errors = _at_clean_threshold(entry, result)
    return errors.bpcer if errors else None


def _plot(
    title: str,
    step: str,
    texts: Sequence[str],
    entries: Sequence[Entry],
    rate_of: Callable[[Entry, Result], float | None],
) -> Plot:
    """The levels are evenly spaced, after the clean images."""
    positions = dict(zip([None, *texts], np.linspace(0.08, 0.92, 1 + len(texts)).tolist(), strict=True))
    curves = []
    for entry in entries:
        rates = {result.perturbation: rate_of(entry, result) for result in (entry.result, *entry.perturbed)}
        known = [(position, rates[text]) for text, position in positions.items() if rates.get(text) is not None]
        curves.append(np.array(known, float).reshape(-1, 2))
    top = axis_top(max(curve[:, 1].max(initial=0) for curve in curves))

    names = {position: text or _CLEAN for text, position in positions.items()}
    lines = []
    for number, (entry, curve) in enumerate(zip(entries, curves, strict=True)):
        points = curve / (1, top)
        readings = [(x, rate / top, f"{percent(rate)}% at {names[x]}") for x, rate in curve.tolist()]
        remark = ", ".join(text for _, _, text in readings)
        lines.append(Line(entry.name, pen(number), points, marks=points, remark=remark, readings=readings))
    x_ticks = [(position, text.partition("=")[2].strip() if text else _CLEAN) for text, position in positions.items()]
    y_ticks = [(height, f"{100 * top * height:g}") for height in (0, 0.5, 1)]
    return Plot(title, lines, x_title=step, y_title="%", x_ticks=x_ticks, y_ticks=y_ticks)
