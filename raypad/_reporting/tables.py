"""The tables of a PAD report. Rates show as percentages."""

from collections.abc import Callable, Sequence

from raypad._metrics.keys import AV_RANK, DEVELOPMENT_EER, EER, OVERALL, SliceKey
from raypad._metrics.ranking import paired_gap
from raypad._reporting import formatting
from raypad._reporting.formatting import HEADLINE, percent, rate_name, span
from raypad._reporting.leaderboard import Entry, Leaderboard, Standing, slice_title
from raypad._reporting.report_table import Field, ReportTable, errors_of, shaded
from raypad.results import Rates, Result, Slice

_LEADERBOARD_RATES = ("av_rank", "eer", "bpcer10", "bpcer20", "bpcer100")


def ranking(leaderboard: Leaderboard, key: SliceKey, *, narrow: bool = False) -> ReportTable:
    """The models in order of rank on one slice.

    A `narrow` table, for the terminal, has no leads and no timings, and counts failures only if there are any.
    """
    headers = list(map(rate_name, _LEADERBOARD_RATES))
    if narrow:
        title = f"{leaderboard.title}: all attacks pooled (%, lower is better)"
        headers.append("Worst species")
        if any(entry.result.images.failed for entry in leaderboard.scored):
            headers.append("Failed")
    else:
        title = slice_title(key)
        headers += ["Lead over next", "Worst species", "Failed", "ms per image"]

    rows = []
    for standing in leaderboard.standings(key):
        result = standing.entry.result
        rank = "base" if result.baseline else str(standing.rank or "-")
        if standing.rates and not result.unranked:
            by_header = _leaderboard_fields(standing, standing.rates)
            fields = [by_header[header] for header in headers]
        elif narrow:
            fields = [Field("N/A", span=len(headers))]
        else:
            fields = [Field(f"N/A: {result.unranked or 'No such slice in its run.'}", span=len(headers))]
        rows.append([Field(rank), Field(standing.entry.name), *fields])
    return ReportTable(title, ["Rank", "Model", *headers], rows, text_columns=2)


def _leaderboard_fields(standing: Standing, slice_: Slice) -> dict[str, Field]:
    fields = {rate_name(rate): _rate_field(slice_.pooled, rate) for rate in _LEADERBOARD_RATES}
    seconds = standing.entry.result.execution.seconds_per_image
    return fields | {
        "Lead over next": _lead_field(standing),
        "Worst species": _worst_species_field(slice_),
        "Failed": Field(f"{slice_.failed:,}"),
        "ms per image": Field(f"{1000 * seconds:,.1f}" if seconds else "-"),
    }


def _rate_field(rates: Rates | None, rate: str) -> Field:
    """A rate above its interval."""
    strong = rate == AV_RANK
    if rates is None:
        return Field("-", strong=strong)
    return Field(percent(rates.values().get(rate)), small_print=span(rates.intervals.get(rate)), strong=strong)


def _lead_field(standing: Standing) -> Field:
    if standing.lead is None:
        return Field("-")
    verdict = "real" if standing.lead.significant else "may be chance"
    return Field(percent(standing.lead.difference), small_print=verdict)


def _worst_species_field(slice_: Slice) -> Field:
    if slice_.worst_species is None:
        return Field("-")
    av_ranks = {species: rates.av_rank for species, rates in slice_.species.items() if rates}
    worst = max(av_ranks, key=av_ranks.__getitem__, default="")
    return Field(percent(slice_.worst_species.av_rank), small_print=worst)


def gaps(leaderboard: Leaderboard) -> ReportTable | None:
    """The paired gap between every two models, or None where no two can be paired."""
    rows = []
    has_gap = False
    for entry in leaderboard.scored:
        fields = [_gap_field(entry, other) for other in leaderboard.scored]
        has_gap |= any(field.text for field in fields)
        rows.append([Field(entry.name), *fields])
    if not has_gap:
        return None
    return ReportTable("AV_rank of the row minus that of the column", ["", *_names(leaderboard.scored)], rows)


def _gap_field(entry: Entry, other: Entry) -> Field:
    comparison = None if entry is other else paired_gap(entry.contender(), other.contender())
    if comparison is None:
        return Field("")
    star = "*" if comparison.significant else ""
    return Field(
        percent(comparison.difference) + star, small_print=span(comparison.interval), strong=comparison.significant
    )


def _names(entries: Sequence[Entry]) -> list[str]:
    return [entry.name for entry in entries]


def by_slice(leaderboard: Leaderboard, breakdown: str) -> ReportTable:
    """Pooled AV_rank, with a row per slice and a column per model."""
    rows = []
    for key in leaderboard.rated:
        slice_breakdown, value = key
        if slice_breakdown == breakdown:
            fields = [_pooled_field(entry.slice(key), AV_RANK) for entry in leaderboard.scored]
            rows.append([Field(value), *fields])
    return ReportTable(f"AV_rank by {breakdown}", ["", *_names(leaderboard.scored)], rows)


def _pooled_field(slice_: Slice | None, rate: str) -> Field:
    if slice_ is None or slice_.pooled is None:
        return Field("-")
    return shaded(slice_.pooled.values()[rate])


def species(entry: Entry) -> ReportTable:
    overall = entry.result.overall
    computed = overall.pooled.values() if overall.pooled else HEADLINE
    names = list(dict.fromkeys([AV_RANK, *computed]))
    views = [("all attacks", overall.pooled), *overall.species.items(), ("worst species", overall.worst_species)]
    rows = []
    for title, rates in views:
        rows.append([Field(title), *(_rate_field(rates, name) for name in names)])
    return ReportTable("By attack species", ["", *map(rate_name, names)], rows)


