"""A matching run's tables, for the terminal and the page."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from raypad._matching.thresholds import fmr_title, match_rule, threshold_title
from raypad._reporting.formatting import label_name, percent, span
from raypad._reporting.leaderboard import informative_breakdowns
from raypad._reporting.report_table import Field, ReportTable, errors_of
from raypad._runtime.console import counted
from raypad.matching_results import Identification, MatchErrors, MatchingResult, MatchSlice, WholeSystem, Zoo
from raypad.results import LabelReading

_EXAMPLES_PER_CLASS = 6
_ANIMALS = (
    "Goats match themselves worst, lambs are easiest to imitate, wolves imitate best, and the rest are sheep. "
    "Doves are like themselves and unlike others, worms the reverse, chameleons like both and phantoms like neither."
)
_REFITTED = (
    "Here each slice gets thresholds of its own, refitted to its comparisons. A deployed matcher has one threshold "
    "for all, so its errors on a slice can be far higher."
)


def overview(results: Sequence[MatchingResult]) -> ReportTable:
    """A row of headline rates for each matcher."""
    return _verification_table("Verification (%)", "Matcher", [(result.model, result.overall) for result in results])


def names(results: Sequence[MatchingResult]) -> Iterator[str]:
    """Those that users gave: to the matchers, the dataset and the slices' columns."""
    for result in results:
        yield from (result.model, result.dataset, *result.by)


def label_sentences(result: MatchingResult) -> Iterator[str]:
    """How the labels of the comparisons were read, and those of `--pad`."""
    if result.labels:
        yield f"Labels: {_readings(result.labels)}."
    if result.whole_system and result.whole_system.card_labels:
        yield f"Labels of --pad: {_readings(result.whole_system.card_labels)}."


def _readings(readings: Sequence[LabelReading]) -> str:
    phrases = []
    for reading in readings:
        written = reading.written or "an empty label"
        phrases.append(f"{written} read as {label_name(reading.label)} ({counted(reading.count, 'row')})")
    return ", ".join(phrases)


def summary(result: MatchingResult, *, with_slices: bool) -> Iterator[ReportTable]:
    """The tables of one matcher that the terminal shows by default."""
    yield _thresholds_table(result)
    if result.overall.attacks and result.thresholds:
        yield _attacks_table(result)
    if with_slices:
        yield from _breakdown_tables(result)
    if result.identification:
        yield _identification_table(result.identification)
    if result.whole_system:
        yield _whole_system_table(result, result.whole_system)


def details(result: MatchingResult) -> Iterator[ReportTable]:
    """Every table of one matcher."""
    yield _thresholds_table(result)
    if result.overall.attacks and result.thresholds:
        yield _attacks_table(result)
    yield from _breakdown_tables(result)
    if result.quality:
        yield _quality_table(result)
    if result.identification:
        yield _identification_table(result.identification)
    if result.zoo:
        yield _zoo_table(result.zoo)
        yield _worst_users_table(result, result.zoo)
    if result.whole_system:
        yield _whole_system_table(result, result.whole_system)


def _verification_table(title: str, kind: str, named_rates: Sequence[tuple[str, MatchSlice]]) -> ReportTable:
    fmrs: list[str] = []
    for _, rates in named_rates:
        fmrs += [fmr for fmr in rates.fnmr_at_fmr if fmr not in fmrs]
    fnmr_headers = [f"FNMR at {fmr_title(fmr)}" for fmr in fmrs]
    headers = [kind, "genuine", "impostor", "FTA", "EER", *fnmr_headers, "transaction EER"]
    return ReportTable(title, headers, [_verification_row(name, rates, fmrs) for name, rates in named_rates])


def _verification_row(name: str, rates: MatchSlice, fmrs: Sequence[str]) -> list[Field]:
    row = [Field(name), Field(f"{rates.genuine:,}"), Field(f"{rates.impostor:,}"), Field(percent(rates.fta))]
    row.append(Field(percent(rates.eer), span(rates.intervals.get("eer")), strong=True))
    for fmr in fmrs:
        row.append(Field(percent(rates.fnmr_at_fmr.get(fmr)), span(rates.intervals.get(fmr))))
    row.append(Field(percent(rates.transaction_eer), span(rates.intervals.get("transaction_eer"))))
    return row


def _thresholds_table(result: MatchingResult) -> ReportTable:
    conditions = f"a transaction is {result.policy}"
    if result.fte is not None:
        conditions += f"; FTE {percent(result.fte)}"
    rows = []
    for name in result.thresholds:
        errors = _error_fields(result, result.overall.at[name])
        rows.append([Field(threshold_title(name)), Field(match_rule(result, name)), *errors])
    headers = ["Threshold", "A match is", *_error_headers(result)]
    return ReportTable(f"At each threshold (%; {conditions})", headers, rows, text_columns=2)


