"""The screen that a PAD run ends with."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from raypad._metrics.keys import AV_RANK, OVERALL
from raypad._reporting import changes, folds, formatting, notes, opening, robustness, summaries, tables, terminal
from raypad._reporting.lead import lead_of
from raypad._reporting.leaderboard import Leaderboard, clean_results, leaderboards_of_run
from raypad._reporting.report_table import ReportTable
from raypad._reporting.terminal import requested
from raypad._reporting.terminal.details import show_details
from raypad.results import Change, Comparison, Result, Run

# Without --verbose, only this many of a leaderboard's first models get a line about their weakest slice.
_MOST_MODELS_EXPLAINED = 5


def show_run(run: Run, *, verbose: bool = False, with_slices: bool = False) -> None:
    """About one screen, unless `verbose`. `with_slices` adds a table of the slices."""
    leaderboards = leaderboards_of_run(run)
    datasets = list(dict.fromkeys(result.dataset for result in run.results))
    if verbose:
        for result in clean_results(run):
            show_details(result)

    terminal.line()
    for sentence in summaries.of_what_was_scored(run.results):
        terminal.line(sentence)
    for dataset in datasets:
        results = [result for result in clean_results(run) if result.dataset == dataset]
        for sentences_of in (notes.of_clips, notes.of_labels):
            _show_shared(results, sentences_of, name_dataset=len(datasets) > 1)
    answer = opening.answer(leaderboards)
    show_answer(answer)
    if len(datasets) == 1 or verbose:
        for leaderboard in leaderboards:
            _show_leaderboard(run, leaderboard, verbose=verbose)
    if run.crossval:
        terminal.show_table(folds.fold_table(run.crossval, run.results[0].model))
    elif len(datasets) > 1:
        _show_matrices(leaderboards, verbose=verbose)
    if len(leaderboards) > len(datasets):
        terminal.line("These models were scored on different images, so they are not all ranked together.", "yellow")
    _show_weakest(leaderboards, said=" ".join(answer.paragraphs), verbose=verbose)

    for leaderboard in leaderboards:
        for table in requested.thresholds(leaderboard):
            terminal.show_table(table)
        if with_slices and not verbose:
            terminal.show_table(requested.slices(leaderboard))
    _show_perturbations(leaderboards, verbose=verbose)
    for dataset in datasets:
        _show_changes([change for change in run.changes if change.dataset == dataset], verbose=verbose)

    _show_remarks(run, verbose=verbose, name_datasets=len(datasets) > 1)
    terminal.line()
    if not verbose:
        terminal.line("Add --verbose for every species, slice and interval.", "dim")


def show_answer(answer: opening.Answer) -> None:
    """The words that the page opens with."""
    terminal.line(f"\n{answer.headline}", "bold")
    for paragraph in answer.paragraphs:
        terminal.line(paragraph)


def with_direction(table: ReportTable) -> ReportTable:
    """For a table of error rates, which could otherwise be read as accuracies."""
    return replace(table, title=table.title.replace("(%)", "(%, lower is better)"))


def _show_shared(results: Sequence[Result], sentences_of: Callable[[Result], list[str]], *, name_dataset: bool) -> None:
    """What `sentences_of` says of one dataset's results. Models are named only if it differs among them."""
    sentences = notes.shared_notes({result.model: sentences_of(result) for result in results})
    for sentence, models in sentences.items():
        subjects = [models] if len(sentences) > 1 else []
        if name_dataset:
            subjects.append(results[0].dataset)
        terminal.line(f"{' on '.join(subjects)}: {sentence}" if subjects else sentence)


