"""Results of one run or several, gathered into boards: models that saw the same images and can be ranked."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from raypad._metrics import ranking
from raypad._metrics.detail import Detail, SliceDetail
from raypad._metrics.keys import OVERALL, SliceKey
from raypad._store.runs import StoredRun, rows_name
from raypad.results import Comparison, Result, Run, Slice

_IDENTIFYING = {"filename", "subject", "quad"}
_OWN_REASONS = {"crashed", "did not start", "missing", "model error", "not finite", "timed out", "undecodable"}


@dataclass(frozen=True)
class Entry:
    """One result. `rows` is where its per-image scores lie, if its run was stored."""

    result: Result
    detail: Detail
    run: Run
    rows: str | None

    @property
    def name(self) -> str:
        return self.result.model

    def slice(self, key: SliceKey) -> Slice | None:
        return self.result.overall if key == OVERALL else self.result.by.get(key[0], {}).get(key[1])

    def slice_detail(self, key: SliceKey) -> SliceDetail:
        return self.detail.overall if key == OVERALL else self.detail.by.get(key[0], {}).get(key[1], SliceDetail())

    @property
    def threshold(self) -> str | None:
        """The one threshold to show errors at. One that was not fitted to these images says more."""
        return next((name for name in ("given", "dev_eer", "eer") if name in self.result.thresholds), None)


@dataclass(frozen=True)
class Standing:
    """`lead` is the paired difference in AV_rank from the next ranked model."""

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
        """Those with curves worth drawing, in the leaderboard's order."""
        return [each.entry for each in self.standings(OVERALL) if not each.entry.result.unranked]

    @cached_property
    def breakdowns(self) -> dict[str, dict[str, Slice]]:
        """Each slice, as the first model that has it counts it. A breakdown that tells nothing is left out."""
        found: defaultdict[str, dict[str, Slice]] = defaultdict(dict)
        for entry in self.entries:
            for breakdown, slices in entry.result.by.items():
                found[breakdown] = slices | found[breakdown]
        return {breakdown: slices for breakdown, slices in found.items() if list(slices) != ["unknown"]}

    @cached_property
    def overall(self) -> Slice:
        return max((entry.result.overall for entry in self.entries), key=lambda each: each.bona_fide + each.attacks)

    @cached_property
    def rated(self) -> list[SliceKey]:
        """The slices that have both classes, the whole first."""
        keys = [(name, value) for name, of in self.breakdowns.items() for value, each in of.items() if each.pooled]
        return [OVERALL, *keys]

    def standings(self, key: SliceKey) -> list[Standing]:
        entries = sorted(self.entries, key=lambda entry: ranking.listing_order(entry.result, entry.slice(key)))
        ranks = ranking.ranks([entry.result for entry in entries], [entry.slice(key) for entry in entries])
        standings = []
        for entry, rank, after in zip(entries, ranks, [*entries[1:], None], strict=True):
            lead = gap(after, entry, key) if after and after.result.baseline == entry.result.baseline else None
            standings.append(Standing(entry, rank, entry.slice(key), lead))
        # Baselines come before the models that gave nothing to rank.
        return sorted(standings, key=lambda each: bool(each.entry.result.unranked))


def gap(a: Entry, b: Entry, key: SliceKey = OVERALL) -> Comparison | None:
    """a's AV_rank minus b's. Weights are hashed, so runs with one seed pair up as if they were one run."""
    ours, theirs = a.slice(key), b.slice(key)
    if a.result.unranked or b.result.unranked or a.result.resampling != b.result.resampling:
        return None
    if not (ours and ours.pooled and theirs and theirs.pooled):
        return None
    first, second = a.slice_detail(key), b.slice_detail(key)
    drawn = np.array(first.av_rank, float) - np.array(second.av_rank, float)
    estimate = ours.pooled.av_rank - theirs.pooled.av_rank
    return ranking.difference(a.result, b.result, "av_rank", estimate, drawn, min(first.subjects, second.subjects))


def slice_title(key: SliceKey) -> str:
    return "All images" if key == OVERALL else key[1] if key[0] == "country" else f"{key[0]}: {key[1]}"


def entries_of(runs: Sequence[StoredRun]) -> list[Entry]:
    """Of two results with one name and one signature, the later."""
    latest = {}
    for stored in sorted(runs, key=lambda stored: stored.run.run):
        for result, detail in zip(stored.run.results, stored.details, strict=True):
            rows = stored.folder and f"{stored.folder}/rows/{rows_name(result.model, result.dataset)}"
            latest[result.model, result.dataset, result.signature] = Entry(result, detail, stored.run, rows)
    return list(latest.values())


def leaderboards_of(entries: Sequence[Entry]) -> list[Leaderboard]:
    groups: list[list[Entry]] = []
    # A model that did not start fits any board, so it must not found one.
    for entry in sorted(entries, key=lambda entry: not entry.result.images.fingerprint):
        fitting = (group for group in groups if _rank_together(group[0], entry))
        if (group := next(fitting, None)) is None:
            groups.append(group := [])
        group.append(entry)
    sets, seen = Counter(group[0].result.dataset for group in groups), Counter[str]()
    boards = []
    for group in groups:
        seen[dataset := group[0].result.dataset] += 1
        title = dataset if sets[dataset] == 1 else f"{dataset} (set {seen[dataset]} of {sets[dataset]})"
        boards.append(Leaderboard(title, list(_told_apart(group))))
    return boards


def _rank_together(a: Entry, b: Entry) -> bool:
    return ranking.comparable(a.result, b.result) and a.run.config.get("convention") == b.run.config.get("convention")


def _told_apart(entries: Sequence[Entry]) -> Iterator[Entry]:
    names = Counter(entry.name for entry in entries)
    for entry in entries:
        name = entry.name if names[entry.name] == 1 else f"{entry.name} ({entry.run.run})"
        yield replace(entry, result=entry.result.model_copy(update={"model": name}))


def made_public(entry: Entry) -> Entry:
    """Aggregates only. What is taken out here can reach no page, table or figure."""
    result = entry.result
    kept = [name for name in result.by if not _IDENTIFYING.intersection(name.split(","))]
    thresholds = {
        name: each.model_copy(update={"source": "a development set"}) if name.startswith("dev_") else each
        for name, each in result.thresholds.items()
    }
    signature = result.signature
    if any(re.search(f"[:;]{column}=", signature) for column in _IDENTIFYING):
        signature = re.sub(
            r"where:.*?(?=\|(label_map|bootstrap|dataset|scores):)", "where:withheld", signature, flags=re.S
        )
    # A score file's own `failure` column may hold any text.
    reasons = Counter[str]()
    for reason, count in result.images.reasons.items():
        reasons[reason if reason in _OWN_REASONS else "other"] += count
    aggregates = {
        "images": result.images.model_copy(update={"reasons": dict(reasons)}),
        "notes": [],
        "execution": result.execution.model_copy(update={"notes": []}),
        "provenance": {},
        "signature": signature,
        "thresholds": thresholds,
        "by": {name: result.by[name] for name in kept},
        "differentials": {name: each for name, each in result.differentials.items() if name in kept},
    }
    config = {key: value for key, value in entry.run.config.items() if key in ("report", "convention", "on_failure")}
    return Entry(
        result.model_copy(update=aggregates),
        entry.detail.model_copy(update={"worst": []}),
        entry.run.model_copy(update={"config": config, "gates": [], "changes": [], "results": []}),
        None,
    )
