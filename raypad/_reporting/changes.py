"""Tables of how a `rescore` run differs from the one before."""

from collections.abc import Sequence

from raypad._metrics.keys import main_threshold
from raypad._reporting.formatting import HEADLINE, percent, rate_name, threshold_name
from raypad._reporting.leaderboard import Leaderboard
from raypad._reporting.report_table import Field, ReportTable, errors_of
from raypad.results import Change, Movement

_MOST_ROWS_PER_MODEL = 12
_VIEW_TITLES = {"pooled": "all attacks", "worst_species": "worst species"}


def changes_of(leaderboard: Leaderboard) -> list[Change]:
    changes = []
    for entry in leaderboard.entries:
        for change in entry.run.changes:
            if change.model == entry.name and change.dataset == entry.result.dataset:
                changes.append(change)
    return changes


def headline_of(change: Change) -> Change:
    """Only how the overall pooled rates moved, and the new images at one threshold."""
    movements = [movement for movement in change.movements if not movement.slice and movement.view == "pooled"]
    threshold = main_threshold(change.new_images)
    new_images = {threshold: change.new_images[threshold]} if threshold else {}
    return change.model_copy(update={"movements": movements, "new_images": new_images})


def tables_of(changes: Sequence[Change]) -> list[ReportTable]:
    tables = [_new_images(changes), _moved_rates(changes)]
    return [table for table in tables if table.rows]


def _new_images(changes: Sequence[Change]) -> ReportTable:
    all_species: dict[str, None] = {}
    for change in changes:
        for errors in change.new_images.values():
            all_species |= dict.fromkeys(errors.species)

    rows = []
    for change in changes:
        for threshold, errors in change.new_images.items():
            by_species = [errors.species_counts.get(species) for species in all_species]
            counts = [errors.bona_fide, errors.attacks, *by_species]
            rows.append([Field(change.model), Field(threshold_name(threshold)), *map(errors_of, counts)])
    headers = ["Model", "Threshold", "BPCER", "APCER", *(f"APCER, {species}" for species in all_species)]
    title = "The new images alone, at the previous run's thresholds (%)"
    return ReportTable(title, headers, rows, text_columns=2, name_columns=2)


def _moved_rates(changes: Sequence[Change]) -> ReportTable:
    rows = []
    for change in changes:
        rows += _moved_rows(change)[:_MOST_ROWS_PER_MODEL]
    headers = ["Model", "Images", *map(rate_name, HEADLINE)]
    return ReportTable("Rates that moved (%)", headers, rows, text_columns=2, name_columns=2)


def _moved_rows(change: Change) -> list[list[Field]]:
    """All images in every view, and slices in the pooled view only. results.json has every movement."""
    by_row: dict[tuple[str, str], dict[str, Movement]] = {}
    for movement in change.movements:
        if not movement.slice or movement.view == "pooled":
            by_row.setdefault((movement.slice, movement.view), {})[movement.rate] = movement

    rows = []
    for (slice_name, view), by_rate in by_row.items():
        title = slice_name or _VIEW_TITLES.get(view, view)
        fields = [_movement_field(by_rate.get(rate)) for rate in HEADLINE]
        rows.append([Field(change.model), Field(title), *fields])
    return rows


def _movement_field(movement: Movement | None) -> Field:
    if movement is None:
        return Field("same")
    if movement.before is None:
        small_print = "new"
    elif movement.after is None:
        small_print = f"was {percent(movement.before)}"
    else:
        small_print = f"{100 * (movement.after - movement.before):+.2f}"
    return Field(percent(movement.after), small_print=small_print)