def _show_leaderboard(run: Run, leaderboard: Leaderboard, *, verbose: bool) -> None:
    with_intervals = verbose or len(leaderboard.entries) == 1
    table = tables.ranking(leaderboard, OVERALL, narrow=True)
    terminal.show_table(table if with_intervals else table.without_small_print())
    if with_intervals:
        methods = [formatting.resampling(entry.result) for entry in leaderboard.scored]
        for method in dict.fromkeys(filter(None, methods)):
            terminal.line(method, "dim")
    if verbose:
        for gap in _gaps_between_neighbours(run, leaderboard):
            terminal.line(summaries.of_gap(gap))


def _gaps_between_neighbours(run: Run, leaderboard: Leaderboard) -> list[Comparison]:
    dataset = leaderboard.entries[0].result.dataset
    gaps = {(gap.model, gap.other): gap for gap in run.comparisons if gap.dataset == dataset and gap.rate == AV_RANK}
    neighbours = pairwise(entry.name for entry in leaderboard.scored)
    return [gaps[pair] for pair in neighbours if pair in gaps]


def _show_matrices(leaderboards: Sequence[Leaderboard], *, verbose: bool) -> None:
    for matrix in tables.matrices(leaderboards) if verbose else [tables.av_rank_matrix(leaderboards)]:
        terminal.show_table(with_direction(matrix))


def _show_weakest(leaderboards: Sequence[Leaderboard], *, said: str, verbose: bool) -> None:
    """What the answer has `said` of the best model is not said again."""
    several = len(leaderboards) > 1
    most_models = 1 if several else _MOST_MODELS_EXPLAINED
    sentences = []
    for leaderboard in leaderboards:
        explained = leaderboard.scored if verbose else leaderboard.scored[:most_models]
        lead = lead_of(leaderboard)
        for entry in explained:
            weakest = summaries.of_weakest(entry.result)
            was_said = lead is not None and entry is lead.best and weakest in said
            if weakest and not was_said:
                subject = f"{entry.name} on {leaderboard.title}" if several else entry.name
                sentences.append(f"  {subject}, at {formatting.at_threshold(entry.threshold or '')}, {weakest}.")
    if sentences:
        terminal.line("\nWeakest species and slices", "bold")
        terminal.line("\n".join(sentences))


def _show_perturbations(leaderboards: Sequence[Leaderboard], *, verbose: bool) -> None:
    shown = [table for leaderboard in leaderboards for table in robustness.tables_of(leaderboard, narrow=not verbose)]
    for table in shown:
        # They all have the same note.
        terminal.show_table(table if table is shown[-1] else replace(table, note=""))


def _show_changes(dataset_changes: Sequence[Change], *, verbose: bool) -> None:
    if not dataset_changes:
        return
    first = dataset_changes[0]
    terminal.line(f"\n{first.dataset} since run {first.previous_run}", "bold")
    terminal.line("\n".join(summaries.of_changes(dataset_changes)))
    if not verbose:
        dataset_changes = [changes.headline_of(change) for change in dataset_changes]
    for table in changes.tables_of(dataset_changes):
        terminal.show_table(table)


def _show_remarks(run: Run, *, verbose: bool, name_datasets: bool) -> None:
    """Drift, time, warnings and failed gates: the most pressing comes last, where the eye is."""
    for result in run.results:
        if result.drift and (verbose or result.drift.changed):
            subject = f"{result.model} on {result.dataset}" if name_datasets else result.model
            terminal.line(f"{subject}: {summaries.of_drift(result.drift)}", "dim")
    if verbose:
        for sentence in summaries.of_time(run.results):
            terminal.line(sentence, "dim")
    show_warnings(notes.warnings_of(clean_results(run)))

    failed_gates = [gate for gate in run.gates if not gate.passed]
    if failed_gates:
        terminal.line()
    for gate in failed_gates:
        terminal.line(f"Gate failed for {formatting.gate_subject(gate)}: {gate.message}", "red")


def show_warnings(subjects_by_warning: Mapping[str, str]) -> None:
    if subjects_by_warning:
        terminal.line()
    for warning, subjects in subjects_by_warning.items():
        terminal.line(f"{subjects}: {warning}", "yellow")
