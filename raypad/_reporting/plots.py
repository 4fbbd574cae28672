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
from raypad._metrics.keys import RateKey, SliceKey
from raypad._metrics.rates import AV_RANK_WEIGHTS
from raypad._reporting.formatting import label_name, percent
from raypad._reporting.leaderboard import Entry, Leaderboard, slice_title
from raypad.results import Rates

Axes = Literal["normal", "log"]
Tick = tuple[float, str]  # a position and its text
Reading = tuple[float, float, str]  # x, y and the values there
Guide = tuple[float, float, float, float]  # a straight line from x, y to x, y

# Beyond this many slices of a leaderboard, a page would be too heavy to open. results.json has them all.
MOST_SLICES = 60

# These three are lengths on the unit square.
_TICK_GAP = 0.095
_LOWEST_TICK = 0.03
_LONGEST_STRAIGHT = 0.02

_CHARACTERS_PER_TICK_GAP = 4.5
_POINTS_PER_BEND = 32
_MOST_ROUND_STEPS = 7
# In percent, the most telling first.
_PREFERRED_TICKS = {"normal": (1, 5, 20, 50, 80, 95, 99), "log": (1, 10, 100, 2, 5, 20, 50)}


class Pen(NamedTuple):
    """`dashes` are in line widths. No two pens of a figure differ by colour alone within the first six."""

    colour: str
    dashes: tuple[float, ...]


_DASHES = ((), (4, 2), (1, 1.6), (6, 1.6, 1, 1.6), (8, 2.5), (3, 1.4, 1, 1.4, 1, 1.4))
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#b0529a", "#b58500", "#3a9fd0", "#5b4a9e")
_POOLED_PEN = Pen("#111111", ())
_PENS_OF_2024 = {
    "composite": Pen("#1a8a34", _DASHES[1]),
    "print": Pen("#d62222", _DASHES[2]),
    "screen": Pen("#1f4fd8", _DASHES[3]),
}


def pen(number: int) -> Pen:
    return Pen(_COLOURS[number % len(_COLOURS)], _DASHES[number % len(_DASHES)])


def _label_pens(leaderboard: Leaderboard) -> dict[str, Pen]:
    """Species are dashed, and those of the 2024 competition have its colours."""
    all_species = leaderboard.overall.species
    # The first three pens would look like the competition's.
    next_pen = 3 if any(species in _PENS_OF_2024 for species in all_species) else 1
    pens = {BONA_FIDE: _POOLED_PEN}
    for species in all_species:
        if species in _PENS_OF_2024:
            pens[species] = _PENS_OF_2024[species]
        else:
            colour, dashes = pen(next_pen)
            pens[species] = Pen(colour, dashes or (2, 2))
            next_pen += 1
    return pens


@dataclass(frozen=True)
class Line:
    """`points` and `marks` are n x 2. `remark` is the gist, for a reader who cannot see the line.

    Its values show on hover: those of a DET curve from its `counts`, and otherwise its `readings`.
    """

    label: str
    pen: Pen
    points: Floats
    marks: Floats
    remark: str = ""
    readings: Sequence[Reading] = ()
    counts: "Counts | None" = None


@dataclass(frozen=True)
class Plot:
    title: str
    lines: Sequence[Line]
    x_title: str
    y_title: str
    x_ticks: Sequence[Tick]
    y_ticks: Sequence[Tick]
    guides: Sequence[Guide] = ()


