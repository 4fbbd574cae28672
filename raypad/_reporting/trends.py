"""Plots of how rates move from one `rescore` run to the next."""

from collections.abc import Mapping

import numpy as np

from raypad._metrics.curve import Floats
from raypad._reporting.formatting import HEADLINE, percent, rate_name
from raypad._reporting.leaderboard import Entry, Leaderboard
from raypad._reporting.plots import Line, Plot, Tick, pen

_AXIS_TOPS = (0.002, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1)
_MOST_MARKED_RUNS = 30


def trends(leaderboard: Leaderboard) -> list[Plot]:
    """A panel for each rate, with the runs evenly spaced."""
    created: dict[str, str] = {}
    for entry in leaderboard.scored:
        created |= {past.run: past.created for past in entry.detail.history}
    runs = sorted(created)
    if len(runs) < 2:
        return []
    positions = dict(zip(runs, np.linspace(0.08, 0.92, len(runs)).tolist(), strict=True))
    x_ticks = [(positions[run], _day_and_time(created[run])) for run in (runs[0], runs[-1])]
    return [_panel(leaderboard, rate, positions, x_ticks) for rate in HEADLINE]


def _day_and_time(timestamp: str) -> str:
    """`2026-03-01T09:30:00+00:00` becomes `03-01 09:30`."""
    return timestamp[5:16].replace("T", " ")


def _panel(leaderboard: Leaderboard, rate: str, positions: Mapping[str, float], x_ticks: list[Tick]) -> Plot:
    histories = [_history(entry, rate, positions) for entry in leaderboard.scored]
    highest = max(history[:, 1].max(initial=0) for history in histories)
    top = axis_top(highest)

    lines = []
    for number, (entry, history) in enumerate(zip(leaderboard.scored, histories, strict=True)):
        if len(history):
            points = history / (1, top)
            texts = [f"{percent(past.rates[rate])}% in run {past.run}" for past in entry.detail.history if past.rates]
            readings = [(x, y, text) for (x, y), text in zip(points, texts, strict=True)]
            marks = points[-_MOST_MARKED_RUNS:]
            lines.append(Line(entry.name, pen(number), points, marks, remark=texts[-1], readings=readings))
    y_ticks = [(height, f"{100 * top * height:g}") for height in (0, 0.5, 1)]
    return Plot(rate_name(rate), lines, x_title="run (UTC)", y_title="%", x_ticks=x_ticks, y_ticks=y_ticks)


def axis_top(highest_rate: float) -> float:
    return next(top for top in _AXIS_TOPS if top >= highest_rate)


def _history(entry: Entry, rate: str, positions: Mapping[str, float]) -> Floats:
    """A row for each run: its place on the axis, and the rate."""
    points = [(positions[past.run], past.rates[rate]) for past in entry.detail.history if past.rates]
    return np.reshape(points, (-1, 2))
