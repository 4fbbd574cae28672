"""Tables and plots of how `rescore` runs differ from one to the next."""

from collections.abc import Iterator, Sequence

import numpy as np

from raypad._reporting.formatting import HEADLINE, percent, rate_name, threshold_name
from raypad._reporting.leaderboard import Leaderboard
from raypad._reporting.plots import Line, Plot, pen
from raypad._reporting.tables import Field, ReportTable, errors_of
from raypad.results import Change, Movement

_MOST_MOVED = 12


def changes_of(board: Leaderboard) -> list[Change]:
    return [
        change
        for entry in board.entries
        for change in entry.run.changes
        if (change.model, change.dataset) == (entry.name, entry.result.dataset)
    ]


def sheets(changes: Sequence[Change]) -> list[ReportTable]:
    species = list(dict.fromkeys(name for each in changes for at in each.new_images.values() for name in at.species))
    caught = [
        [
            Field(each.model),
            Field(threshold_name(name)),
            *map(errors_of, [at.bona_fide, at.attacks, *map(at.species_counts.get, species)]),
        ]
        for each in changes
        for name, at in each.new_images.items()
    ]
    headers = ["Model", "Threshold", "BPCER", "APCER", *(f"APCER, {name}" for name in species)]
    moved = [row for each in changes for row in _moved(each)]
    both = [
        ReportTable("The new images alone, at the previous run's thresholds (%)", headers, caught, left=2),
        ReportTable("Rates that moved (%)", ["Model", "Images", *map(rate_name, HEADLINE)], moved, left=2),
    ]
    return [sheet for sheet in both if sheet.rows]


def _moved(change: Change) -> Iterator[list[Field]]:
    """The whole by species, and slices pooled. results.json has every movement."""

    def field(movement: Movement | None) -> Field:
        if movement is None:
            return Field("same")
        if movement.before is None or movement.after is None:
            return Field(
                percent(movement.after), "new" if movement.before is None else f"was {percent(movement.before)}"
            )
        return Field(percent(movement.after), f"{100 * (movement.after - movement.before):+.2f}")

    found = {
        (each.slice, each.view, each.rate): each for each in change.movements if not each.slice or each.view == "pooled"
    }
    for part, view in list(dict.fromkeys(key[:2] for key in found))[:_MOST_MOVED]:
        title = part or {"pooled": "all attacks", "worst_species": "worst species"}.get(view, view)
        yield [Field(change.model), Field(title), *(field(found.get((part, view, rate))) for rate in HEADLINE)]


def trends(board: Leaderboard) -> list[Plot]:
    """A panel for each rate, with the runs evenly spaced."""
    created = dict(sorted((past.run, past.created) for entry in board.scored for past in entry.detail.history))
    if len(created) < 2:
        return []
    place = dict(zip(created, np.linspace(0.08, 0.92, len(created)).tolist(), strict=True))
    ticks = [(place[run], created[run][5:16].replace("T", " ")) for run in (min(created), max(created))]
    plots = []
    for rate in HEADLINE:
        series = [
            np.reshape([(place[p.run], p.rates[rate]) for p in each.detail.history if p.rates], (-1, 2))
            for each in board.scored
        ]
        highest = max(each[:, 1].max(initial=0) for each in series)
        top = next(step for step in (0.002, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1) if step >= highest)
        lines = [
            Line(entry.name, pen(number), points / (1, top), points[-30:] / (1, top))
            for number, (entry, points) in enumerate(zip(board.scored, series, strict=True))
            if len(points)
        ]
        plots.append(
            Plot(rate_name(rate), lines, "run (UTC)", "%", ticks, [(at, f"{100 * top * at:g}") for at in (0, 0.5, 1)])
        )
    return plots
