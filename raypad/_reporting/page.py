"""The report as one HTML file that needs no network and runs no script."""

from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
import numpy as np

from raypad._metrics.curve import Floats
from raypad._metrics.keys import OVERALL
from raypad._reporting import formatting, over_time, plots, summaries, tables
from raypad._reporting.leaderboard import Leaderboard

# Beyond this many slices of a board, a page would be too heavy to open. results.json has them all.
MOST_SLICES = 60

_COMPONENTS = {
    "system": "System tested",
    "evaluation_type": "Type of evaluation",
    "design": "Design",
    "environment": "Environment",
    "crew_size": "Crew size",
    "demographics": "Demographics",
    "transaction_policy": "Transaction policy",
    "deviations": "Deviations",
}

Thumbnails = Mapping[tuple[str, str], str]  # dataset and filename -> JPEG in base64


def _path(points: Floats) -> str:
    """SVG path data on a square of 1000, without the points that add nothing at that size."""
    grid = np.rint(1000 * np.c_[points[:, 0], 1 - points[:, 1]]).astype(int)
    steps = np.diff(grid, axis=0)
    steps = steps[steps.any(1)]
    return f"M{grid[0, 0]} {grid[0, 1]}" + "".join(
        f"h{x}" if not y else f"v{y}" if not x else f"l{x} {y}" for x, y in steps.tolist()
    )


def _shade(rate: float) -> str:
    """From white to dark red, stretched at the low end, where a good detector's errors are."""
    depth = float(rate**0.5)
    stops = np.array([(255, 255, 255), (253, 226, 190), (246, 160, 112), (190, 52, 48), (122, 16, 40)])
    red, green, blue = (round(np.interp(depth, np.linspace(0, 1, len(stops)), channel)) for channel in stops.T)
    return f"background:#{red:02x}{green:02x}{blue:02x}" + ";color:#fff" * (depth > 0.63)


def render(
    shown: Sequence[Leaderboard],
    *,
    axes: plots.Axes = "normal",
    statement: Mapping[str, Any] | None = None,
    thumbnails: Thumbnails | None = None,
    public: bool = False,
) -> bytes:
    """`statement` overrides what the runs' own `report:` sections say."""
    runs = sorted(
        {entry.run.run: entry.run for board in shown for entry in board.entries}.values(), key=lambda r: r.run
    )
    stated = {key: value for run in runs for key, value in run.config.get("report", {}).items()} | dict(statement or {})
    stated.setdefault("system", ", ".join(dict.fromkeys(entry.name for board in shown for entry in board.entries)))
    modules = {"plots": plots, "sheets": tables, "sentences": summaries, "wording": formatting, "over_time": over_time}
    return filled(
        "report.html",
        {"title": "Presentation attack detection"} | {key: text for key, text in stated.items() if text},
        boards=shown,
        runs=runs,
        axes=axes,
        thumbnails=thumbnails or {},
        public=public,
        OVERALL=OVERALL,
        MOST_SLICES=MOST_SLICES,
        **modules,
    )


def filled(template: str, stated: Mapping[str, str], **values: Any) -> bytes:
    """A page that extends `page.html`. `stated` holds its title and the components of a complete report."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("raypad._reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "path": _path,
        "shade": _shade,
        "percent": formatting.percent,
        "resampling": formatting.resampling,
    }
    components = {name: stated.get(key) for key, name in _COMPONENTS.items()}
    return environment.get_template(template).render(title=stated["title"], components=components, **values).encode()