def _attacks_table(result: MatchingResult) -> ReportTable:
    species: list[str] = []
    rows = []
    for name, errors in result.overall.at.items():
        species = list(errors.species_matches)  # They are the same at every threshold.
        by_species = [errors_of(matches) for matches in errors.species_matches.values()]
        rows.append([Field(threshold_title(name)), errors_of(errors.attack_matches), *by_species])
    title = f"Attacks that match (IAPMR, %; {counted(result.overall.attacks, 'attack')}, which no other rate counts)"
    return ReportTable(title, ["Threshold", "all attacks", *species], rows)


def _error_headers(result: MatchingResult) -> list[str]:
    headers = ["FMR", "FNMR", "FAR", "FRR"]
    if result.fte is not None:
        headers += ["GFAR", "GFRR"]
    return headers


def _error_fields(result: MatchingResult, errors: MatchErrors) -> list[Field]:
    fields = [
        errors_of(errors.false_matches),
        errors_of(errors.false_non_matches),
        errors_of(errors.false_accepts),
        errors_of(errors.false_rejects),
    ]
    if result.fte is not None:
        fields += [Field(percent(errors.gfar)), Field(percent(errors.gfrr))]
    return fields


def _at_main_threshold(result: MatchingResult) -> str:
    return f"at the {threshold_title(result.threshold or '')} threshold"


def _breakdown_tables(result: MatchingResult) -> Iterator[ReportTable]:
    for breakdown, slices in informative_breakdowns(result.by).items():
        yield replace(_verification_table(f"By {breakdown} (%)", breakdown, list(slices.items())), note=_REFITTED)
        if result.threshold:
            headers = [breakdown, *_error_headers(result)]
            if result.overall.attacks:
                headers.append("IAPMR")
            rows = []
            for value, rates in slices.items():
                errors = rates.at[result.threshold]
                row = [Field(value), *_error_fields(result, errors)]
                if result.overall.attacks:
                    row.append(errors_of(errors.attack_matches))
                rows.append(row)
            title = f"By {breakdown}, {_at_main_threshold(result)} (%)"
            yield ReportTable(title, headers, rows)


def _quality_table(result: MatchingResult) -> ReportTable:
    rows = []
    for step in result.quality:
        rows.append([Field(f"{step.quality:g}"), Field(percent(step.fta)), Field(percent(step.fnmr))])
    title = f"Refusing low quality, {_at_main_threshold(result)} (%)"
    return ReportTable(title, ["Least quality", "FTA", "FNMR"], rows)


def _identification_table(identification: Identification) -> ReportTable:
    ranks: list[int] = []
    rows = []
    for name, errors in identification.at.items():
        ranks = list(errors.fnir)  # They are the same at every threshold.
        fnir_fields = [Field(percent(fnir)) for fnir in errors.fnir.values()]
        rows.append([Field(threshold_title(name)), Field(percent(errors.fpir)), *fnir_fields])

    searches = f"{identification.mated:,} mated and {identification.non_mated:,} other searches"
    if identification.cmc:
        searches += f"; rank 1 finds {percent(identification.cmc[0])}"
    headers = ["Threshold", "FPIR", *(f"FNIR, rank {rank}" for rank in ranks)]
    return ReportTable(f"Identification (%; {searches})", headers, rows)


def _zoo_table(zoo: Zoo) -> ReportTable:
    rows = []
    for name, count in zoo.counts.items():
        examples = zoo.members.get(name, [])[:_EXAMPLES_PER_CLASS]
        rows.append([Field(name), Field(", ".join(examples)), Field(f"{count:,}")])
    headers = ["Class", "Such as", "Users"]
    return ReportTable(f"The zoo of {zoo.users:,} users", headers, rows, text_columns=2, note=_ANIMALS)


def _worst_users_table(result: MatchingResult, zoo: Zoo) -> ReportTable:
    rows = []
    for user in zoo.worst:
        rows.append([Field(user.subject), Field(f"{user.false_non_matches:,}"), Field(f"{user.false_matches:,}")])
    title = f"Users with most errors, {_at_main_threshold(result)}"
    return ReportTable(title, ["User", "False non-matches", "False matches"], rows)


def _whole_system_table(result: MatchingResult, system: WholeSystem) -> ReportTable:
    rows = [
        [Field("Genuine customers turned away"), errors_of(system.turned_away)],
        [Field("Attacks through both checks"), errors_of(system.attacks_through)],
    ]
    for species, through in system.species_through.items():
        rows.append([Field(f"of which {species}"), errors_of(through)])
    rows.append([Field("Impostors with a bona fide card through both"), errors_of(system.impostors_through)])
    if system.unmatched:
        rows.append([Field("Left out, having no PAD row"), Field(f"{system.unmatched:,}")])
    if system.unmatched_cards:
        rows.append([Field("PAD rows left out, having no transaction"), Field(f"{system.unmatched_cards:,}")])
    if system.unscored_cards:
        rows.append([Field("PAD rows rejected, having no score"), Field(f"{system.unscored_cards:,}")])
    pad_threshold = system.pad_threshold_infinity or system.pad_threshold
    title = f"The whole system, {_at_main_threshold(result)} and the PAD threshold {pad_threshold} (%)"
    return ReportTable(title, ["Error", "Rate"], rows)
