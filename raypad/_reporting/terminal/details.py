"""What `--verbose` adds for each model: its rates by species and by slice, and its errors at thresholds."""

from collections.abc import Sequence

from raypad._metrics.keys import DEVELOPMENT_EER, EER, OWN_DECISIONS, ThresholdKey, ThresholdKind
from raypad._metrics.ranking import has_scores
from raypad._reporting import crop_table, formatting, terminal
from raypad._reporting.formatting import HEADLINE, percent, rate_name
from raypad._reporting.leaderboard import informative_breakdowns
from raypad._runtime.console import counted
from raypad.results import Rates, Result, Slice


def show_details(result: Result) -> None:
    if not has_scores(result):
        return
    _show_rates(result)
    if whole_frames := crop_table.whole_frames([result]):
        terminal.show_table(whole_frames)
    _show_work(result)
    for threshold in _thresholds_to_show(result):
        _show_errors(result, threshold)


def _show_rates(result: Result) -> None:
    overall = result.overall
    computed = overall.pooled.values() if overall.pooled else {}
    names = list(dict.fromkeys([*HEADLINE, "auc", *computed]))

    def row(title: str, bona_fide: int, attacks: int, rates: Rates | None) -> list[str]:
        return [title, f"{bona_fide:,}", f"{attacks:,}", *_percentages(rates, names)]

    rows = [row("all attacks", overall.bona_fide, overall.attacks, overall.pooled)]
    for species, rates in overall.species.items():
        rows.append(row(f"  {species}", overall.bona_fide, overall.labels[species], rates))
    rows.append(["worst species", "", "", *_percentages(overall.worst_species, names)])
    has_unrated_slice = False
    for breakdown, slices in informative_breakdowns(result.by).items():
        rows.append([f"by {breakdown}"])
        for value, slice_ in slices.items():
            rows.append(row(f"  {value}", slice_.bona_fide, slice_.attacks, slice_.pooled))
            has_unrated_slice |= slice_.pooled is None

    title = f"{result.model} on {result.dataset} (%; lower is better, except for AUC)"
    terminal.table(title, ["", "bona fide", "attacks", *map(rate_name, names)], rows)
    terminal.line("Each row chooses its own thresholds. The errors at one threshold for all follow.", "dim")
    if has_unrated_slice:
        terminal.line("A dash marks a slice that lacks bona fide images or attacks.", "dim")


def _percentages(rates: Rates | None, names: Sequence[str]) -> list[str]:
    values = rates.values() if rates else {}
    return [percent(values.get(name)) for name in names]


def _show_work(result: Result) -> None:
    execution = result.execution
    if execution.scored or execution.reused:
        duration = f" in {execution.seconds:.0f} s" if execution.scored else ""
        terminal.line(f"Scored {counted(execution.scored, 'image')}{duration}; reused {execution.reused:,}.", "dim")


def _thresholds_to_show(result: Result) -> list[str]:
    """Those that were not fitted to these images, or else the EER's."""
    chosen_elsewhere = [
        name
        for name in result.thresholds
        if name in (DEVELOPMENT_EER, OWN_DECISIONS) or ThresholdKey.parse(name).kind is ThresholdKind.GIVEN
    ]
    if chosen_elsewhere:
        return chosen_elsewhere
    return [EER] if EER in result.thresholds else []


def _show_errors(result: Result, threshold: str) -> None:
    all_species = list(result.overall.species)

    def row(title: str, slice_: Slice) -> list[str]:
        errors = slice_.at[threshold]
        by_species = [errors.species.get(species) for species in all_species]
        rates = [errors.bpcer, errors.apcer, errors.acer, errors.hter, *by_species]
        return [title, *map(percent, rates)]

    rows = [row("all", result.overall)]
    for slices in informative_breakdowns(result.by).values():
        rows += [row(f"  {value}", slice_) for value, slice_ in slices.items()]
    title = f"{result.model} at {formatting.at_threshold(threshold)} (%; {formatting.rule(result, threshold)})"
    species_headers = [f"APCER\n{species}" for species in all_species]
    terminal.table(title, ["", "BPCER", "APCER", "ACER", "HTER", *species_headers], rows)

    for breakdown, by_threshold in result.differentials.items():
        if differential := by_threshold.get(threshold):
            terminal.line(f"By {breakdown}: FDR {differential.fdr:.3f}, GARBE {differential.garbe:.3f}.", "dim")
