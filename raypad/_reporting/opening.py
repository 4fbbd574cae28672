"""The answer that a PAD report opens with, in plain words: which detector is best, how surely, and at what cost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from raypad._metrics.keys import DEVELOPMENT_EER, EER, GIVEN, RateKey
from raypad._reporting import summaries
from raypad._reporting.formatting import about, likely, listed, percent, unit_of
from raypad._reporting.lead import Lead, lead_of, pooled_rates
from raypad._reporting.leaderboard import Entry, Leaderboard
from raypad._reporting.report_table import Field, ReportTable, errors_of
from raypad._runtime.console import counted
from raypad.results import CrossValidation, Point, Proportion

# The cost is that of letting one attack in so many pass: the first of these that the attacks are enough to measure.
_APS = (20, 10)
_ABOUT_EQUAL = 0.05
_SETTINGS = {
    GIVEN: "At the setting given for it",
    DEVELOPMENT_EER: "At the setting that made its two kinds of error equal on a development set",
    EER: "Set so that its two kinds of error are about equal",
}


class Answer(NamedTuple):
    """A sentence that may be read alone, and the paragraphs that bear it out."""

    headline: str
    paragraphs: Sequence[str] = ()


def _names(entries: Sequence[Entry]) -> str:
    return listed([entry.name for entry in entries])


def answer(leaderboards: Sequence[Leaderboard]) -> Answer:
    """Of a whole report."""
    first = leaderboards[0].entries[0]
    is_one_run = all(entry.run.run == first.run.run for leaderboard in leaderboards for entry in leaderboard.entries)
    if is_one_run and first.run.crossval and (of_folds := _of_crossval(first.run.crossval, first.name)):
        return of_folds
    if len(leaderboards) == 1:
        return of_leaderboard(leaderboards[0])
    return _of_several(leaderboards)


def of_leaderboard(leaderboard: Leaderboard) -> Answer:
    lead = lead_of(leaderboard)
    if lead is None:
        return _without_rates(leaderboard)
    cost = _cost(lead.best)
    errors = [*_errors_at_main_threshold(lead.best), *_of_weakest(lead.best)]
    details = [*cost.details(), *_of_failures(lead.best)]
    caveats = [*lead.doubts, *_of_unranked(leaderboard)]
    if lead.rivals:
        headline = _headline(lead, leaderboard.title)
        paragraphs = [[f"{cost.sentence(lead.best.name)}.", *details], [*_of_gaps(lead), *caveats], errors]
    else:
        headline = f"{cost.sentence(lead.best.name)}."
        paragraphs = [[*details, *caveats], errors]
    return Answer(headline, [" ".join(sentences) for sentences in paragraphs if sentences])


def _without_rates(leaderboard: Leaderboard) -> Answer:
    if not leaderboard.scored:
        return Answer(f"No detector gave usable scores on {leaderboard.title}.")
    lacking = "genuine cards" if leaderboard.overall.attacks else "attacks"
    paragraphs = []
    for entry in leaderboard.scored:
        paragraphs += _errors_at_main_threshold(entry)
    return Answer(f"{leaderboard.title} has no {lacking}, so it cannot show how good a detector is.", paragraphs)


def _of_failures(entry: Entry) -> list[str]:
    """An attack that crashes a detector counts as stopped, which no reader would guess from the cost."""
    images = entry.result.images
    unit = unit_of(entry.result)
    if images.excluded:
        return [f"This leaves out {counted(images.excluded, unit)} that a detector could not score."]
    if images.failed:
        return [f"It could not score {counted(images.failed, unit)}. Those count as stopped or turned away."]
    return []


def _of_unranked(leaderboard: Leaderboard) -> list[str]:
    unranked = [entry for entry in leaderboard.entries if entry.result.unranked]
    return [f"{_names(unranked)} gave no usable scores."] if unranked else []


def _as_subject(entry: Entry) -> str:
    """For the start of a sentence."""
    if not entry.result.baseline:
        return entry.name
    return "The baseline" if entry.name == "baseline" else f"The baseline, {entry.name},"


def _headline(lead: Lead, dataset: str) -> str:
    count = 1 + len(lead.rivals)
    if lead.tied:
        return f"{_names([lead.best, *lead.tied])} tie for best on {dataset}."
    name = _as_subject(lead.best)
    if lead.is_sure:
        return f"{name} is the {'better' if count == 2 else 'best'} of the {count} detectors on {dataset}."
    if lead.close:
        doubt = "its lead could be chance"
    elif lead.untested:
        doubt = "its lead was not tested against chance"
    elif lead.doubts:
        doubt = "the comparison is in doubt"
    else:
        doubt = f"{counted(lead.best.result.overall.attacks, 'attack')} make a rough test"
    return f"{name} does best of the {count} detectors on {dataset}, but {doubt}."


def _of_gaps(lead: Lead) -> Iterator[str]:
    behind = lead.rivals[len(lead.tied) :]
    av_ranks = f"{percent(pooled_rates(lead.best).av_rank)}% for {_names([lead.best, *lead.tied])}"
    if behind:
        av_ranks += f", against {percent(pooled_rates(behind[0]).av_rank)}% for {behind[0].name}"
    yield f"The order is by AV_rank: {av_ranks}."
    if lead.beaten:
        yield f"The lead over {_names(lead.beaten)} is real: more than chance explains."
    if lead.close:
        yield f"The lead over {_names(lead.close)} could be chance."
    if lead.untested:
        yield f"The lead over {_names(lead.untested)} was not tested, for want of intervals that compare them."
    competitors = [rival for rival in lead.rivals if not rival.result.baseline]
    if lead.best.result.baseline and competitors:
        yield "A baseline gets no rank, so rank 1 below is only the best of the others."


@dataclass(frozen=True)
class _Cost:
    """What it takes to let one attack in `ap` pass. With too few attacks for that, `point` is that of the EER."""

    ap: int | None
    point: Point
    turned_away: Proportion
    unit: str

    @property
    def stopped(self) -> float:
        """Another tool's convention may choose a point that lets more attacks pass than the limit."""
        return 1 - max(self.point.apcer, 1 / self.ap if self.ap else 0)

    def sentence(self, model: str) -> str:
        """With no full stop."""
        return (
            f"To stop {about(self.stopped)} of attacks, {model} turns away {about(self.point.bpcer)} of genuine cards"
        )

    def details(self) -> Iterator[str]:
        counts = self.turned_away
        yield f"That is {counts.errors:,} of {counted(counts.total, self.unit)}{likely(counts.interval)}."
        highest = counts.interval[1] if counts.interval else self.point.bpcer
        if self.point.bpcer >= self.stopped:
            yield "A blind guess would do as well."
        elif highest >= self.stopped:
            yield "A blind guess might do as well."


