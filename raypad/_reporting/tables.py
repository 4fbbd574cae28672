"""The report's tables, in a form that the page and the exports share. Rates show as percentages."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from raypad._datasets.labels import BONA_FIDE
from raypad._metrics.keys import OVERALL, SliceKey
from raypad._reporting import formatting
from raypad._reporting.formatting import HEADLINE, percent, rate_name, span
from raypad._reporting.leaderboard import Entry, Leaderboard, Standing, gap, slice_title
from raypad.results import Proportion, Rates, Slice


@dataclass(frozen=True)
class Field:
    """`small` goes beneath the text. `heat` is an error rate to shade by."""

    text: str
    small: str = ""
    heat: float | None = None
    strong: bool = False
    span: int = 1


@dataclass(frozen=True)
class ReportTable:
    """The first `left` columns are text, and the rest numbers."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[Field]]
    left: int = 1


def _rates(rates: Rates | None, names: Sequence[str]) -> Iterator[Field]:
    for name in names:
        value = rates.values().get(name) if rates else None
        yield Field(percent(value), span(rates.intervals.get(name)) if rates else "", strong=name == "av_rank")


def _heat(rate: float | None, small: str = "") -> Field:
    return Field(percent(rate), small, rate)


def errors_of(counts: Proportion | None) -> Field:
    if not counts or not counts.total:
        return Field("-")
    return _heat(counts.errors / counts.total, f"{counts.errors:,} of {counts.total:,}")


def _labelled_slices(board: Leaderboard, entry: Entry) -> Iterator[tuple[str, Slice]]:
    yield slice_title(OVERALL), entry.result.overall
    for breakdown in board.breakdowns:
        yield from (
            (slice_title((breakdown, value)), each) for value, each in entry.result.by.get(breakdown, {}).items()
        )


def leaderboard(board: Leaderboard, key: SliceKey) -> ReportTable:
    def figures(standing: Standing) -> Iterator[Field]:
        result, rates, lead = standing.entry.result, standing.rates, standing.lead
        if result.unranked or not rates:
            yield Field(f"N/A: {result.unranked or 'No such slice in its run.'}", span=9)
            return
        yield from _rates(rates.pooled, ("av_rank", *HEADLINE[:-1]))
        verdict = "real" if lead and lead.significant else "may be chance"
        yield Field(percent(lead.difference), verdict) if lead else Field("-")
        worst = max(rates.species.items(), key=lambda each: each[1].av_rank if each[1] else 0, default=("", None))[0]
        yield Field(percent(rates.worst_species.av_rank), worst) if rates.worst_species else Field("-")
        yield Field(f"{rates.failed:,}")
        seconds = result.execution.seconds_per_image
        yield Field(f"{1000 * seconds:,.1f}" if seconds else "-")

    rows = [
        [Field("base" if each.entry.result.baseline else str(each.rank or "-")), Field(each.entry.name), *figures(each)]
        for each in board.standings(key)
    ]
    names = map(rate_name, HEADLINE[:-1])
    headers = ["Rank", "Model", "AV_rank", *names, "Lead over next", "Worst species", "Failed", "ms per image"]
    return ReportTable(slice_title(key), headers, rows, left=2)


def gaps(board: Leaderboard) -> ReportTable | None:
    def field(a: Entry, b: Entry) -> Field:
        if a is b or not (found := gap(a, b)):
            return Field("")
        return Field(
            percent(found.difference) + "*" * found.significant, span(found.interval), strong=found.significant
        )

    rows = [[Field(a.name), *(field(a, b) for b in board.scored)] for a in board.scored]
    if not any(each.text for row in rows for each in row[1:]):
        return None
    return ReportTable("AV_rank of the row minus that of the column", ["", *(each.name for each in board.scored)], rows)


def by_slice(board: Leaderboard, breakdown: str) -> ReportTable:
    """Pooled AV_rank, with a row per slice and a column per model."""

    def field(rates: Slice | None) -> Field:
        return _heat(rates.pooled.av_rank if rates and rates.pooled else None)

    rows = [
        [Field(value), *(field(entry.slice((name, value))) for entry in board.scored)]
        for name, value in board.rated
        if name == breakdown
    ]
    return ReportTable(f"AV_rank by {breakdown}", ["", *(entry.name for entry in board.scored)], rows)


