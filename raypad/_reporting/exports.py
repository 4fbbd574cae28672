"""Figures and tables as files, for papers."""

from collections.abc import Iterator, Sequence

from raypad._metrics.keys import DEVELOPMENT_EER, OVERALL, SliceKey
from raypad._reporting import figures, plots, robustness, tables
from raypad._reporting.escaping import as_csv, as_key
from raypad._reporting.formatting import HEADLINE
from raypad._reporting.leaderboard import Leaderboard, Standing, slices_of
from raypad._reporting.typesetting import latex, markdown
from raypad.results import Rates, Result, Slice

# Each file's name within a report's folder, and its contents.
Files = Iterator[tuple[str, bytes]]


def det_figure(leaderboards: Sequence[Leaderboard], axes: plots.Axes, file_format: str) -> bytes:
    """One model's species, or else the models overlaid, with a panel for each leaderboard."""
    first = leaderboards[0]
    if len(leaderboards) == 1 and len(first.scored) == 1:
        (entry,) = first.scored
        title = f"{entry.name} on {first.title}"
        panels = [plots.det_of_species(first, entry, OVERALL, axes)]
    else:
        title = ", ".join(leaderboard.title for leaderboard in leaderboards)
        panels = [plots.det_of_models(leaderboard, OVERALL, axes) for leaderboard in leaderboards]
    return figures.draw(panels, title, [file_format])[file_format]


def figure_files(leaderboard: Leaderboard, axes: plots.Axes, formats: Sequence[str]) -> Files:
    def drawn(name: str, title: str, panels: Sequence[plots.Plot | None]) -> Files:
        with_lines = [panel for panel in panels if panel and panel.lines]
        if with_lines and formats:
            for file_format, contents in figures.draw(with_lines, title, formats).items():
                yield f"figures/{name}.{file_format}", contents

    keys = plots.drawn_slices(leaderboard)
    of_models = {key: plots.det_of_models(leaderboard, key, axes) for key in keys}
    yield from drawn("det", leaderboard.title, [of_models[OVERALL]])
    if len(keys) > 1:
        yield from drawn("det-slices", leaderboard.title, list(of_models.values()))
    for entry in leaderboard.scored:
        folder = f"models/{as_key(entry.name)}"
        of_species = [plots.det_of_species(leaderboard, entry, key, axes) for key in keys]
        yield from drawn(f"{folder}/det", entry.name, of_species)
        yield from drawn(f"{folder}/scores", entry.name, [plots.distribution(leaderboard, entry)])


def table_files(leaderboard: Leaderboard) -> Files:
    documents = {
        "leaderboard": [tables.ranking(leaderboard, key) for key in leaderboard.rated],
        "composition": [tables.composition(leaderboard)],
    }
    if perturbation_tables := robustness.tables_of(leaderboard):
        documents["perturbations"] = perturbation_tables
    for name, its_tables in documents.items():
        yield f"tables/{name}.md", "\n".join(map(markdown, its_tables)).encode()
        yield f"tables/{name}.tex", "\n".join(map(latex, its_tables)).encode()
    yield "tables/leaderboard.csv", as_csv(_leaderboard_rows(leaderboard))
    yield "tables/rates.csv", as_csv(_rate_rows(leaderboard))


def _rate_headers() -> list[str]:
    headers = []
    for rate in HEADLINE:
        headers += [rate, f"{rate}_low", f"{rate}_high"]
    return headers


def _rate_cells(rates: Rates | None) -> list[float | None]:
    """Each headline rate and the two ends of its interval, as fractions."""
    values = rates.values() if rates else {}
    intervals = rates.intervals if rates else {}
    cells: list[float | None] = []
    for rate in HEADLINE:
        low, high = intervals.get(rate, (None, None))
        cells += [values.get(rate), low, high]
    return cells


def _leaderboard_rows(leaderboard: Leaderboard) -> Iterator[Sequence[object]]:
    last_headers = ["lead_is_real", "worst_species_av_rank", "failed", "seconds", "note"]
    yield ["by", "slice", "rank", "model", *_rate_headers(), *last_headers]
    for key in leaderboard.rated:
        for standing in leaderboard.standings(key):
            yield _leaderboard_row(key, standing)


def _leaderboard_row(key: SliceKey, standing: Standing) -> Sequence[object]:
    result = standing.entry.result
    ranked = None if result.unranked else standing.rates
    worst_species = ranked.worst_species if ranked else None
    baseline_note = "baseline" if result.baseline else ""
    return [
        *key,
        standing.rank,
        result.model,
        *_rate_cells(ranked.pooled if ranked else None),
        standing.lead.significant if standing.lead else None,
        worst_species.av_rank if worst_species else None,
        standing.rates.failed if standing.rates else None,
        result.execution.seconds_per_image,
        result.unranked or baseline_note,
    ]


def _rate_rows(leaderboard: Leaderboard) -> Iterator[Sequence[object]]:
    yield ["model", "by", "slice", "view", "species", "bona_fide", "attacks", *_rate_headers()]
    for entry in leaderboard.scored:
        slices = {OVERALL: entry.result.overall} | slices_of(entry.result.by)
        for key, slice_ in slices.items():
            for cells in _view_rows(slice_):
                yield [entry.name, *key, *cells]


def _view_rows(slice_: Slice) -> Iterator[Sequence[object]]:
    yield ["pooled", "", slice_.bona_fide, slice_.attacks, *_rate_cells(slice_.pooled)]
    yield ["worst_species", "", slice_.bona_fide, slice_.attacks, *_rate_cells(slice_.worst_species)]
    for species, rates in slice_.species.items():
        yield ["species", species, slice_.bona_fide, slice_.labels[species], *_rate_cells(rates)]


def matrix(leaderboards: Sequence[Leaderboard]) -> bytes:
    """A CSV file with a row per rate and model, and a column per dataset."""
    columns = []
    models: dict[str, None] = {}
    rates: dict[str, None] = {}
    for leaderboard in leaderboards:
        column = {}
        for entry in leaderboard.entries:
            models[entry.name] = None
            for rate, value in _matrix_rates(entry.result).items():
                rates[rate] = None
                column[rate, entry.name] = value
        columns.append(column)

    rows: list[Sequence[object]] = [["rate", "model", *(leaderboard.title for leaderboard in leaderboards)]]
    for rate in rates:
        for model in models:
            rows.append([rate, model, *(column.get((rate, model)) for column in columns)])
    return as_csv(rows)


def _matrix_rates(result: Result) -> dict[str, float | None]:
    """Those named `dev_` are at the development set's EER threshold."""
    if result.unranked:
        return {}
    pooled = result.overall.pooled.values() if result.overall.pooled else {}
    rates = {rate: pooled.get(rate) for rate in HEADLINE}
    if carried := result.overall.at.get(DEVELOPMENT_EER):
        rates |= {"dev_apcer": carried.apcer, "dev_bpcer": carried.bpcer, "dev_hter": carried.hter}
    return rates
