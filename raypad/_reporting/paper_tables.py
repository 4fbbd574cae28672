"""Tables as a paper gives them: with no empty column, and with captions that let them stand alone."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from raypad._metrics.keys import AV_RANK, EER, OVERALL, SliceKey, ThresholdKey, ThresholdKind
from raypad._reporting import robustness, tables
from raypad._reporting.formatting import percent, rate_name, span, unit_of
from raypad._reporting.leaderboard import Leaderboard, Standing
from raypad._reporting.report_table import Field, ReportTable
from raypad._runtime.console import some
from raypad.results import Slice

_ON_CURVE = (AV_RANK, EER, "bpcer10", "bpcer20", "bpcer100")
_THRESHOLD_ORIGINS = {
    ThresholdKind.GIVEN: "a threshold that was set beforehand",
    ThresholdKind.DEVELOPMENT: "the EER threshold of a development set",
    ThresholdKind.FITTED: "the EER threshold of the whole test set itself",
}


@dataclass(frozen=True)
class PaperTable:
    """`explanation` follows the table's title. `subject` tells it from the others in its file.

    A table with intervals has `about_intervals`, which holds only as long as they are shown.
    """

    table: ReportTable
    explanation: str = ""
    subject: tuple[str, ...] = ()
    about_intervals: str = ""

    @property
    def caption(self) -> str:
        return " ".join(filter(None, [self.explanation, self.table.note, self.about_intervals]))

    def without_intervals(self) -> Self:
        return replace(self, table=self.table.without_small_print(), about_intervals="")


def composition(leaderboard: Leaderboard) -> PaperTable:
    table = tables.composition(leaderboard)
    title = f"{unit_of(leaderboard.entries[0].result).capitalize()}s of {leaderboard.title}"
    return PaperTable(replace(table, title=title))


def perturbations(leaderboard: Leaderboard) -> list[PaperTable]:
    models = [entry.name for entry in leaderboard.scored if entry.perturbed]
    return [
        PaperTable(table.without_empty_columns(), subject=(model,))
        for model, table in zip(models, robustness.tables_of(leaderboard), strict=True)
    ]


def ranking(leaderboard: Leaderboard, key: SliceKey) -> PaperTable:
    """The models in order of rank on one slice, with their intervals as small print."""
    standings = leaderboard.standings(key)
    with_failures = any(entry.result.overall.failed for entry in leaderboard.scored)
    fields_by_model = {standing.entry.name: _fields(standing, with_failures=with_failures) for standing in standings}
    headers = list(dict.fromkeys(header for fields in fields_by_model.values() for header in fields))
    rows = []
    for standing in standings:
        fields = fields_by_model[standing.entry.name]
        rank = "base" if standing.entry.result.baseline else str(standing.rank or "-")
        absent = Field("-" if fields else "N/A")
        rows.append([Field(rank), Field(standing.entry.name), *(fields.get(header, absent) for header in headers)])
    has_intervals = any(field.small_print for row in rows for field in row)
    breakdown, value = key
    title = leaderboard.title if key == OVERALL else f"{leaderboard.title}, {breakdown} {value}"
    return PaperTable(
        ReportTable(title, ["Rank", "Model", *headers], rows, text_columns=2).without_empty_columns(),
        _explanation(leaderboard, key),
        subject=() if key == OVERALL else key,
        about_intervals=_about_intervals(standings) if has_intervals else "",
    )


def _fields(standing: Standing, *, with_failures: bool) -> dict[str, Field]:
    """By header. A model that shows as N/A has none."""
    slice_ = standing.rates
    result = standing.entry.result
    if slice_ is None or result.unranked:
        return {}
    fields = _on_curve(slice_)
    if errors := slice_.at.get(standing.entry.threshold or ""):
        fields |= {
            "APCER": Field(percent(errors.apcer), span(errors.attacks.interval)),
            "BPCER": Field(percent(errors.bpcer), span(errors.bona_fide.interval)),
            "HTER": Field(percent(errors.hter)),
            "ACER": Field(percent(errors.acer)),
        }
    if with_failures:
        fields["Failed"] = Field(f"{slice_.failed:,}")
    if seconds := result.execution.seconds_per_image:
        fields["ms per image"] = Field(f"{1000 * seconds:,.1f}")
    return fields


def _on_curve(slice_: Slice) -> dict[str, Field]:
    if slice_.pooled is None:
        return {}
    values = slice_.pooled.values()
    fields = {}
    for rate in dict.fromkeys([*_ON_CURVE, *values]):
        interval = span(slice_.pooled.intervals.get(rate))
        fields[rate_name(rate)] = Field(percent(values[rate]), interval, strong=rate == AV_RANK)
    if slice_.worst_species and len(slice_.species) > 1:
        interval = span(slice_.worst_species.intervals.get(AV_RANK))
        fields["Worst species"] = Field(percent(slice_.worst_species.av_rank), interval)
    return fields


def _explanation(leaderboard: Leaderboard, key: SliceKey) -> str:
    slice_ = leaderboard.overall if key == OVERALL else leaderboard.slices[key]
    unit = unit_of(leaderboard.entries[0].result)
    sentences = [
        f"Rates in % on {slice_.bona_fide:,} bona fide and {slice_.attacks:,} attack {unit}s; "
        "lower is better, except for AUC."
    ]
    if key == OVERALL and slice_.pooled:
        sentences.append("BPCER10, BPCER20 and BPCER100 are at an APCER of 10%, 5% and 1%.")
    if thresholds := _thresholds_used(leaderboard):
        sentences.append(f"APCER, BPCER, HTER and ACER are at {thresholds}.")
        if len(slice_.species) > 1:
            sentences.append("APCER and HTER pool all attacks, while ACER takes the worst species.")
    if key != OVERALL:
        sentences.append("The other rates refit their thresholds to this slice.")
    elif slice_.worst_species and len(slice_.species) > 1:
        sentences.append("Worst species: AV_rank with each BPCER at its worst attack species.")
    if any(entry.result.baseline for entry in leaderboard.entries):
        sentences.append("A baseline (base) has no rank.")
    return " ".join(sentences)


def _about_intervals(standings: Sequence[Standing]) -> str:
    leads = {standing.entry.name: standing.lead for standing in standings if standing.lead}
    doubtful = [name for name, lead in leads.items() if not lead.significant]
    sentences = ["Ranges are 95% intervals."]
    if doubtful:
        sentences.append(f"The lead in AV_rank over the next model may be chance for {some(doubtful, len(doubtful))}.")
    elif leads:
        sentences.append("Each lead in AV_rank that could be tested is more than chance explains.")
    return " ".join(sentences)


def _thresholds_used(leaderboard: Leaderboard) -> str:
    """Models are named only if they differ in this."""
    models_by_origin = defaultdict(list)
    for entry in leaderboard.scored:
        if entry.threshold:
            models_by_origin[_THRESHOLD_ORIGINS[ThresholdKey.parse(entry.threshold).kind]].append(entry.name)
    if len(models_by_origin) == 1:
        return next(iter(models_by_origin))
    return ", and at ".join(f"{origin} for {', '.join(models)}" for origin, models in models_by_origin.items())