def species(entry: Entry) -> ReportTable:
    overall = entry.result.overall
    names = list(dict.fromkeys(["av_rank", *(overall.pooled.values() if overall.pooled else HEADLINE)]))
    views = [("all attacks", overall.pooled), *overall.species.items(), ("worst species", overall.worst_species)]
    rows = [[Field(name), *_rates(rates, names)] for name, rates in views]
    return ReportTable("By attack species", ["", *map(rate_name, names)], rows)


def errors(board: Leaderboard, entry: Entry, threshold: str) -> ReportTable:
    """The heat map: what one threshold lets through and turns away, in each slice."""
    names = list(entry.result.overall.species)
    rows = [
        [Field(title), *map(errors_of, [at.bona_fide, at.attacks, *map(at.species_counts.get, names)])]
        for title, rates in _labelled_slices(board, entry)
        for at in [rates.at[threshold]]
    ]
    headers = ["", "BPCER", "APCER, all attacks", *(f"APCER, {name}" for name in names)]
    return ReportTable(f"Errors at the {formatting.threshold_name(threshold)} threshold", headers, rows)


def thresholds(entry: Entry) -> ReportTable:
    result, rows = entry.result, []
    for name, at in result.overall.at.items():
        chosen = (
            Field(formatting.threshold_name(name), result.thresholds[name].source),
            Field(formatting.rule(result, name)),
        )
        counted = (
            Field(percent(at.apcer), span(at.attacks.interval)),
            Field(percent(at.bpcer), span(at.bona_fide.interval)),
        )
        uneven = result.differentials.get("country", {}).get(name)
        spread = [f"{uneven.fdr:.3f}", f"{uneven.garbe:.3f}"] if uneven else ["-", "-"]
        rows.append([*chosen, *counted, *map(Field, [percent(at.acer), percent(at.hter), *spread])])
    headers = ["Threshold", "Rule", "APCER", "BPCER", "ACER", "HTER", "FDR", "GARBE"]
    return ReportTable("Thresholds", headers, rows, left=2)


def composition(board: Leaderboard) -> ReportTable:
    labels = list(board.overall.labels)
    slices = [((name, value), each) for name, of in board.breakdowns.items() for value, each in of.items()]
    rows = [
        [Field(slice_title(key)), *(Field(f"{n:,}") for n in [*(each.labels.get(name, 0) for name in labels), total])]
        for key, each in [(OVERALL, board.overall), *slices]
        for total in [each.bona_fide + each.attacks]
    ]
    return ReportTable("Images", ["", *("bona fide" if name == BONA_FIDE else name for name in labels), "total"], rows)


def non_response(board: Leaderboard) -> ReportTable:
    names = list(dict.fromkeys(name for entry in board.entries for name in entry.result.overall.apnrr))
    rows = [
        [
            Field(entry.name),
            Field(", ".join(f"{count:,} {why}" for why, count in entry.result.images.reasons.items()) or "none"),
            *(
                Field(percent(rate))
                for rate in [entry.result.overall.bpnrr, *map(entry.result.overall.apnrr.get, names)]
            ),
        ]
        for entry in board.entries
    ]
    return ReportTable(
        "Non-response", ["Model", "Failures", "BPNRR", *(f"APNRR, {name}" for name in names)], rows, left=2
    )


def matrices(boards: Sequence[Leaderboard]) -> list[ReportTable]:
    """Models by datasets: at each dataset's own thresholds, and at the one carried from a development set."""
    models = list(dict.fromkeys(each.entry.name for board in boards for each in board.standings(OVERALL)))
    results = [{entry.name: entry.result for entry in board.entries} for board in boards]

    def sheet(title: str, rate: str, threshold: str | None = None) -> ReportTable:
        def field(overall: Slice | None) -> Field:
            if overall and threshold and (at := overall.at.get(threshold)):
                return _heat(at.hter, f"APCER {percent(at.apcer)}, BPCER {percent(at.bpcer)}")
            return _heat(overall.pooled.values()[rate] if overall and overall.pooled and not threshold else None)

        rows = [
            [
                Field(model),
                *(
                    Field("N/A") if model not in of or of[model].unranked else field(of[model].overall)
                    for of in results
                ),
            ]
            for model in models
        ]
        return ReportTable(title, ["", *(board.title for board in boards)], rows)

    own = [sheet("AV_rank (%)", "av_rank"), sheet("EER, at each dataset's own threshold (%)", "eer")]
    carried = any("dev_eer" in result.thresholds for of in results for result in of.values())
    return own + [sheet("HTER, at the development set's EER threshold (%)", "hter", "dev_eer")] * carried