def _cost(entry: Entry) -> _Cost:
    overall = entry.result.overall
    pooled = pooled_rates(entry)
    ap = next((ap for ap in _APS if overall.attacks >= ap), None)
    rate = str(RateKey.bpcer_at(ap)) if ap else EER
    point = pooled.points[rate]
    interval = pooled.intervals.get(rate) if ap else None
    turned_away = Proportion(errors=point.bona_fide_rejected, total=overall.bona_fide, interval=interval)
    return _Cost(ap, point, turned_away, unit_of(entry.result))


def _errors_at_main_threshold(entry: Entry) -> list[str]:
    if entry.threshold is None:
        return []
    errors = entry.result.overall.at[entry.threshold]
    clauses = []
    if errors.apcer is not None:
        clauses.append(f"lets through {about(errors.apcer)} of attacks")
    if errors.bpcer is not None:
        clauses.append(f"turns away {about(errors.bpcer)} of genuine cards")
    setting = _SETTINGS[entry.threshold]
    # Tied scores can keep the two errors far apart.
    if entry.threshold == EER and abs((errors.apcer or 0) - (errors.bpcer or 0)) > _ABOUT_EQUAL:
        setting = "Set so that its two kinds of error are as close as they come"
    return [f"{setting}, {entry.name} {' and '.join(clauses)}."]


def _of_weakest(entry: Entry) -> list[str]:
    """At the main threshold. An older run has no weak spots, but a species may still stand out."""
    if weakest := summaries.of_weakest(entry.result):
        return [f"Where it is weakest, it {weakest}."]
    if entry.result.weak_spots is not None or entry.threshold is None:
        return []
    errors = entry.result.overall.at[entry.threshold]
    above_the_whole = {
        species: counts
        for species, counts in errors.species_counts.items()
        if counts.interval and errors.attacks.interval and counts.interval[0] > errors.attacks.interval[1]
    }
    if not above_the_whole:
        return []
    species = max(above_the_whole, key=errors.species.__getitem__)
    counts = above_the_whole[species]
    attacks = f"{counts.errors:,} of {counted(counts.total, f'{species} attack')}"
    return [f"Where it is weakest, it lets through {attacks} ({about(errors.species[species])})."]


