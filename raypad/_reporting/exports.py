"""Files for papers: figures, tables and per-image scores. Each function yields relative names with their bytes."""

import io
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raypad._metrics.keys import OVERALL
from raypad._reporting import figures, plots, tables
from raypad._reporting.escaping import as_csv, as_key, as_latex, as_markdown
from raypad._reporting.formatting import HEADLINE
from raypad._reporting.leaderboard import Entry, Leaderboard
from raypad._reporting.page import MOST_SLICES
from raypad._reporting.report_table import Field, ReportTable
from raypad._runtime import files
from raypad._runtime.console import say
from raypad._store.runs import MOST_ROWS_COPIED
from raypad.results import Rates, Result

Files = Iterator[tuple[str, bytes]]


def det_figure(boards: Sequence[Leaderboard], axes: plots.Axes, ending: str) -> bytes:
    """One model's species, or else the models overlaid, with a panel for each board."""
    if len(boards) == 1 and len(boards[0].scored) == 1:
        board, entry = boards[0], boards[0].scored[0]
        title, drawn = f"{entry.name} on {board.title}", [plots.det_of_species(board, entry, OVERALL, axes)]
    else:
        title, drawn = (
            ", ".join(each.title for each in boards),
            [plots.det_of_models(each, OVERALL, axes) for each in boards],
        )
    return figures.draw(drawn, title, [ending])[ending]


def figure_files(board: Leaderboard, axes: plots.Axes, formats: Sequence[str]) -> Files:
    keys = board.rated[: MOST_SLICES + 1]
    drawn = {"det": (board.title, [plots.det_of_models(board, OVERALL, axes)])}
    if keys[1:]:
        drawn["det-slices"] = board.title, [plots.det_of_models(board, key, axes) for key in keys]
    for entry in board.scored:
        name = as_key(entry.name)
        drawn[f"models/{name}/det"] = entry.name, [plots.det_of_species(board, entry, key, axes) for key in keys]
        drawn[f"models/{name}/scores"] = entry.name, list(filter(None, [plots.distribution(board, entry)]))
    for name, (title, panels) in drawn.items():
        if panels := [each for each in panels if each.lines]:
            yield from ((f"figures/{name}.{end}", data) for end, data in figures.draw(panels, title, formats).items())


def table_files(board: Leaderboard) -> Files:
    written = {
        "leaderboard": [tables.ranking(board, key) for key in board.rated],
        "composition": [tables.composition(board)],
    }
    for name, each in written.items():
        yield f"tables/{name}.md", "\n".join(map(markdown, each)).encode()
        yield f"tables/{name}.tex", "\n".join(map(latex, each)).encode()
    yield "tables/leaderboard.csv", as_csv(_leaderboard_rows(board))
    yield "tables/rates.csv", as_csv(_rate_rows(board))


def _numbers(rates: Rates | None) -> list[float | None]:
    return [
        value
        for name in HEADLINE
        for value in ((rates.values()[name], *rates.intervals.get(name, (None, None))) if rates else (None,) * 3)
    ]


_NUMBERS = [f"{name}{end}" for name in HEADLINE for end in ("", "_low", "_high")]


def _leaderboard_rows(board: Leaderboard) -> Iterator[Sequence[object]]:
    yield [
        "by",
        "slice",
        "rank",
        "model",
        *_NUMBERS,
        "lead_is_real",
        "worst_species_av_rank",
        "failed",
        "seconds",
        "note",
    ]
    for key in board.rated:
        for each in board.standings(key):
            result = each.entry.result
            rates = None if result.unranked else each.rates
            worst = rates and rates.worst_species and rates.worst_species.av_rank
            yield [
                *key, each.rank, result.model, *_numbers(rates.pooled if rates else None),
                each.lead and each.lead.significant, worst, each.rates and each.rates.failed,
                result.execution.seconds_per_image, result.unranked or "baseline" * result.baseline,
            ]  # fmt: skip


def _rate_rows(board: Leaderboard) -> Iterator[Sequence[object]]:
    yield ["model", "by", "slice", "view", "species", "bona_fide", "attacks", *_NUMBERS]
    for entry in board.scored:
        slices = [((name, value), each) for name, of in entry.result.by.items() for value, each in of.items()]
        for key, each in [(OVERALL, entry.result.overall), *slices]:
            views = [("pooled", "", each.attacks, each.pooled), ("worst_species", "", each.attacks, each.worst_species)]
            views += [("species", name, each.labels[name], rates) for name, rates in each.species.items()]
            for view, name, attacks, rates in views:
                yield [entry.name, *key, view, name, each.bona_fide, attacks, *_numbers(rates)]


