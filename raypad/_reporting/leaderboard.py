"""Results of one run or several, gathered into leaderboards: models that saw the same images and can be ranked."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from raypad._datasets.labels import UNKNOWN
from raypad._metrics.detail import Detail, SliceDetail
from raypad._metrics.keys import OVERALL, SliceKey, main_threshold
from raypad._metrics.ranking import Contender, comparable, detail_of_slice, paired_gap, rank_contenders, rates_of_slice
from raypad._store.runs import StoredRun, rows_name
from raypad.results import Comparison, Result, Run, Slice

_AnySlice = TypeVar("_AnySlice")


@dataclass(frozen=True)
class Entry:
    """One model on one dataset. `rows` is where its per-image scores lie, if its run was stored.

    `result` is of the clean images, and `perturbed` has those of each perturbation.
    """

    result: Result
    detail: Detail
    run: Run
    rows: str | None
    perturbed: Sequence[Result] = ()

    @property
    def name(self) -> str:
        return self.result.model

    @property
    def threshold(self) -> str | None:
        return main_threshold(self.result.thresholds)

    def slice(self, key: SliceKey) -> Slice | None:
        return rates_of_slice(self.result, key)

    def slice_detail(self, key: SliceKey) -> SliceDetail:
        return detail_of_slice(self.detail, key)

    def contender(self, key: SliceKey = OVERALL) -> Contender:
        return Contender.on_slice(self.result, self.detail, key)


@dataclass(frozen=True)
class Standing:
    """An entry's place on one slice. `lead` is the paired difference in AV_rank from the next ranked model."""

    entry: Entry
    rank: int | None
    rates: Slice | None
    lead: Comparison | None


@dataclass(frozen=True)
class Leaderboard:
    title: str
    entries: Sequence[Entry]

    @cached_property
    def scored(self) -> list[Entry]:
        """The entries that do not show as N/A, in the order of their standings."""
        return [standing.entry for standing in self.standings(OVERALL) if not standing.entry.result.unranked]

    @cached_property
    def breakdowns(self) -> dict[str, dict[str, Slice]]:
        """Each slice, as the first model that has it counts it."""
        merged: dict[str, dict[str, Slice]] = {}
        for entry in self.entries:
            for breakdown, slices in entry.result.by.items():
                merged[breakdown] = slices | merged.get(breakdown, {})
        return informative_breakdowns(merged)

    @cached_property
    def slices(self) -> dict[SliceKey, Slice]:
        return slices_of(self.breakdowns)

    @cached_property
    def overall(self) -> Slice:
        """All the images. A model that did not start has counted none."""
        counted = [entry.result.overall for entry in self.entries]
        return max(counted, key=lambda overall: overall.bona_fide + overall.attacks)

    @cached_property
    def rated(self) -> list[SliceKey]:
        """The whole, and then each slice that has both classes."""
        return [OVERALL, *(key for key, slice_ in self.slices.items() if slice_.pooled)]

    @cached_property
    def names(self) -> list[str]:
        """Those that users gave: to the dataset, the models, the labels, and the slices and their columns."""
        of_slices = [name for key in self.slices for name in key]
        return [self.title, *(entry.name for entry in self.entries), *self.overall.labels, *dict.fromkeys(of_slices)]

    def standings(self, key: SliceKey) -> list[Standing]:
        """Ranked models from best to worst, then baselines, then those that gave nothing to rank."""
        contenders = [entry.contender(key) for entry in self.entries]
        placings = rank_contenders(contenders)
        followers = [contenders[placing.position] for placing in placings[1:]]

        standings = []
        for placing, follower in zip(placings, [*followers, None], strict=True):
            contender = contenders[placing.position]
            lead = None
            if follower and follower.result.baseline == contender.result.baseline:
                lead = paired_gap(follower, contender)
            standings.append(Standing(self.entries[placing.position], placing.rank, contender.rates, lead))
        return sorted(standings, key=lambda standing: bool(standing.entry.result.unranked))


def informative_breakdowns(breakdowns: Mapping[str, dict[str, _AnySlice]]) -> dict[str, dict[str, _AnySlice]]:
    """Data with no country column is still broken down by country, which tells nothing."""
    return {breakdown: slices for breakdown, slices in breakdowns.items() if list(slices) != [UNKNOWN]}


def slices_of(breakdowns: Mapping[str, Mapping[str, _AnySlice]]) -> dict[SliceKey, _AnySlice]:
    by_key = {}
    for breakdown, slices in breakdowns.items():
        for value, slice_ in slices.items():
            by_key[breakdown, value] = slice_
    return by_key


def slice_title(key: SliceKey) -> str:
    if key == OVERALL:
        return "All images"
    breakdown, value = key
    return value if breakdown == "country" else f"{breakdown}: {value}"


def entries_of(runs: Sequence[StoredRun]) -> list[Entry]:
    """Every result of these runs. Of two with the same model, dataset and signature, only the later is kept."""
    latest = {}
    for stored in sorted(runs, key=lambda stored: stored.run.run):
        for result, detail in zip(stored.run.results, stored.details, strict=True):
            if result.perturbation:
                continue
            rows = f"{stored.folder}/rows/{rows_name(result.model, result.dataset)}" if stored.folder else None
            latest[result.model, result.dataset, result.signature] = _entry(result, detail, stored.run, rows)
    return list(latest.values())


def clean_results(run: Run) -> list[Result]:
    return [result for result in run.results if result.perturbation is None]


def _entry(result: Result, detail: Detail, run: Run, rows: str | None) -> Entry:
    of_same_cell = [other for other in run.results if (other.model, other.dataset) == (result.model, result.dataset)]
    return Entry(result, detail, run, rows, perturbed=[other for other in of_same_cell if other.perturbation])


def leaderboards_of_run(run: Run) -> list[Leaderboard]:
    """From the results alone, so they have no curves and no leads."""
    return leaderboards_of([_entry(result, Detail(), run, rows=None) for result in clean_results(run)])


def leaderboards_of(entries: Sequence[Entry]) -> list[Leaderboard]:
    groups = _comparable_groups(entries)
    groups_per_dataset = Counter(group[0].result.dataset for group in groups)
    numbers = Counter[str]()
    leaderboards = []
    for group in groups:
        dataset = group[0].result.dataset
        numbers[dataset] += 1
        title = dataset
        if groups_per_dataset[dataset] > 1:
            title += f" (set {numbers[dataset]} of {groups_per_dataset[dataset]})"
        leaderboards.append(Leaderboard(title, _with_distinct_names(group)))
    return leaderboards


def _comparable_groups(entries: Sequence[Entry]) -> list[list[Entry]]:
    groups: list[list[Entry]] = []
    # A model that did not start has no fingerprint and fits any group, so it comes last and founds none.
    for entry in sorted(entries, key=lambda entry: not entry.result.images.fingerprint):
        fitting = [group for group in groups if _rank_together(group[0], entry)]
        if fitting:
            fitting[0].append(entry)
        else:
            groups.append([entry])
    return groups


def _rank_together(first: Entry, second: Entry) -> bool:
    same_convention = first.run.config.get("convention") == second.run.config.get("convention")
    return same_convention and comparable(first.result, second.result)


def _with_distinct_names(entries: Sequence[Entry]) -> list[Entry]:
    """Models of several runs that share a name get that of their run too."""
    uses = Counter(entry.name for entry in entries)
    renamed = []
    for entry in entries:
        name = entry.name if uses[entry.name] == 1 else f"{entry.name} ({entry.run.run})"
        renamed.append(replace(entry, result=entry.result.model_copy(update={"model": name})))
    return renamed
