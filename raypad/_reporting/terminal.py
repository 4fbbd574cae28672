"""Results as tables on stdout."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from raypad._metrics.detail import Detail
from raypad._reporting import formatting, over_time, summaries, tables
from raypad._reporting.formatting import HEADLINE, percent, rate_name, span
from raypad._reporting.leaderboard import entries_of, leaderboards_of
from raypad._runtime.console import counted, printable
from raypad._store.runs import StoredRun
from raypad.results import Rates, Result, Run, Slice

_MOST_IN_DETAIL = 4

Row = Sequence[str | Text]


def line(text: str = "", style: str = "") -> None:
    Console(soft_wrap=True).print(Text(printable(text), style))


def table(title: str, headers: Sequence[str], rows: Iterable[Row], left: int = 1) -> None:
    """The first `left` columns are text, and the rest numbers."""
    shown = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for at, header in enumerate(headers):
        shown.add_column(Text(printable(header)), justify="left" if at < left else "right", overflow="fold")
    for row in rows:
        shown.add_row(*(cell if isinstance(cell, Text) else Text(printable(cell)) for cell in row))
    line(f"\n{title}", "bold")
    Console(width=None if Console().is_terminal else 250).print(shown)


def show_composition(composition: Mapping[str, Mapping[str, int]]) -> None:
    labels = sorted({label for counts in composition.values() for label in counts}, key=lambda x: (x != "bona_fide", x))
    counts = {country: [of.get(label, 0) for label in labels] for country, of in composition.items()}
    rows = [*counts.items(), ("total", [sum(column) for column in zip(*counts.values(), strict=True)])]
    table(
        "Images", ["country", *labels, "total"], ([name, *(f"{n:,}" for n in (*row, sum(row)))] for name, row in rows)
    )


def show_sheet(sheet: tables.ReportTable) -> None:
    rows = [
        [Text.assemble(printable(each.text), (printable(f"\n{each.small}") * bool(each.small), "dim")) for each in row]
        for row in sheet.rows
    ]
    if rows:
        table(sheet.title, sheet.headers, rows, sheet.left)


def show_run(run: Run, *, detail: bool = True) -> None:
    datasets = list(dict.fromkeys(result.dataset for result in run.results))
    for dataset in datasets:
        results = [result for result in run.results if result.dataset == dataset]
        if detail and len(run.results) <= _MOST_IN_DETAIL:
            for result in results:
                _show_detail(result)
        _show_leaderboard(run, results)
        if changes := [change for change in run.changes if change.dataset == dataset]:
            line(f"\n{dataset} since run {changes[0].previous_run}", "bold")
            line("\n".join(summaries.of_changes(changes)))
            for sheet in over_time.sheets(changes):
                show_sheet(sheet)
    if len(datasets) > 1:
        for sheet in tables.matrices(
            leaderboards_of(entries_of([StoredRun(run, [Detail()] * len(run.results), None)]))
        ):
            show_sheet(sheet)
    if not detail:
        scored, reused = (sum(getattr(each.execution, name) for each in run.results) for name in ("scored", "reused"))
        line(f"\nOver all cells, {scored:,} scores are new and {reused:,} reused.", "dim")
    for sentence in summaries.of_time(run.results):
        line(sentence, "dim")
    for gate in run.gates:
        if not gate.passed:
            line(f"\nGate failed for {' on '.join(filter(None, (gate.model, gate.dataset)))}: {gate.message}", "red")


def _cells(rates: Rates | None, names: Sequence[str]) -> list[str]:
    return [percent(rates.values()[name] if rates else None) for name in names]


def _show_leaderboard(run: Run, results: Sequence[Result]) -> None:
    def rows() -> Iterator[Row]:
        for result in results:
            pooled, worst = result.overall.pooled, result.overall.worst_species
            figures = ["N/A"] * 6 if result.unranked else [*_cells(pooled, HEADLINE), *_cells(worst, ["av_rank"])]
            rank = "base" if result.baseline else str(result.rank or "-")
            yield [rank, result.model, *figures, f"{result.images.failed:,}"]
            if pooled and pooled.intervals and not result.unranked:
                for end, name in enumerate(("  95% from", "  to")):
                    ends = [percent(pooled.intervals[rate][end]) for rate in HEADLINE]
                    yield [Text(cell, "dim") for cell in ("", name, *ends)]

    headers = ["rank", "model", *map(rate_name, HEADLINE), "worst species\nAV_rank", "failed"]
    table(f"{results[0].dataset}: all attacks pooled (%, lower is better)", headers, rows(), left=2)
    for note in dict.fromkeys(filter(None, map(formatting.resampling, results))):
        line(note, "dim")
    if len({result.images.fingerprint for result in results} - {""}) > 1:
        line("These models were scored on different images, so they are not all ranked together.", "yellow")
    gaps = {
        (each.model, each.other): each
        for each in run.comparisons
        if (each.dataset, each.rate) == (results[0].dataset, "av_rank")
    }
    for pair in pairwise(result.model for result in results if not result.unranked):
        if gap := gaps.get(pair):
            verdict = "a real gap" if gap.significant else "could be chance"
            line(f"AV_rank of {pair[0]} minus {pair[1]}: {percent(gap.difference)} ({span(gap.interval)}), {verdict}.")
    for result in results:
        if result.drift:
            line(f"{result.model}: {summaries.of_drift(result.drift)}", "dim")
        for note in (*(result.overall.notes if result.overall.labels else ()), *result.notes, *result.execution.notes):
            line(f"{result.model}: {note}", "yellow")


def _show_detail(result: Result) -> None:
    overall, done = result.overall, result.execution
    if not overall.labels:
        return
    names = [
        name for name in (overall.pooled.values() if overall.pooled else HEADLINE) if name not in (*HEADLINE, "auc")
    ]
    names = [*HEADLINE, "auc", *names]

    def row(name: str, bona_fide: int, attacks: int, rates: Rates | None) -> Row:
        return [name, f"{bona_fide:,}", f"{attacks:,}", *_cells(rates, names)]

    rows = [row("all attacks", overall.bona_fide, overall.attacks, overall.pooled)]
    rows += [row(f"  {name}", overall.bona_fide, overall.labels[name], each) for name, each in overall.species.items()]
    rows.append(["  worst species", "", "", *_cells(overall.worst_species, names)])
    for breakdown, slices in result.by.items():
        if _informative(slices):
            rows.append([Text(printable(f"by {breakdown}"), "italic")])
            rows += [row(f"  {name}", each.bona_fide, each.attacks, each.pooled) for name, each in slices.items()]
    title = f"{result.model} on {result.dataset} (%; a higher score means {result.higher.replace('_', ' ')})"
    table(title, ["", "bona\nfide", "attacks", *map(rate_name, names)], rows)
    if any(each.pooled is None for slices in result.by.values() for each in slices.values()):
        line("A dash marks a slice that lacks bona fide images or attacks.", "dim")
    if done.scored or done.reused:
        speed = f" in {done.seconds:.0f} s" if done.scored else ""
        line(f"Scored {counted(done.scored, 'image')}{speed}; reused {done.reused:,}.", "dim")
    elsewhere = [
        name for name in formatting.chosen_elsewhere(result) if not name.startswith("dev_") or name == "dev_eer"
    ]
    for name in elsewhere or ["eer"] * ("eer" in result.thresholds):
        _show_threshold(result, name)


def _informative(slices: Mapping[str, Slice]) -> bool:
    return list(slices) != ["unknown"]


def _show_threshold(result: Result, name: str) -> None:
    species = list(result.overall.species)

    def row(title: str, rates: Slice) -> Row:
        at = rates.at[name]
        return [title, *map(percent, (at.bpcer, at.apcer, at.acer, at.hter, *map(at.species.get, species)))]

    rows = [row("all", result.overall)]
    rows += [row(f"  {value}", each) for of in result.by.values() if _informative(of) for value, each in of.items()]
    title = f"{result.model} at {formatting.at_threshold(name)} (%; {formatting.rule(result, name)})"
    table(title, ["", "BPCER", "APCER", "ACER", "HTER", *(f"APCER\n{each}" for each in species)], rows)
    for breakdown, found in result.differentials.items():
        if name in found:
            line(f"By {breakdown}: FDR {found[name].fdr:.3f}, GARBE {found[name].garbe:.3f}.", "dim")