def matrix(boards: Sequence[Leaderboard]) -> bytes:
    """A row per rate and model, and a column per dataset. `dev_` rates are at the development set's EER threshold."""

    def values(result: Result) -> dict[str, float | None]:
        own, at = result.overall.pooled, result.overall.at.get("dev_eer")
        carried = {f"dev_{name}": getattr(at, name) for name in ("apcer", "bpcer", "hter")} if at else {}
        return {} if result.unranked else {name: getattr(own, name, None) for name in HEADLINE} | carried

    cells = [{entry.name: values(entry.result) for entry in board.entries} for board in boards]
    models = list(dict.fromkeys(model for of in cells for model in of))
    rates = dict.fromkeys(rate for of in cells for found in of.values() for rate in found)
    rows = [[rate, model, *(of.get(model, {}).get(rate) for of in cells)] for rate in rates for model in models]
    return as_csv([["rate", "model", *(board.title for board in boards)], *rows])


def _in_words(field: Field) -> str:
    return f"{field.text} ({field.small})" if field.small else field.text


def markdown(sheet: ReportTable) -> str:
    rows = [[text for each in row for text in (_in_words(each), *[""] * (each.span - 1))] for row in sheet.rows]
    head, *body = ("| " + " | ".join(map(as_markdown, row)) + " |" for row in (sheet.headers, *rows))
    rule = "|" + "".join("---|" if at < sheet.left else "--:|" for at in range(len(sheet.headers)))
    return "\n".join([f"### {as_markdown(sheet.title)}", "", head, rule, *body, ""])


def latex(sheet: ReportTable) -> str:
    """Needs booktabs. Small print gets a row of its own, which keeps the table narrow."""

    def cell(field: Field) -> str:
        return (
            as_latex(field.text) if field.span == 1 else rf"\multicolumn{{{field.span}}}{{l}}{{{as_latex(field.text)}}}"
        )

    lines = []
    for row in sheet.rows:
        lines.append(" & ".join(map(cell, row)) + r" \\")
        if any(each.small for each in row):
            lines.append(" & ".join(rf"{{\tiny {as_latex(each.small)}}}" for each in row) + r" \\")
    columns = "l" * sheet.left + "r" * (len(sheet.headers) - sheet.left)
    head = [rf"\caption{{{as_latex(sheet.title)}}}", rf"\begin{{tabular}}{{{columns}}}", r"\toprule"]
    head += [" & ".join(map(as_latex, sheet.headers)) + r" \\", r"\midrule"]
    end = [r"\bottomrule", r"\end{tabular}", r"\end{table*}", ""]
    return "\n".join([r"\begin{table*}\centering\footnotesize\setlength{\tabcolsep}{3pt}", *head, *lines, *end])


def score_files(board: Leaderboard) -> Files:
    for entry in board.entries:
        parts = files.list_files(entry.rows).values() if entry.rows else ()
        if not parts:
            if entry.result.images.total > MOST_ROWS_COPIED:
                say(f"No per-image scores for {entry.name}: a run keeps them up to {MOST_ROWS_COPIED:,} rows.")
            continue
        table = pa.concat_tables(pq.read_table(io.BytesIO(files.read(file.uri))) for file in parts)
        table, written = table.sort_by("filename") if "filename" in table.column_names else table, io.BytesIO()
        pq.write_table(table.replace_schema_metadata({"raypad.higher": entry.result.higher}), written)
        yield f"scores/{as_key(entry.name)}.parquet", written.getvalue()
        if "filename" in table.column_names:
            yield f"scores/{as_key(entry.name)}.csv", as_csv(_as_in_2024(entry, table))


def _as_in_2024(entry: Entry, table: pa.Table) -> Iterator[Sequence[object]]:
    """A higher score and the class 1 mean attack. The class is the model's own, or else at the report's threshold."""
    result, scores = entry.result, table["score"].to_numpy()
    threshold = result.thresholds[entry.threshold].value if entry.threshold else None
    decisions: list[object] = [None] * len(table)
    if "class" in result.thresholds:
        decisions = table["class"].to_pylist()
    elif threshold is not None:
        decisions = (np.isnan(scores) | ((scores >= threshold) == (result.higher == "attack"))).astype(int).tolist()
    towards_attack = scores if result.higher == "attack" else 0.0 - scores
    yield ["filename", "score", "class"]
    yield from zip(
        table["filename"].to_pylist(), pa.array(towards_attack, from_pandas=True).to_pylist(), decisions, strict=True
    )
