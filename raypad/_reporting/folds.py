"""The table of a cross-validation: a row for each fold, and then their mean and spread."""

from collections.abc import Sequence

from raypad._metrics.keys import DEVELOPMENT_EER
from raypad._reporting.formatting import HEADLINE, percent, rate_name
from raypad._reporting.leaderboard import Entry
from raypad._reporting.report_table import Field, ReportTable, shaded
from raypad.results import CrossValidation, Spread

_CARRIED_RATES = {f"{DEVELOPMENT_EER}/{rate}": rate.upper() for rate in ("apcer", "bpcer", "hter")}

EXPLANATION = (
    "APCER, BPCER and HTER are at the EER threshold of the fold's validation images, as they would be in use. "
    "The other rates choose their thresholds on the held-out images. Every fold counts alike in the mean."
)


def fold_tables(entries: Sequence[Entry]) -> list[ReportTable]:
    """One for each cross-validation among the runs of these entries."""
    entry_by_run = {entry.run.run: entry for entry in entries}
    return [fold_table(entry.run.crossval, entry.name) for entry in entry_by_run.values() if entry.run.crossval]


def fold_table(crossval: CrossValidation, model: str) -> ReportTable:
    # The names with a slash are those at other thresholds, which each fold's own tables show.
    asked_for = [name for name in crossval.summary if "/" not in name and name not in (*HEADLINE, "auc")]
    headers = _CARRIED_RATES | {name: rate_name(name) for name in (*HEADLINE, *asked_for)}

    rows = []
    for fold in crossval.folds:
        counts = [Field(f"{count:,}") for count in (fold.training_images, fold.test_images)]
        rows.append([Field(fold.held_out), *counts, *(shaded(fold.rates.get(name)) for name in headers)])
    if len(crossval.folds) > 1:
        rows += _summary_rows([crossval.summary.get(name) for name in headers], len(crossval.folds))
    title = f"{model}, with each {crossval.hold_out} held out in turn (%, lower is better)"
    return ReportTable(title, ["Held out", "Trained on", "Tested on", *headers.values()], rows, note=EXPLANATION)


def _summary_rows(spreads: Sequence[Spread | None], folds: int) -> list[list[Field]]:
    means = [_mean_field(spread, folds) for spread in spreads]
    deviations = [Field(percent(spread.standard_deviation if spread else None)) for spread in spreads]
    no_counts = [Field(""), Field("")]
    return [[Field("Mean", strong=True), *no_counts, *means], [Field("Standard deviation"), *no_counts, *deviations]]


def _mean_field(spread: Spread | None, folds: int) -> Field:
    if spread is None:
        return Field("-")
    small_print = f"{spread.folds} of {folds} folds" if spread.folds < folds else ""
    return Field(percent(spread.mean), small_print=small_print, strong=True)
