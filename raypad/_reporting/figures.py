"""Plots as PDF, SVG or PNG files."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from raypad._reporting.escaping import shortened
from raypad._reporting.plots import Plot
from raypad._runtime import files
from raypad._runtime.console import say
from raypad.errors import InputError

_STYLE = {
    "text.parse_math": False,  # A team may be called a_b$.
    "font.size": 8.5,
    "axes.linewidth": 0.6,
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "svg.hashsalt": "raypad",
}

# In inches. A panel is a square that holds the axes, with their ticks and titles in its margins.
_PANEL_SIDE = 3.3
_LONE_PANEL_SIDE = 4.3
_LEFT_MARGIN = 0.68
_BOTTOM_MARGIN = 0.52
_BOTH_MARGINS = 0.85
_TITLE_HEIGHT = 0.3
_ABOVE_TITLE = 0.12
_LEGEND_PADDING = 0.1
_LEGEND_ROW_HEIGHT = 0.19
_LEGEND_SAMPLE_WIDTH = 0.75
_LEGEND_CHARACTER_WIDTH = 0.068

# In characters.
_LONGEST_LABEL = 40
_LONGEST_PANEL_TITLE = 34
_TITLE_CHARACTERS_PER_INCH = 11


def format_of(location: str) -> str:
    ending = location.rpartition(".")[2].lower()
    if ending not in ("pdf", "svg", "png"):
        raise InputError(f"Cannot draw to {location!r}. End its name with .pdf, .svg or .png.")
    return ending


@dataclass(frozen=True)
class _Grid:
    """Where the panels of a figure lie, between its title and its legend. Lengths are in inches."""

    columns: int
    rows: int
    side: float
    legend_columns: int
    legend_height: float

    @classmethod
    def of(cls, panels: int, labels: Sequence[str]) -> Self:
        columns = panels if panels <= 3 else min(5, math.ceil(math.sqrt(panels)))
        side = _LONE_PANEL_SIDE if panels == 1 else _PANEL_SIDE
        longest_label = min(_LONGEST_LABEL, max(map(len, labels), default=1))
        label_width = _LEGEND_SAMPLE_WIDTH + _LEGEND_CHARACTER_WIDTH * longest_label
        legend_columns = max(1, int(side * columns / label_width))
        legend_rows = math.ceil(len(labels) / legend_columns)
        return cls(
            columns=columns,
            rows=math.ceil(panels / columns),
            side=side,
            legend_columns=legend_columns,
            legend_height=_LEGEND_PADDING + _LEGEND_ROW_HEIGHT * legend_rows,
        )

    @property
    def width(self) -> float:
        return self.side * self.columns

    @property
    def height(self) -> float:
        return self.side * self.rows + self.legend_height + _TITLE_HEIGHT

    def axes_box(self, number: int) -> tuple[float, float, float, float]:
        """Left, bottom, width and height, as shares of the figure."""
        row, column = divmod(number, self.columns)
        left = self.side * column + _LEFT_MARGIN
        bottom = self.legend_height + self.side * (self.rows - 1 - row) + _BOTTOM_MARGIN
        axes_side = self.side - _BOTH_MARGINS
        return left / self.width, bottom / self.height, axes_side / self.width, axes_side / self.height


def save(plots: Sequence[Plot], title: str, location: str) -> None:
    """The DET figure of `--plot`, in the format that its name ends with."""
    file_format = format_of(location)
    files.write(files.output(location), draw(plots, title, [file_format])[file_format])
    say(f"The DET curves are in {files.redacted(location)}")


def draw(plots: Sequence[Plot], title: str, formats: Sequence[str]) -> dict[str, bytes]:
    """A grid of panels above one legend, in each format."""
    from matplotlib import rc_context

    dots_per_inch = 200 if len(plots) < 10 else 120
    contents = {}
    with rc_context(_STYLE):  # type: ignore[arg-type]
        figure = _figure(plots, title)
        for file_format in formats:
            buffer = io.BytesIO()
            figure.savefig(buffer, format=file_format, dpi=dots_per_inch)
            contents[file_format] = buffer.getvalue()
    return contents


def _figure(plots: Sequence[Plot], title: str) -> Any:
    from matplotlib.figure import Figure

    labels: dict[str, None] = {}
    for plot in plots:
        labels |= dict.fromkeys(line.label for line in plot.lines)
    grid = _Grid.of(len(plots), list(labels))
    figure: Any = Figure((grid.width, grid.height))

    curves: dict[str, Any] = {}
    for number, plot in enumerate(plots):
        curves |= _draw_panel(figure.add_axes(grid.axes_box(number)), plot)
    short_title = shortened(title, int(grid.width * _TITLE_CHARACTERS_PER_INCH))
    figure.text(0.5, 1 - _ABOVE_TITLE / grid.height, short_title, ha="center", va="top", weight="bold", size=10)
    figure.legend(
        list(curves.values()),
        [shortened(label, _LONGEST_LABEL) for label in curves],
        loc="lower center",
        ncols=grid.legend_columns,
        frameon=False,
        handlelength=3.2,
    )
    return figure


def _draw_panel(axes: Any, plot: Plot) -> dict[str, Any]:
    """Gives the curves by their labels, for the legend."""
    title = shortened(plot.title, _LONGEST_PANEL_TITLE)
    axes.set(title=title, xlabel=plot.x_title, ylabel=plot.y_title, xlim=(0, 1), ylim=(0, 1))
    axes.set_xticks([x for x, _ in plot.x_ticks], [text for _, text in plot.x_ticks])
    axes.set_yticks([y for y, _ in plot.y_ticks], [text for _, text in plot.y_ticks])
    axes.tick_params(length=2, labelsize=7.5)
    axes.grid(color="#e6e6e6", linewidth=0.5)
    for x, y, to_x, to_y in plot.guides:
        axes.plot([x, to_x], [y, to_y], color="#8a8a8a", linewidth=0.6, linestyle=(0, (3, 3)))

    curves = {}
    for line in plot.lines:
        style = {"color": line.pen.colour, "clip_on": False}
        (curve,) = axes.plot(*line.points.T, linewidth=1.3, linestyle=(0, line.pen.dashes), zorder=3, **style)
        axes.plot(*line.marks.T, "o", markersize=3.6, markerfacecolor="white", zorder=4, **style)
        curves[line.label] = curve
    return curves