def errors(leaderboard: Leaderboard, entry: Entry, threshold: str) -> ReportTable:
    """The heat map: what one threshold lets through and turns away, in each slice."""
    all_species = list(entry.result.overall.species)
    slices = {OVERALL: entry.result.overall}
    for breakdown in leaderboard.breakdowns:
        slices |= {(breakdown, value): slice_ for value, slice_ in entry.result.by.get(breakdown, {}).items()}

    rows = []
    for key, slice_ in slices.items():
        at_threshold = slice_.at[threshold]
        by_species = [at_threshold.species_counts.get(name) for name in all_species]
        counts = [at_threshold.bona_fide, at_threshold.attacks, *by_species]
        rows.append([Field(slice_title(key)), *map(errors_of, counts)])
    headers = ["", "BPCER", "APCER, all attacks", *(f"APCER, {name}" for name in all_species)]
    return ReportTable(f"Errors at the {formatting.threshold_name(threshold)} threshold", headers, rows)


def thresholds(entry: Entry) -> ReportTable:
    rows = [_threshold_row(entry.result, name) for name in entry.result.overall.at]
    headers = ["Threshold", "Rule", "APCER", "BPCER", "ACER", "HTER", "FDR", "GARBE"]
    return ReportTable("Thresholds", headers, rows, text_columns=2)


def _threshold_row(result: Result, name: str) -> list[Field]:
    at_threshold = result.overall.at[name]
    differential = result.differentials.get("country", {}).get(name)
    return [
        Field(formatting.threshold_name(name), small_print=result.thresholds[name].source),
        Field(formatting.rule(result, name)),
        Field(percent(at_threshold.apcer), small_print=span(at_threshold.attacks.interval)),
        Field(percent(at_threshold.bpcer), small_print=span(at_threshold.bona_fide.interval)),
        Field(percent(at_threshold.acer)),
        Field(percent(at_threshold.hter)),
        Field(f"{differential.fdr:.3f}" if differential else "-"),
        Field(f"{differential.garbe:.3f}" if differential else "-"),
    ]


def composition(leaderboard: Leaderboard) -> ReportTable:
    labels = list(leaderboard.overall.labels)
    rows = []
    for key, slice_ in ({OVERALL: leaderboard.overall} | leaderboard.slices).items():
        counts = [slice_.labels.get(label, 0) for label in labels]
        counts.append(slice_.bona_fide + slice_.attacks)
        rows.append([Field(slice_title(key)), *(Field(f"{count:,}") for count in counts)])
    title = f"{formatting.unit_of(leaderboard.entries[0].result).capitalize()}s"
    return ReportTable(title, ["", *map(formatting.label_name, labels), "total"], rows)


def non_response(leaderboard: Leaderboard) -> ReportTable:
    all_species: dict[str, None] = {}
    for entry in leaderboard.entries:
        all_species |= dict.fromkeys(entry.result.overall.apnrr)

    rows = []
    for entry in leaderboard.entries:
        overall = entry.result.overall
        failures = ", ".join(f"{count:,} {kind}" for kind, count in entry.result.images.reasons.items())
        rates = [overall.bpnrr, *(overall.apnrr.get(name) for name in all_species)]
        rows.append([Field(entry.name), Field(failures or "none"), *(Field(percent(rate)) for rate in rates)])
    headers = ["Model", "Failures", "BPNRR", *(f"APNRR, {name}" for name in all_species)]
    return ReportTable("Non-response", headers, rows, text_columns=2)


def matrices(leaderboards: Sequence[Leaderboard]) -> list[ReportTable]:
    """Models by datasets: at each dataset's own thresholds, and at the one carried from a development set."""
    eer = _matrix("EER, at each dataset's own threshold (%)", leaderboards, lambda overall: _pooled_field(overall, EER))
    tables = [av_rank_matrix(leaderboards), eer]
    if any(DEVELOPMENT_EER in entry.result.thresholds for leaderboard in leaderboards for entry in leaderboard.entries):
        tables.append(_matrix("HTER, at the development set's EER threshold (%)", leaderboards, _carried_hter_field))
    return tables


def av_rank_matrix(leaderboards: Sequence[Leaderboard]) -> ReportTable:
    return _matrix("AV_rank (%)", leaderboards, lambda overall: _pooled_field(overall, AV_RANK))


def _carried_hter_field(overall: Slice) -> Field:
    carried = overall.at.get(DEVELOPMENT_EER)
    if carried is None:
        return Field("-")
    return shaded(carried.hter, small_print=f"APCER {percent(carried.apcer)}, BPCER {percent(carried.bpcer)}")


def _matrix(title: str, leaderboards: Sequence[Leaderboard], field_of: Callable[[Slice], Field]) -> ReportTable:
    models: dict[str, None] = {}
    for leaderboard in leaderboards:
        models |= dict.fromkeys(standing.entry.name for standing in leaderboard.standings(OVERALL))

    rows = [[Field(model)] for model in models]
    for leaderboard in leaderboards:
        ranked = {entry.name: entry.result.overall for entry in leaderboard.scored}
        for model, row in zip(models, rows, strict=True):
            row.append(field_of(ranked[model]) if model in ranked else Field("N/A"))
    return ReportTable(title, ["", *(leaderboard.title for leaderboard in leaderboards)], rows)