@dataclass(frozen=True)
class Scale:
    """The axes of a DET plot, which map rates onto 0 to 1.

    One error in `images` lies inside. A rate of 0, or one beyond the top, lies on the edge.
    """

    axes: Axes
    images: int

    @property
    def ends(self) -> tuple[float, float]:
        return min(0.005, 0.5 / self.images), 0.995 if self.axes == "normal" else 1

    def __call__(self, rates: Floats | Sequence[float]) -> Floats:
        lowest, highest = self.ends
        stretch = ndtri if self.axes == "normal" else np.log
        stretched = stretch(np.clip(rates, lowest, highest))
        return np.asarray((stretched - stretch(lowest)) / (stretch(highest) - stretch(lowest)))

    def ticks(self) -> list[Tick]:
        """In percent, as many as have room."""
        small_percents = [10.0**-power for power in range(1, 10)]
        percents = [*_PREFERRED_TICKS[self.axes], *small_percents]
        positions = self([value / 100 for value in percents]).tolist()
        ticks: list[Tick] = []
        for value, position in zip(percents, positions, strict=True):
            text = f"{value:g}".replace("e-0", "e-")
            room = _TICK_GAP * max(1, len(text) / _CHARACTERS_PER_TICK_GAP)
            if position > _LOWEST_TICK and all(abs(position - taken) >= room for taken, _ in ticks):
                ticks.append((position, text))
        return sorted(ticks)

    def plot(self, title: str, lines: Sequence[Line]) -> Plot:
        """With guides along the diagonal, where the EER lies, and at the APCERs of AV_rank."""
        guides = [(0.0, 0.0, 1.0, 1.0)]
        for x in self([1 / ap for ap in AV_RANK_WEIGHTS]).tolist():
            guides.append((x, 0.0, x, 1.0))
        ticks = self.ticks()
        return Plot(title, lines, x_title="APCER (%)", y_title="BPCER (%)", x_ticks=ticks, y_ticks=ticks, guides=guides)

    def line(self, label: str, pen: Pen, trace: Trace, rates: Rates | None) -> Line:
        """With `rates`, the EER and the three operating points of AV_rank are marked."""
        marks = []
        if rates:
            marks.append((rates.eer, rates.eer))
            for ap in AV_RANK_WEIGHTS:
                point = rates.points[str(RateKey.bpcer_at(ap))]
                marks.append((point.apcer, point.bpcer))
        return Line(
            label,
            pen,
            points=self._points(trace),
            marks=self(np.reshape(marks, (-1, 2))),
            remark=f"EER {percent(rates.eer)}%" if rates else "",
            counts=Counts(trace, self),
        )

    def _points(self, trace: Trace) -> Floats:
        """Across tied scores the curve is straight in rates. These axes bend it, so such a stretch gets more points."""
        counts = np.array([trace.attacks_accepted, trace.bona_fide_rejected]).T
        corners = counts / counts.max(axis=0)
        shorter_sides = np.abs(np.diff(self(corners), axis=0)).min(axis=1)
        pieces = []
        for (start, end), shorter_side in zip(pairwise(corners), shorter_sides, strict=True):
            if shorter_side > _LONGEST_STRAIGHT:
                pieces.append(np.linspace(start, end, _POINTS_PER_BEND, endpoint=False))
            else:
                pieces.append(start)
        return self(np.vstack([*pieces, corners[-1]]))


class Counts(NamedTuple):
    """The errors at each point of a DET curve, and the scale that places them."""

    trace: Trace
    scale: Scale


def drawn_slices(leaderboard: Leaderboard) -> list[SliceKey]:
    """The whole, and as many slices as there is room to draw curves for."""
    return leaderboard.rated[: MOST_SLICES + 1]


def scale_for(leaderboard: Leaderboard, axes: Axes) -> Scale:
    return Scale(axes, images=max(leaderboard.overall.bona_fide, leaderboard.overall.attacks, 1))


def det_of_models(leaderboard: Leaderboard, key: SliceKey, axes: Axes) -> Plot:
    scale = scale_for(leaderboard, axes)
    lines = []
    for number, entry in enumerate(leaderboard.scored):
        trace = entry.slice_detail(key).pooled
        slice_ = entry.slice(key)
        if trace and slice_:
            lines.append(scale.line(entry.name, pen(number), trace, slice_.pooled))
    return scale.plot(slice_title(key), lines)


