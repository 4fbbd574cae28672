"""The tables of a PAD report. Rates show as percentages."""

from collections.abc import Callable, Mapping, Sequence

from raypad._metrics.keys import AV_RANK, DEVELOPMENT_EER, EER, OVERALL, SliceKey
from raypad._metrics.ranking import paired_gap
from raypad._reporting import formatting
from raypad._reporting.formatting import HEADLINE, percent, rate_name, span
from raypad._reporting.leaderboard import Entry, Leaderboard, Standing, slice_title
from raypad._reporting.report_table import Field, ReportTable, errors_of, shaded
from raypad.results import Rates, Result, Slice

_LEADERBOARD_RATES = ("av_rank", "eer", "bpcer10", "bpcer20", "bpcer100")
_REFITTED = (
    "Here each {0} gets thresholds of its own, refitted to its images. A deployed model has one threshold for all, "
    "so its errors on a {0} can be far higher."
)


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
        title = f"{slice_title(key)}: error rates in %, lower is better"
        if len(leaderboard.scored) > 1:
            headers.append("Lead over next")
        headers += ["Worst species", "Failed"]
        if any(entry.result.execution.seconds_per_image for entry in leaderboard.scored):
            headers.append("ms per image")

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
    note = "" if key == OVERALL else _REFITTED.format("slice")
    return ReportTable(title, ["Rank", "Model", *headers], rows, text_columns=2, name_columns=2, note=note)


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
    worst = slice_.worst_species
    return Field(percent(worst.av_rank), small_print=span(worst.intervals.get(AV_RANK)))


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
    headers = ["Model", *_names(leaderboard.scored)]
    note = "* The paired 95% interval leaves out 0. There is no correction for the number of pairs."
    return ReportTable("AV_rank of the row minus that of the column, in points", headers, rows, note=note)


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


def errors_by_slice(leaderboard: Leaderboard, breakdown: str) -> list[ReportTable]:
    """BPCER and APCER at each model's main threshold, with a row per slice and a column per model."""
    thresholds = {entry.name: entry.threshold for entry in leaderboard.scored if entry.threshold}
    rejected: dict[str, list[Field]] = {}
    accepted: dict[str, list[Field]] = {}
    for value in leaderboard.breakdowns[breakdown]:
        rejected[value] = []
        accepted[value] = []
        for entry in leaderboard.scored:
            slice_ = entry.slice((breakdown, value))
            errors = slice_.at[entry.threshold] if slice_ and entry.threshold else None
            rejected[value].append(errors_of(errors.bona_fide if errors else None))
            accepted[value].append(errors_of(errors.attacks if errors else None))

    used = " or ".join(dict.fromkeys(map(formatting.threshold_name, thresholds.values())))
    headers = [formatting.breakdown_name(breakdown), *_names(leaderboard.scored)]
    note = f"Each model has one threshold for all slices, its {used} threshold. The highest rates come first."
    tables = [
        ReportTable("Genuine cards turned away (BPCER, %)", headers, _highest_first(rejected), note=note),
        ReportTable("Attacks let through (APCER, %)", headers, _highest_first(accepted), note=note),
    ]
    return [table for table in tables if table.rows]


def _highest_first(fields_by_name: Mapping[str, Sequence[Field]]) -> list[list[Field]]:
    """Rows in the order of the first model's rates, without those that have no rate."""
    rows = []
    for name, fields in fields_by_name.items():
        if any(field.heat is not None for field in fields):
            rows.append([Field(name), *fields])
    return sorted(rows, key=lambda row: row[1].heat or 0, reverse=True)


def by_slice(leaderboard: Leaderboard, breakdown: str) -> ReportTable:
    """Pooled AV_rank, with a row per slice and a column per model."""
    rows = []
    for key in leaderboard.rated:
        slice_breakdown, value = key
        if slice_breakdown == breakdown:
            fields = [_pooled_field(entry.slice(key), AV_RANK) for entry in leaderboard.scored]
            rows.append([Field(value), *fields])
    name = formatting.breakdown_name(breakdown)
    headers = [name, *_names(leaderboard.scored)]
    return ReportTable(f"AV_rank by {name} (%)", headers, rows, note=_REFITTED.format("slice"))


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
    headers = ["Attacks", *map(rate_name, names)]
    return ReportTable("By attack species (%)", headers, rows, note=_REFITTED.format("species"))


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
    headers = ["Slice", "BPCER", "APCER, all attacks", *(f"APCER, {name}" for name in all_species)]
    note = (
        f"The same threshold in every slice, as in deployment: {formatting.rule(entry.result, threshold)}. "
        "A dash means no such images."
    )
    return ReportTable(f"Errors at the {formatting.threshold_name(threshold)} threshold (%)", headers, rows, note=note)


def thresholds(entry: Entry) -> ReportTable:
    result = entry.result
    rows = [_threshold_row(result, name) for name in result.overall.at]
    headers = ["Threshold", "Rule", "APCER", "BPCER", "ACER", "HTER", "FDR", "GARBE"]
    note = "Rates are in %."
    if result.differentials.get("country"):
        note += " FDR and GARBE compare the countries, and run from 0 to 1."
    if not result.resampling or result.resampling.over != "subjects":
        note += " Intervals here are binomial, and take images as independent."
    return ReportTable("Errors at each threshold", headers, rows, text_columns=2, note=note).without_empty_columns()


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
    return ReportTable(title, ["Slice", *map(formatting.label_name, labels), "total"], rows)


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
    return ReportTable("Non-response (%)", headers, rows, text_columns=2)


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
    return ReportTable(title, ["Model", *(leaderboard.title for leaderboard in leaderboards)], rows)
