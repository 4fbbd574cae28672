"""Which model of a leaderboard does best, baselines included, and how sure its lead over each other one is."""

from collections.abc import Sequence
from dataclasses import dataclass

from raypad._metrics.keys import AV_RANK
from raypad._metrics.ranking import paired_gap
from raypad._reporting.leaderboard import Entry, Leaderboard
from raypad.results import Rates

# AV_rank rests mostly on letting one attack in 100 pass.
_ATTACKS_FOR_AV_RANK = 100
# Below this AUC, a model is worse than a guess by more than a little.
_REVERSED_BELOW_AUC = 0.45


@dataclass(frozen=True)
class Lead:
    """The model with the lowest AV_rank, baselines included, and its `rivals` from best to worst.

    Each rival is `tied` with it, `beaten` by more than chance explains, `close` to it, or `untested` for want of
    intervals.
    """

    best: Entry
    rivals: Sequence[Entry]
    tied: Sequence[Entry]
    beaten: Sequence[Entry]
    close: Sequence[Entry]
    untested: Sequence[Entry]

    @property
    def doubts(self) -> list[str]:
        """Reasons to distrust the order, whatever the intervals say."""
        doubts = []
        if seen := self.best.result.images.seen_in_training:
            doubts.append(f"{self.best.name} met {seen:,} of these images in training, which flatters it.")
        for entry in (self.best, *self.rivals):
            if pooled_rates(entry).auc < _REVERSED_BELOW_AUC:
                doubts.append(f"{entry.name} does worse than a guess, so its scores or the labels may be reversed.")
        return doubts

    @property
    def is_rough(self) -> bool:
        return self.best.result.overall.attacks < _ATTACKS_FOR_AV_RANK

    @property
    def is_sure(self) -> bool:
        return len(self.beaten) == len(self.rivals) and not self.doubts and not self.is_rough


def lead_of(leaderboard: Leaderboard) -> Lead | None:
    """None if no model has rates."""
    rated = [entry for entry in leaderboard.scored if entry.result.overall.pooled]
    if not rated:
        return None
    best, *rivals = sorted(rated, key=lambda entry: entry.contender().exact_av_rank or 0)
    tied = [rival for rival in rivals if rival.contender().exact_av_rank == best.contender().exact_av_rank]
    verdicts = [(rival, _is_gap_real(best, rival)) for rival in rivals[len(tied) :]]
    return Lead(
        best,
        rivals,
        tied,
        beaten=[rival for rival, is_real in verdicts if is_real],
        close=[rival for rival, is_real in verdicts if is_real is False],
        untested=[rival for rival, is_real in verdicts if is_real is None],
    )


def _is_gap_real(first: Entry, second: Entry) -> bool | None:
    """By the stored replicates or, for entries made of results alone, by their run's comparisons."""
    if gap := paired_gap(first.contender(), second.contender()):
        return gap.significant
    if first.run.run != second.run.run:
        return None
    for gap in first.run.comparisons:
        is_of_both = {gap.model, gap.other} == {first.name, second.name}
        if is_of_both and gap.dataset == first.result.dataset and gap.rate == AV_RANK:
            return gap.significant
    return None


def pooled_rates(entry: Entry) -> Rates:
    assert entry.result.overall.pooled is not None
    return entry.result.overall.pooled
