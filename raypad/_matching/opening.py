"""The answer that a matching report opens with, in plain words: which matcher is best, how surely, and at what cost."""

from collections.abc import Iterator, Sequence

from raypad._reporting.formatting import about, likely, listed
from raypad._reporting.notes import shared_notes
from raypad._reporting.opening import Answer
from raypad._runtime.console import counted
from raypad.matching_results import MatchingResult
from raypad.results import Proportion


def title(results: Sequence[MatchingResult]) -> str:
    return f"{listed([result.model for result in results])} on {results[0].dataset}"


def answer(results: Sequence[MatchingResult]) -> Answer:
    rated = sorted((result for result in results if result.overall.eer is not None), key=_eer)
    if not rated:
        return Answer("No matcher can be judged: that takes both genuine and impostor comparisons.")
    best, *rivals = rated
    cost, *details = _of_cost(best, rivals)
    others = [result.model for result in results if result.overall.eer is None]
    unrated = [f"{listed(others)} cannot be judged, for want of genuine or impostor comparisons."] if others else []
    beyond_verification = [*_of_rank_1(best, rivals), *_of_attacks(best)]
    if rivals:
        headline = _headline(best, rivals)
        paragraphs = [[cost, *details], [*_of_gaps(best, rivals), *unrated], beyond_verification]
    else:
        headline = cost
        paragraphs = [[*details, *unrated], beyond_verification]
    return Answer(headline, [" ".join(sentences) for sentences in paragraphs if sentences])


def warnings(results: Sequence[MatchingResult]) -> dict[str, str]:
    """Each distinct one, with the matchers that have it."""
    return shared_notes({result.model: result.overall.notes for result in results})


def _eer(result: MatchingResult) -> float:
    return result.overall.eer or 0


def _names(results: Sequence[MatchingResult]) -> str:
    return listed([result.model for result in results])


def _is_gap_real(best: MatchingResult, rival: MatchingResult) -> bool | None:
    """Matchers may have made different comparisons, so their resamples cannot be paired. None with no intervals."""
    if "eer" not in best.overall.intervals or "eer" not in rival.overall.intervals:
        return None
    return best.overall.intervals["eer"][1] < rival.overall.intervals["eer"][0]


def _doubts(best: MatchingResult, rivals: Sequence[MatchingResult]) -> Iterator[str]:
    """Reasons to distrust the order, whatever the intervals say."""
    for rival in rivals:
        if _eer(rival) > 0.5:
            yield f"{rival.model} does worse than a guess, so its scores may be reversed."
        if (rival.overall.transaction_eer or 0) < (best.overall.transaction_eer or 0):
            yield f"Over whole transactions, with retries and attempts that gave no score, {rival.model} does better."
    if len({_attempts(result) for result in (best, *rivals)}) > 1:
        yield "The matchers were not all given the same comparisons."


def _attempts(result: MatchingResult) -> int:
    """With those that gave no score."""
    return round((result.overall.genuine + result.overall.impostor) / (1 - result.overall.fta))


def _headline(best: MatchingResult, rivals: Sequence[MatchingResult]) -> str:
    if tied := [rival for rival in rivals if _eer(rival) == _eer(best)]:
        return f"{_names([best, *tied])} tie for best."
    count = 1 + len(rivals)
    verdicts = {_is_gap_real(best, rival) for rival in rivals}
    if False in verdicts:
        doubt = "chance is not ruled out"
    elif None in verdicts:
        doubt = "its lead was not tested against chance"
    elif any(_doubts(best, rivals)):
        doubt = "the comparison is in doubt"
    else:
        return f"{best.model} is the {'better' if count == 2 else 'best'} of the {count} matchers."
    return f"{best.model} does best of the {count} matchers, but {doubt}."


def _of_gaps(best: MatchingResult, rivals: Sequence[MatchingResult]) -> Iterator[str]:
    eers = [f"{about(_eer(result))} for {result.model}" for result in (best, rivals[0])]
    yield f"The order is by EER: {', against '.join(eers)}."
    verdicts = {
        True: "is real: their intervals do not overlap",
        False: "is not sure: their intervals overlap",
        None: "was not tested, for want of intervals",
    }
    behind = [rival for rival in rivals if _eer(rival) > _eer(best)]
    for is_real, verdict in verdicts.items():
        if named := [rival for rival in behind if _is_gap_real(best, rival) is is_real]:
            yield f"The lead over {_names(named)} {verdict}."
    yield from _doubts(best, rivals)


def _of_cost(result: MatchingResult, rivals: Sequence[MatchingResult]) -> Iterator[str]:
    """At the strictest limit that the impostor comparisons are enough to measure, or else at the EER."""
    overall = result.overall
    measurable = [fmr for fmr in overall.fnmr_at_fmr if overall.impostor * float(fmr) >= 1]
    fmr = min(measurable, key=float, default=None)
    if fmr:
        yield (
            f"To stop {100 * (1 - float(fmr)):.10g}% of impostors, {result.model} turns away "
            f"{about(overall.fnmr_at_fmr[fmr])} of genuine attempts."
        )
        interval = overall.intervals.get(fmr)
    else:
        yield f"Set so that its two kinds of error are equal, {result.model} errs on {about(_eer(result))} of attempts."
        interval = overall.intervals.get("eer")
    comparisons = f"{overall.genuine:,} genuine and {counted(overall.impostor, 'impostor comparison')}"
    yield f"That rests on {comparisons}{likely(interval)}."
    if overall.fta:
        yield f"It leaves out the {about(overall.fta)} of attempts that gave no score."
    if fmr and rivals and rivals[0].overall.impostor * float(fmr) >= 1:
        yield f"To stop as many, {rivals[0].model} turns away {about(rivals[0].overall.fnmr_at_fmr[fmr])}."


def _of_rank_1(best: MatchingResult, rivals: Sequence[MatchingResult]) -> Iterator[str]:
    shares = []
    for result in (best, *rivals):
        searches = result.identification
        if searches and searches.cmc:
            shares.append((result.model, f"{about(searches.cmc[0])} of {searches.mated:,}"))
    if shares:
        (model, share), *others = shares
        sentence = f"In a search among many people, {model} puts the right one first (rank 1) in {share} searches"
        yield "; ".join([sentence, *(f"{model} in {share}" for model, share in others)]) + "."


def _of_attacks(result: MatchingResult) -> Iterator[str]:
    """At the main threshold, which need not be that of the cost."""
    matches = result.overall.at[result.threshold].attack_matches if result.threshold else None
    if matches and matches.total:
        yield f"At its main threshold, {result.model} matches {_share(matches)} presentation attacks."
    system = result.whole_system
    if system and system.turned_away.total and system.attacks_through.total:
        yield (
            f"Together with the check of the card, {result.model} turns away {_share(system.turned_away)} genuine "
            f"customers, and lets through {_share(system.attacks_through)} attacks."
        )


def _share(counts: Proportion) -> str:
    return f"{about(counts.errors / counts.total)} of {counts.total:,}"