def _of_several(leaderboards: Sequence[Leaderboard]) -> Answer:
    """`by_dataset` has the figures."""
    leads = {leaderboard.title: lead for leaderboard in leaderboards if (lead := lead_of(leaderboard))}
    unrated = [leaderboard.title for leaderboard in leaderboards if leaderboard.title not in leads]
    paragraphs = [f"No detector can be judged on {listed(unrated)}."] if unrated else []
    if not leads:
        return Answer("No detector can be judged on these datasets.")
    costs = {title: _cost(lead.best) for title, lead in leads.items()}
    dearest = max(costs, key=lambda title: costs[title].point.bpcer)
    highest_cost = f"{costs[dearest].sentence(leads[dearest].best.name)} on {dearest}."
    if any(lead.rivals for lead in leads.values()):
        ranking = " That is the highest cost of a dataset's best detector." if len(costs) > 1 else ""
        return Answer(_headline_of_several(leads), [highest_cost + ranking, *paragraphs])

    models = {lead.best.name for lead in leads.values()}
    if len(models) > 1:
        return Answer("No two detectors can be compared on the same images, so none can be called best.", paragraphs)
    if len(costs) > 1:
        paragraphs.insert(0, f"That is the highest of its costs on the {len(costs)} datasets below.")
    return Answer(highest_cost, [*paragraphs, *leads[dearest].doubts])


def _headline_of_several(leads: dict[str, Lead]) -> str:
    contested = {title: lead for title, lead in leads.items() if lead.rivals}
    if len(contested) == 1:
        ((title, lead),) = contested.items()
        return _headline(lead, title)
    where = f"all {len(contested)} datasets" if len(contested) > 2 else "both datasets"
    if len(contested) < len(leads):
        where += " that have several detectors"
    compared = [{entry.name for entry in (lead.best, *lead.rivals)} for lead in contested.values()]
    if not set.intersection(*compared):
        return f"No detector was scored on {where}, so each has its own best."
    winners = [{entry.name for entry in (lead.best, *lead.tied)} for lead in contested.values()]
    always = sorted(set.intersection(*winners))
    if not always:
        return f"No one detector does best on {where}."
    if len(always) > 1:
        return f"{listed(always)} tie for best on {where}."
    sure = sum(lead.is_sure for lead in contested.values())
    if sure == len(contested):
        best = next(iter(contested.values())).best
        return f"{_as_subject(best)} is the best detector on {where}."
    return f"No detector does better than {always[0]} on {where}, but its lead is sure on {sure or 'none'} of them."


def by_dataset(leaderboards: Sequence[Leaderboard]) -> ReportTable:
    """A row with each leaderboard's answer."""
    rows = []
    for leaderboard in leaderboards:
        if lead := lead_of(leaderboard):
            cost = _cost(lead.best)
            best = Field(_names([lead.best, *lead.tied]), small_print=_verdict(lead))
            fields = [best, Field(percent(cost.stopped)), errors_of(cost.turned_away)]
        else:
            fields = [Field(_without_rates(leaderboard).headline, span=3)]
        rows.append([Field(leaderboard.title), *fields])
    headers = ["Dataset", "Does best", "Attacks stopped", "Genuine cards turned away"]
    return ReportTable("What the best detector costs on each dataset (%)", headers, rows, text_columns=2)


def _verdict(lead: Lead) -> str:
    if lead.doubts:
        return "in doubt: see the warnings"
    if not lead.rivals:
        return "no other to compare with"
    if lead.tied:
        return "a tie"
    if lead.close:
        return "its lead could be chance"
    if lead.untested:
        return "its lead was not tested"
    return "ahead, on few attacks" if lead.is_rough else "its lead is real"


def _of_crossval(crossval: CrossValidation, model: str) -> Answer | None:
    """At the thresholds that training chose, as in use. None unless both errors were measured."""
    rates = {f"{DEVELOPMENT_EER}/apcer": "Attacks let through", f"{DEVELOPMENT_EER}/bpcer": "Genuine cards turned away"}
    if not rates.keys() <= crossval.summary.keys():
        return None
    apcer, bpcer = (crossval.summary[rate] for rate in rates)
    kind = "kind of attack" if crossval.hold_out == "label" else crossval.hold_out
    held_out = f"each {kind}"
    basis = f"These are means over {len(crossval.folds)} tests"
    if len(crossval.folds) == 1:
        held_out = crossval.folds[0].held_out
        basis = "This is one test"
    headline = (
        f"Tested on {held_out} without training on it, {model} lets through {about(apcer.mean)} of attacks "
        f"and turns away {about(bpcer.mean)} of genuine cards."
    )
    images = counted(sum(fold.test_images for fold in crossval.folds), "image")
    sentences = [f"{basis}, of {images} in all, at settings chosen in training."]
    for rate, title in rates.items():
        by_fold = {fold.held_out: fold.rates[rate] for fold in crossval.folds if rate in fold.rates}
        lowest = min(by_fold, key=by_fold.__getitem__)
        highest = max(by_fold, key=by_fold.__getitem__)
        if len(by_fold) < len(crossval.folds):
            sentences.append(f"{title} could be counted in only {len(by_fold)} of them.")
        if by_fold[lowest] < by_fold[highest]:
            sentences.append(
                f"{title} range from {about(by_fold[lowest])} ({lowest}) to {about(by_fold[highest])} ({highest})."
            )
    return Answer(headline, [" ".join(sentences)])
