"""Figures and tables as files, for papers."""

from collections.abc import Iterator, Sequence

from raypad._metrics.keys import DEVELOPMENT_EER, OVERALL, SliceKey
from raypad._reporting import figures, latex, paper_tables, plots, rate_rows
from raypad._reporting.escaping import as_csv, as_key
from raypad._reporting.formatting import HEADLINE
from raypad._reporting.leaderboard import Leaderboard, Standing, slices_of
from raypad._reporting.markdown import markdown
from raypad._reporting.paper_tables import PaperTable
from raypad.results import Result

# Each file's name within a report's folder, and its contents.
Files = Iterator[tuple[str, bytes]]


def save_det_figure(leaderboards: Sequence[Leaderboard], axes: plots.Axes, location: str) -> None:
    """One model's species, or else the models overlaid, with a panel for each leaderboard."""
    first = leaderboards[0]
    if len(leaderboards) == 1 and len(first.scored) == 1:
        (entry,) = first.scored
        title = f"{entry.name} on {first.title}"
        panels = [plots.det_of_species(first, entry, OVERALL, axes)]
    else:
        title = ", ".join(leaderboard.title for leaderboard in leaderboards)
        panels = [plots.det_of_models(leaderboard, OVERALL, axes) for leaderboard in leaderboards]
    figures.save(panels, title, location)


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
    """In LaTeX, intervals would double a table's size, so the ranking comes without them and with them."""
    rankings = [paper_tables.ranking(leaderboard, key) for key in leaderboard.rated]
    yield _markdown_file("leaderboard", rankings)
    yield _latex_file("leaderboard", [ranking.without_intervals() for ranking in rankings], leaderboard)
    if with_intervals := [ranking for ranking in rankings if ranking.about_intervals]:
        yield _latex_file("intervals", with_intervals, leaderboard)

    documents = {
        "composition": [paper_tables.composition(leaderboard)],
        "perturbations": paper_tables.perturbations(leaderboard),
    }
    for name, its_tables in documents.items():
        if its_tables:
            yield _markdown_file(name, its_tables)
            yield _latex_file(name, its_tables, leaderboard)
    yield "tables/leaderboard.csv", _leaderboard_csv(leaderboard)
    yield "tables/rates.csv", _rates_csv(leaderboard)


def _markdown_file(name: str, its_tables: Sequence[PaperTable]) -> tuple[str, bytes]:
    return f"tables/{name}.md", "\n".join(markdown(one.table, one.caption) for one in its_tables).encode()


def _latex_file(name: str, its_tables: Sequence[PaperTable], leaderboard: Leaderboard) -> tuple[str, bytes]:
    floats: list[str] = []
    for one in its_tables:
        label = ":".join(["tab", *map(as_key, [leaderboard.title, name, *one.subject])])
        floats += latex.floats_of(one.table, one.caption, label)
    return f"tables/{name}.tex", latex.document(floats).encode()


def _leaderboard_csv(leaderboard: Leaderboard) -> bytes:
    rows = [_leaderboard_row(key, standing) for key in leaderboard.rated for standing in leaderboard.standings(key)]
    return as_csv([list(rows[0]), *(list(row.values()) for row in rows)])


def _leaderboard_row(key: SliceKey, standing: Standing) -> rate_rows.Row:
    """Programs read these files, so every run has the same columns, and new ones come last."""
    breakdown, value = key
    result = standing.entry.result
    ranked = None if result.unranked else standing.rates
    pooled = ranked.pooled if ranked else None
    worst_species = ranked.worst_species if ranked else None
    baseline_note = "baseline" if result.baseline else ""
    return {
        "by": breakdown,
        "slice": value,
        "rank": standing.rank,
        "model": result.model,
        **rate_rows.on_curve(pooled, HEADLINE),
        "lead_is_real": standing.lead.significant if standing.lead else None,
        "worst_species_av_rank": worst_species.av_rank if worst_species else None,
        "failed": standing.rates.failed if standing.rates else None,
        "seconds": result.execution.seconds_per_image,
        "note": result.unranked or baseline_note,
        "auc": pooled.auc if pooled else None,
        **rate_rows.at_threshold(ranked, standing.entry.threshold),
    }


def _rates_csv(leaderboard: Leaderboard) -> bytes:
    """It has its header even if no model has rates."""
    any_row = next(rate_rows.of_views(OVERALL, leaderboard.overall, HEADLINE, threshold=None))
    rows: list[Sequence[object]] = [["model", *any_row]]
    for entry in leaderboard.scored:
        slices = {OVERALL: entry.result.overall} | slices_of(entry.result.by)
        for key, slice_ in slices.items():
            for row in rate_rows.of_views(key, slice_, HEADLINE, entry.threshold):
                rows.append([entry.name, *row.values()])
    return as_csv(rows)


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
    rates = {rate: pooled.get(rate) for rate in (*HEADLINE, "auc")}
    if carried := result.overall.at.get(DEVELOPMENT_EER):
        rates |= {
            "dev_apcer": carried.apcer,
            "dev_bpcer": carried.bpcer,
            "dev_hter": carried.hter,
            "dev_acer": carried.acer,
        }
    return rates
