"""Plots as PDF, SVG or PNG files."""

import io
import math
from collections.abc import Sequence
from typing import Any

from raypad._reporting.plots import Plot
from raypad._runtime.console import printable
from raypad.errors import InputError

_PANEL_INCHES = 3.3
_STYLE = {
    "text.parse_math": False,  # A team may be called a_b$.
    "font.size": 8.5,
    "axes.linewidth": 0.6,
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "svg.hashsalt": "raypad",
}


def format_of(location: str) -> str:
    if (ending := location.rpartition(".")[2].lower()) not in ("pdf", "svg", "png"):
        raise InputError(f"Cannot draw to {location!r}. End its name with .pdf, .svg or .png.")
    return ending


def draw(plots: Sequence[Plot], title: str, formats: Sequence[str]) -> dict[str, bytes]:
    """A grid of panels above one legend, in each format."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    columns = len(plots) if len(plots) <= 3 else min(5, math.ceil(math.sqrt(len(plots))))
    rows, width = math.ceil(len(plots) / columns), _PANEL_INCHES * columns + (columns == 1)
    labels = list(dict.fromkeys(line.label for plot in plots for line in plot.lines))
    per_row = max(1, int(width / (0.75 + 0.068 * min(40, max(map(len, labels), default=1)))))
    below, above = 0.1 + 0.19 * math.ceil(len(labels) / per_row), 0.3
    side = width / columns
    height = side * rows + below + above
    with rc_context(_STYLE):  # type: ignore[arg-type]
        figure, handles = Figure((width, height)), dict[str, Any]()
        for number, plot in enumerate(plots):
            left, bottom = side * (number % columns) + 0.68, below + side * (rows - 1 - number // columns) + 0.52
            handles |= _panel(
                figure.add_axes((left / width, bottom / height, (side - 0.85) / width, (side - 0.85) / height)), plot
            )
        figure.text(
            0.5, 1 - 0.12 / height, _short(title, int(width * 11)), ha="center", va="top", weight="bold", size=10
        )
        shown = [_short(label, 40) for label in labels]
        legend: Any = figure.legend
        legend([*handles.values()], shown, loc="lower center", ncols=per_row, frameon=False, handlelength=3.2)
        files = {ending: io.BytesIO() for ending in formats}
        for ending, file in files.items():
            figure.savefig(file, format=ending, dpi=200 if len(plots) < 10 else 120)
    return {ending: file.getvalue() for ending, file in files.items()}


def _short(text: str, width: int) -> str:
    text = printable(" ".join(text.split()))
    return text if len(text) <= width else f"{text[: width // 2 - 1]}…{text[-(width // 2) :]}"


def _panel(axes: Any, plot: Plot) -> dict[str, Any]:
    axes.set(title=_short(plot.title, 34), xlabel=plot.x_title, ylabel=plot.y_title, xlim=(0, 1), ylim=(0, 1))
    axes.set_xticks(*zip(*plot.x_ticks, strict=True))
    axes.set_yticks(*zip(*plot.y_ticks, strict=True))
    axes.tick_params(length=2, labelsize=7.5)
    axes.grid(color="#e6e6e6", linewidth=0.5)
    for x, y, to_x, to_y in plot.guides:
        axes.plot([x, to_x], [y, to_y], color="#8a8a8a", linewidth=0.6, linestyle=(0, (3, 3)))
    handles = {}
    for line in plot.lines:
        style = {"color": line.pen.colour, "clip_on": False, "zorder": 3}
        (handles[line.label],) = axes.plot(*line.points.T, linewidth=1.3, linestyle=(0, line.pen.dashes), **style)
        axes.plot(*line.marks.T, "o", markersize=3.6, markerfacecolor="white", **style | {"zorder": 4})
    return handles
