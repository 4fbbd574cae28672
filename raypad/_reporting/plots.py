"""What a figure shows, on the unit square. The page draws it as SVG, and `figures` with matplotlib."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import ndtri

from raypad._datasets.labels import BONA_FIDE
from raypad._metrics.curve import Floats
from raypad._metrics.detail import Histogram, Trace
from raypad._metrics.keys import SliceKey
from raypad._metrics.rates import AV_RANK_WEIGHTS
from raypad._reporting.leaderboard import Entry, Leaderboard, slice_title
from raypad.results import Rates

Axes = Literal["normal", "log"]

_TICK_GAP = 0.095
_LONGEST_STRAIGHT = 0.02


class Pen(NamedTuple):
    """`dashes` are in line widths. No two pens of a figure differ by colour alone within the first six."""

    colour: str
    dashes: tuple[float, ...]


_DASHES = ((), (4, 2), (1, 1.6), (6, 1.6, 1, 1.6), (8, 2.5), (3, 1.4, 1, 1.4, 1, 1.4))
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#b0529a", "#b58500", "#3a9fd0", "#5b4a9e")
_POOLED = Pen("#111111", ())
# The 2024 competition's colours.
_SPECIES = {
    "composite": Pen("#1a8a34", _DASHES[1]),
    "print": Pen("#d62222", _DASHES[2]),
    "screen": Pen("#1f4fd8", _DASHES[3]),
}


def pen(number: int) -> Pen:
    return Pen(_COLOURS[number % len(_COLOURS)], _DASHES[number % len(_DASHES)])


def label_pens(board: Leaderboard) -> dict[str, Pen]:
    species = list(board.overall.species)
    others = [name for name in species if name not in _SPECIES]
    first = 1 if others == species else 3
    pens = {name: pen(first + number) for number, name in enumerate(others)}
    pens = {name: each if each.dashes else each._replace(dashes=(2, 2)) for name, each in pens.items()}
    return {BONA_FIDE: _POOLED, **{name: (pens | _SPECIES)[name] for name in species}}


@dataclass(frozen=True)
class Line:
    """`points` and `marks` are n x 2."""

    label: str
    pen: Pen
    points: Floats
    marks: Floats


@dataclass(frozen=True)
class Plot:
    """Ticks are a position and a text. `guides` are straight lines from x, y to x, y."""

    title: str
    lines: Sequence[Line]
    x_title: str
    y_title: str
    x_ticks: Sequence[tuple[float, str]]
    y_ticks: Sequence[tuple[float, str]]
    guides: Sequence[tuple[float, float, float, float]] = ()


@dataclass(frozen=True)
class Scale:
    """Rates onto 0 to 1. One error in `images` lies inside; a rate of 0, or beyond the top, lies on the edge."""

    axes: Axes
    images: int

    def __call__(self, rates: Floats | Sequence[float]) -> Floats:
        low, high = min(0.005, 0.5 / self.images), 0.995 if self.axes == "normal" else 1
        stretch = ndtri if self.axes == "normal" else np.log
        return np.asarray((stretch(np.clip(rates, low, high)) - stretch(low)) / (stretch(high) - stretch(low)))

    def ticks(self) -> list[tuple[float, str]]:
        """In percent, the most telling first, as many as have room."""
        wanted = [1, 5, 20, 50, 80, 95, 99] if self.axes == "normal" else [1, 10, 100, 2, 5, 20, 50]
        ticks: list[tuple[float, str]] = []
        for percent in (*wanted, *(10.0**-power for power in range(1, 10))):
            at, text = float(self([percent / 100])[0]), f"{percent:g}".replace("e-0", "e-")
            room = _TICK_GAP * max(1, len(text) / 4.5)
            if at > 0.03 and all(abs(at - other) >= room for other, _ in ticks):
                ticks.append((at, text))
        return sorted(ticks)

    def plot(self, title: str, lines: Sequence[Line]) -> Plot:
        limits = self([1 / ap for ap in AV_RANK_WEIGHTS]).tolist()
        guides = [(0.0, 0.0, 1.0, 1.0), *((at, 0.0, at, 1.0) for at in limits)]
        return Plot(title, lines, "APCER (%)", "BPCER (%)", self.ticks(), self.ticks(), guides)

    def line(self, label: str, pen: Pen, trace: Trace, rates: Rates | None) -> Line:
        """With `rates`, the EER and the three operating points are marked."""
        counts = np.array([trace.attacks_accepted, trace.bona_fide_rejected]).T
        corners = counts / counts.max(0)
        # Across tied scores the curve is straight in rates, and so bent on these axes.
        spans = np.abs(np.diff(self(corners), axis=0)).min(1)
        pieces = [
            np.linspace(start, end, 32, endpoint=False) if span > _LONGEST_STRAIGHT else [start]
            for (start, end), span in zip(pairwise(corners), spans, strict=True)
        ]
        marks = []
        if rates:
            points = [rates.points[f"bpcer{ap}"] for ap in AV_RANK_WEIGHTS]
            marks = [(rates.eer, rates.eer), *((point.apcer, point.bpcer) for point in points)]
        return Line(label, pen, self(np.vstack([*pieces, corners[-1]])), self(np.reshape(marks, (-1, 2))))


def scale_for(board: Leaderboard, axes: Axes) -> Scale:
    return Scale(axes, max(board.overall.bona_fide, board.overall.attacks, 1))


def det_of_models(board: Leaderboard, key: SliceKey, axes: Axes) -> Plot:
    scale, lines = scale_for(board, axes), []
    for number, entry in enumerate(board.scored):
        if (trace := entry.slice_detail(key).pooled) and (rates := entry.slice(key)):
            lines.append(scale.line(entry.name, pen(number), trace, rates.pooled))
    return scale.plot(slice_title(key), lines)


def det_of_species(board: Leaderboard, entry: Entry, key: SliceKey, axes: Axes) -> Plot:
    scale, detail, pens = scale_for(board, axes), entry.slice_detail(key), label_pens(board)
    lines = [scale.line(name, pens[name], trace, None) for name, trace in detail.species.items()]
    if detail.pooled and (rates := entry.slice(key)):
        lines.append(scale.line("all attacks", _POOLED, detail.pooled, rates.pooled))
    return scale.plot(slice_title(key), lines)


def distribution(board: Leaderboard, entry: Entry) -> Plot | None:
    if entry.detail.histogram is None:
        return None
    pens = {label: (label.replace(BONA_FIDE, "bona fide"), each) for label, each in label_pens(board).items()}
    threshold = entry.result.thresholds[entry.threshold].value if entry.threshold else None
    return of_histogram(entry.detail.histogram, pens, threshold, entry.result.higher.replace("_", " "))


def of_histogram(histogram: Histogram, pens: Mapping[str, tuple[str, Pen]], value: float | None, higher: str) -> Plot:
    """Each label's scores as a share of that label, with the threshold `value`. A square root lets the tails show."""
    low, high = histogram.edges[0], histogram.edges[-1]
    shares = {label: np.sqrt(np.array(counts) / max(1, sum(counts))) for label, counts in histogram.counts.items()}
    top = 1.05 * max(each.max() for each in shares.values())
    x = np.linspace(0, 1, len(histogram.edges)).repeat(2)
    lines = [
        Line(*pens[label], np.c_[x, np.pad(each.repeat(2), 1) / top], np.empty((0, 2)))
        for label, each in shares.items()
    ]
    at = -1 if value is None else (value / 2 - low / 2) / (high / 2 - low / 2 or 1)
    return Plot(
        "Scores",
        lines,
        f"score (higher is {higher})",
        "share of the label (%)",
        round_ticks(low, high),
        [(y, f"{percent}") for percent in (0, 1, 5, 10, 25, 50, 100) if (y := (percent / 100) ** 0.5 / top) <= 1],
        [(at, 0, at, 1)] * (0 <= at <= 1),
    )


def round_ticks(low: float, high: float) -> list[tuple[float, str]]:
    if not 1e-300 < (span := high - low) < 1e300:
        return [(0, f"{low:.3g}"), (1, f"{high:.3g}")]
    power = 10.0 ** math.floor(math.log10(span / 7))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= span / 7)
    values = [number * step for number in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return [((value - low) / span, f"{value:.6g}") for value in values]
