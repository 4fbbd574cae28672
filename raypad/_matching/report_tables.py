"""A matching run's tables, for the terminal and the page."""

from collections.abc import Iterator, Sequence

from raypad._reporting.formatting import percent, span
from raypad._reporting.tables import Field, ReportTable, errors_of
from raypad.matching_results import MatchingResult, MatchSlice


def threshold_name(key: str) -> str:
    return f"FMR {100 * float(key.removeprefix('fmr')):g}%" if key.startswith("fmr") else "EER" if key == "eer" else key


def _summary(title: str, slices: Sequence[tuple[str, MatchSlice]]) -> ReportTable:
    fmrs = list(dict.fromkeys(rate for _, each in slices for rate in each.fnmr_at_fmr))

    def row(name: str, each: MatchSlice) -> list[Field]:
        rates = {
            "eer": each.eer,
            **{rate: each.fnmr_at_fmr.get(rate) for rate in fmrs},
            "transaction_eer": each.transaction_eer,
        }
        figures = [
            Field(percent(value), span(each.intervals.get(key)), strong=key == "eer") for key, value in rates.items()
        ]
        return [
            Field(name),
            Field(f"{each.genuine:,}"),
            Field(f"{each.impostor:,}"),
            Field(percent(each.fta)),
            *figures,
        ]

    headers = ["", "genuine", "impostor", "FTA", "EER", *(f"FNMR at {threshold_name(f'fmr{rate}')}" for rate in fmrs)]
    return ReportTable(title, [*headers, "transaction EER"], [row(*each) for each in slices])


def overview(results: Sequence[MatchingResult]) -> ReportTable:
    return _summary("Verification (%)", [(result.model, result.overall) for result in results])


def _rule(result: MatchingResult, name: str) -> str:
    value = result.thresholds[name].value
    return "not finite" if value is None else f"score {'>=' if result.higher == 'genuine' else '<'} {value!r}"


def details(result: MatchingResult) -> Iterator[ReportTable]:
    generalised = ["GFAR", "GFRR"] * (result.fte is not None)

    def errors(each: MatchSlice, name: str) -> list[Field]:
        at = each.at[name]
        counted = map(errors_of, (at.false_matches, at.false_non_matches, at.false_accepts, at.false_rejects))
        return [*counted, *(Field(percent(rate)) for rate in (at.gfar, at.gfrr)[: len(generalised)])]

    headers = ["FMR", "FNMR", "FAR", "FRR", *generalised]
    enrolment = f"; FTE {percent(result.fte)}" * bool(generalised)
    rows = [
        [Field(threshold_name(name)), Field(_rule(result, name)), *errors(result.overall, name)]
        for name in result.thresholds
    ]
    yield ReportTable(
        f"At each threshold (%; a transaction is {result.policy}{enrolment})",
        ["", "A match is", *headers],
        rows,
        left=2,
    )
    at = f"at the {threshold_name(result.threshold or '')} threshold"
    for breakdown, slices in result.by.items():
        if list(slices) != ["unknown"]:
            yield _summary(f"By {breakdown} (%)", list(slices.items()))
            if result.threshold:
                rows = [[Field(value), *errors(each, result.threshold)] for value, each in slices.items()]
                yield ReportTable(f"By {breakdown}, {at} (%)", ["", *headers], rows)
    if result.quality:
        rows = [
            [Field(f"{step.quality:g}"), Field(percent(step.fta)), Field(percent(step.fnmr))] for step in result.quality
        ]
        yield ReportTable(f"Refusing low quality, {at} (%)", ["Least quality", "FTA", "FNMR"], rows)
    if found := result.identification:
        ranks = list(dict.fromkeys(rank for each in found.at.values() for rank in each.fnir))
        rows = [
            [Field(threshold_name(name)), *(Field(percent(rate)) for rate in (each.fpir, *each.fnir.values()))]
            for name, each in found.at.items()
        ]
        first = f"; rank 1 finds {percent(found.cmc[0])}" if found.cmc else ""
        title = f"Identification (%; {found.mated:,} mated and {found.non_mated:,} other searches{first})"
        yield ReportTable(title, ["Threshold", "FPIR", *(f"FNIR, rank {rank}" for rank in ranks)], rows)
    if zoo := result.zoo:
        rows = [
            [Field(name), Field(", ".join(zoo.members.get(name, ())[:6])), Field(f"{count:,}")]
            for name, count in zoo.counts.items()
        ]
        yield ReportTable(f"The zoo of {zoo.users:,} users", ["", "Such as", "Users"], rows, left=2)
        rows = [
            [Field(each.subject), Field(f"{each.false_non_matches:,}"), Field(f"{each.false_matches:,}")]
            for each in zoo.worst
        ]
        yield ReportTable(f"Users with most errors, {at}", ["", "False non-matches", "False matches"], rows)
    if both := result.whole_system:
        counted = {
            "Genuine customers turned away": both.turned_away,
            "Attacks through both checks": both.attacks_through,
        }
        counted |= {f"of which {name}": each for name, each in both.species_through.items()}
        counted["Impostors with a bona fide card through both"] = both.impostors_through
        title = f"The whole system, {at} and the PAD threshold {both.pad_threshold} (%)"
        rows = [[Field(name), errors_of(each)] for name, each in counted.items()]
        yield ReportTable(
            title,
            ["", "Rate"],
            rows + [[Field("Left out, having no PAD row"), Field(f"{both.unmatched:,}")]] * bool(both.unmatched),
        )
