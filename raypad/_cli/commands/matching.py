import click

from raypad import matching
from raypad._cli import runs
from raypad._cli.flags import command
from raypad._matching import opening, report_tables
from raypad._reporting import summaries, terminal
from raypad._reporting.formatting import resampling
from raypad._reporting.terminal.summary import show_answer, show_warnings, with_direction
from raypad.matching_results import MatchingResult, MatchingRun


def build() -> click.Command:
    return command(matching.MatchingConfig, _run, argument="scores", switches=runs.SWITCHES)


def _run(config: matching.MatchingConfig, *, json: bool, verbose: bool) -> None:
    def show(run: MatchingRun) -> None:
        _show(run, verbose=verbose, with_slices=runs.asks_for_slices(config))

    runs.run_and_print(lambda: matching.matching(config), show, out=config.out, json=json)


def _show(run: MatchingRun, *, verbose: bool, with_slices: bool) -> None:
    for result in run.results:
        terminal.line(f"\n{result.model}: a higher score means {result.higher}", "bold underline")
        for sentence in report_tables.label_sentences(result):
            terminal.line(sentence)
        if verbose:
            for table in report_tables.details(result):
                terminal.show_table(table)
        else:
            _show_briefly(result, with_slices=with_slices)

    show_answer(opening.answer(run.results))
    _show_overview(run, with_intervals=verbose or len(run.results) == 1)
    for result in run.results:
        if weakest := summaries.of_weakest_matching_slice(result):
            terminal.line(weakest)
    show_warnings(opening.warnings(run.results))
    if not verbose:
        terminal.line("\nAdd --verbose for every table.", "dim")


def _show_briefly(result: MatchingResult, *, with_slices: bool) -> None:
    for table in report_tables.summary(result, with_slices=with_slices):
        terminal.show_table(table.without_small_print())


def _show_overview(run: MatchingRun, *, with_intervals: bool) -> None:
    overview = with_direction(report_tables.overview(run.results))
    if not with_intervals:
        terminal.show_table(overview.without_small_print())
        return
    terminal.show_table(overview)
    if method := resampling(run.results[0]):
        terminal.line(method, "dim")