def det_of_species(leaderboard: Leaderboard, entry: Entry, key: SliceKey, axes: Axes) -> Plot:
    scale = scale_for(leaderboard, axes)
    pens = _label_pens(leaderboard)
    detail = entry.slice_detail(key)
    slice_ = entry.slice(key)
    lines = [scale.line(species, pens[species], trace, None) for species, trace in detail.species.items()]
    if detail.pooled and slice_:
        lines.append(scale.line("all attacks", _POOLED_PEN, detail.pooled, slice_.pooled))
    return scale.plot(slice_title(key), lines)


def distribution(leaderboard: Leaderboard, entry: Entry) -> Plot | None:
    if entry.detail.histogram is None:
        return None
    pens = {label: (label_name(label), label_pen) for label, label_pen in _label_pens(leaderboard).items()}
    threshold = entry.result.thresholds[entry.threshold].value if entry.threshold else None
    return of_histogram(entry.detail.histogram, pens, threshold, label_name(entry.result.higher))


def of_histogram(
    histogram: Histogram, pens: Mapping[str, tuple[str, Pen]], threshold: float | None, higher: str
) -> Plot:
    """Each label's scores as a share of that label. Heights are square roots, which lets the tails show.

    `pens` has each label's name in the legend and its pen. A threshold among the scores is drawn as a guide.
    """
    heights = {label: np.sqrt(np.array(counts) / max(1, sum(counts))) for label, counts in histogram.counts.items()}
    top = 1.05 * max(label_heights.max() for label_heights in heights.values())

    # An outline has two points at each edge of a bin, and starts and ends at zero.
    x = np.linspace(0, 1, len(histogram.edges)).repeat(2)
    lines = []
    for label, label_heights in heights.items():
        y = np.pad(label_heights.repeat(2), 1) / top
        name, label_pen = pens[label]
        readings = _bin_readings(histogram.edges, histogram.counts[label], label_heights / top)
        lines.append(Line(name, label_pen, np.column_stack([x, y]), marks=np.empty((0, 2)), readings=readings))

    y_ticks = [((value / 100) ** 0.5 / top, str(value)) for value in (0, 1, 5, 10, 25, 50, 100)]
    low = histogram.edges[0]
    high = histogram.edges[-1]
    return Plot(
        "Scores",
        lines,
        x_title=f"score (higher is {higher})",
        y_title="share of the label (%)",
        x_ticks=round_ticks(low, high),
        y_ticks=[(position, text) for position, text in y_ticks if position <= 1],
        guides=_threshold_guides(threshold, low, high),
    )


def _bin_readings(edges: Sequence[float], counts: Sequence[int], heights: Floats) -> list[Reading]:
    digits = next(
        (digits for digits in range(3, 17) if len({f"{edge:.{digits}g}" for edge in edges}) == len(edges)), 17
    )
    total = sum(counts)
    readings = []
    for number, ((low, high), count) in enumerate(zip(pairwise(edges), counts, strict=True)):
        if count:
            text = f"{percent(count / total)}% ({count:,} of {total:,}) score {low:.{digits}g} to {high:.{digits}g}"
            readings.append(((number + 0.5) / len(counts), heights[number], text))
    return readings


def _threshold_guides(threshold: float | None, low: float, high: float) -> list[Guide]:
    if threshold is None:
        return []
    # Halves, because the difference of two very large scores may overflow.
    half_range = high / 2 - low / 2
    x = (threshold / 2 - low / 2) / (half_range or 1)
    return [(x, 0, x, 1)] if 0 <= x <= 1 else []


def round_ticks(low: float, high: float) -> list[Tick]:
    """Ticks at round numbers, for a linear axis from `low` to `high`."""
    length = high - low
    if not 1e-300 < length < 1e300:
        return [(0, f"{low:.3g}"), (1, f"{high:.3g}")]
    smallest_step = length / _MOST_ROUND_STEPS
    power = 10.0 ** math.floor(math.log10(smallest_step))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= smallest_step)
    values = [number * step for number in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return [((value - low) / length, f"{value:.6g}") for value in values]
