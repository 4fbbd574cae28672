"""What a PAD result and a run show in a notebook."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from raypad._metrics.curve import Curve
from raypad._metrics.detail import Detail, SliceDetail, Trace
from raypad._metrics.keys import OVERALL
from raypad._reporting import folds, formatting, notes, opening, paper_tables, plots, robustness, summaries, tables
from raypad._reporting.display import Block, Figure
from raypad._reporting.leaderboard import (
    Entry,
    Leaderboard,
    clean_results,
    entries_of,
    informative_breakdowns,
    leaderboards_of,
)
from raypad._reporting.report_table import ReportTable
from raypad._reporting.tracked_runs import result_title
from raypad._store.runs import StoredRun
from raypad.results import Result, Run

_MOST_ROWS = 20
_NO_PLOT = "results.json has no curves. raypad.report.read_run() reads a stored run with them."


def of_result(result: Result) -> Iterator[Block]:
    run = Run(run="", status="ok", gates=[], results=[result], created="")
    entry = Entry(result, _detail_of_result(result), run, rows=None)
    yield " ".join(summaries.of_what_was_scored([result]))
    yield from (f"Warning: {warning}" for warning in notes.warnings_of([result]))
    if result.overall.pooled:
        title = f"{result_title(result)} (%; lower is better, except for AUC)"
        yield replace(tables.species(entry), title=title)
        yield formatting.resampling(result)
    if entry.detail.overall.pooled:
        yield det_of(entry)
    elif result.overall.pooled:
        yield _NO_PLOT
    if result.thresholds:
        yield tables.thresholds(entry)
    if entry.threshold and informative_breakdowns(result.by):
        yield _errors_by_slice(entry, entry.threshold)


def _errors_by_slice(entry: Entry, threshold: str) -> ReportTable:
    table = tables.errors(Leaderboard("", [entry]), entry, threshold)
    if len(table.rows) <= _MOST_ROWS:
        return table
    note = f"{table.note} These are the first {_MOST_ROWS} rows of {len(table.rows):,}; to_pandas() has them all."
    return replace(table, rows=table.rows[:_MOST_ROWS], note=note)


def det_of(entry: Entry) -> Figure:
    """One model's curves: for all attacks, and for each species."""
    plot = plots.det_of_species(Leaderboard("", [entry]), entry, OVERALL, "normal")
    return Figure(plot, result_title(entry.result))


def of_run(run: Run) -> Iterator[Block]:
    details = [_detail_of_result(result) for result in run.results]
    leaderboards = leaderboards_of(entries_of([StoredRun(run, details, None)]))
    answer = opening.answer(leaderboards)
    yield " ".join([answer.headline, *answer.paragraphs])
    yield " ".join(summaries.of_what_was_scored(run.results))
    for gate in run.gates:
        if not gate.passed:
            yield f"Gate failed for {formatting.gate_subject(gate)}: {gate.message}"
    for warning, subjects in notes.warnings_of(clean_results(run)).items():
        yield f"Warning: {subjects}: {warning}"

    if run.crossval:
        yield folds.fold_table(run.crossval, run.results[0].model)
    else:
        for leaderboard in leaderboards:
            ranking = paper_tables.ranking(leaderboard, OVERALL)
            if len(leaderboard.entries) > 1:
                ranking = ranking.without_intervals()
            yield ranking.table
            yield ranking.caption
            yield from robustness.tables_of(leaderboard)

    for leaderboard in leaderboards:
        if len(leaderboard.scored) == 1:
            yield det_of(leaderboard.scored[0])
        else:
            yield Figure(plots.det_of_models(leaderboard, OVERALL, "normal"), leaderboard.title)
    if any(result.overall.pooled and not _detail_of_result(result).overall.pooled for result in run.results):
        yield _NO_PLOT


def _detail_of_result(result: Result) -> Detail:
    return result._curves.stored or detail_of(result._curves.by_species)


def detail_of(curves: Mapping[str | None, Curve]) -> Detail:
    """A result's own curves, in the form that plots take."""
    traces = {}
    for species, curve in curves.items():
        rejected = curve.bona_fide - curve.bona_fide_accepted
        traces[species] = Trace(attacks_accepted=curve.attacks_accepted.tolist(), bona_fide_rejected=rejected.tolist())
    of_species = {species: trace for species, trace in traces.items() if species is not None}
    return Detail(overall=SliceDetail(pooled=traces.get(None), species=of_species))
