"""What the tables say, in sentences."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from raypad._metrics.keys import OVERALL
from raypad._reporting.formatting import percent, threshold_name
from raypad._reporting.leaderboard import Entry, Leaderboard
from raypad._runtime.console import counted, some
from raypad.results import Change, Drift, Result

_STAGES = {"read": "reading", "decode": "decoding", "find": "finding cards", "model": "in models"}
_REMEDIES = {
    "read": "move the cluster nearer to the storage, or add nodes",
    "decode": "add CPU cores, or a GPU to decode JPEGs",
    "find": "add CPU cores, fill the quad column, or give the model a learned finder",
    "model": "add GPUs",
}


def of_board(board: Leaderboard) -> Iterator[str]:
    overall, countries = board.overall, len(board.breakdowns.get("country", ()))
    origin = f", from {countries} countries" if countries > 1 else ""
    yield (
        f"{counted(overall.bona_fide, 'bona fide image')} and {counted(overall.attacks, 'attack')} "
        f"of {len(overall.species)} species{origin}."
    )
    best = board.standings(OVERALL)[0]
    if not (best.rates and best.rates.pooled) or best.entry.result.unranked:
        return
    rates = f"AV_rank {percent(best.rates.pooled.av_rank)}% and EER {percent(best.rates.pooled.eer)}%"
    rivals = sum(not entry.result.baseline for entry in board.scored) > 1
    yield f"{best.entry.name} {'comes first, with' if rivals else 'has'} {rates}."
    if best.lead and rivals:
        verdict = "more than chance explains" if best.lead.significant else "within what chance explains"
        yield f"Its lead over {best.lead.model} is {percent(best.lead.difference)} points, {verdict}."


def of_entry(entry: Entry) -> Iterator[str]:
    result = entry.result
    if result.drift:
        yield of_drift(result.drift)
    species = {name: rates.eer for name, rates in result.overall.species.items() if rates}
    countries = result.by.get("country", {})
    rated = {name: each.pooled.eer for name, each in countries.items() if each.pooled}
    for kind, eers in (("species", species), ("country", rated)):
        if len(set(eers.values())) > 1:
            hardest, easiest = max(eers, key=eers.__getitem__), min(eers, key=eers.__getitem__)
            yield (
                f"The hardest {kind} is {hardest} (EER {percent(eers[hardest])}%), "
                f"and the easiest {easiest} ({percent(eers[easiest])}%)."
            )
    if (threshold := entry.threshold) is None or len(countries) < 2:
        return
    passed = {
        (name, country): counts
        for country, each in countries.items()
        for name, counts in each.at[threshold].species_counts.items()
    }
    worst = max(passed.items(), key=lambda each: (each[1].errors / each[1].total, each[1].total), default=None)
    if worst and worst[1].errors:
        (name, country), counts = worst
        yield (
            f"At the {threshold_name(threshold)} threshold, {name} attacks from {country} pass most often: "
            f"{counts.errors:,} of {counts.total:,}."
        )


def of_changes(changes: Sequence[Change]) -> Iterator[str]:
    """What happened to one dataset and its models. Every model tells the same of the dataset, so that is said once."""
    said = []
    for change in changes:
        shards = {"added": change.shards_added, "replaced": change.shards_replaced, "removed": change.shards_removed}
        for what, names in shards.items():
            short = [name.rpartition("/")[2] for name in names]
            said += [f"{counted(len(names), 'shard')} {what}: {some(short, len(names))}."] * bool(names)
        for what, names in (("species", change.new_species), ("countries", change.new_countries)):
            said += [f"New {what}: {', '.join(names)}."] * bool(names)
        said += [f"{change.model} has changed, so its earlier thresholds are not applied."] * change.model_changed
    yield from dict.fromkeys(said or ["No shard or model has changed."])


def of_drift(drift: Drift) -> str:
    return (
        f"In reference mode, {drift.changed:,} of {counted(drift.images, 'sampled image')} would get another verdict. "
        f"Scores differ by {drift.mean_difference:.2g} on average, and by {drift.largest_difference:.2g} at most."
    )


def of_time(results: Sequence[Result]) -> Iterator[str]:
    """Where each pool's time went, and what would shorten it."""
    pools = defaultdict(list)
    for result in results:
        if shares := result.execution.time_shares:
            pools[tuple((stage, shares[stage]) for stage in _STAGES if stage in shares)].append(result)
    for spent, pool in pools.items():
        done, most = pool[0].execution, max(spent, key=lambda each: each[1])[0]
        steady, models = done.steady_images_per_second, list(dict.fromkeys(result.model for result in pool))
        remedy = _REMEDIES[most]
        if most == "decode" and pool[0].provenance.get("device") == "cuda":
            remedy = "add CPU cores, or use --mode fast" if pool[0].provenance["decoder"] == "pillow" else "add GPUs"
        if not steady or 2 * (done.images_per_second or 0) < steady:
            advice = "Most of it was start-up."
        else:
            advice = f"It ran at {steady:,.1f} images/s once started. To go faster, {remedy}."
        parts = ", ".join(f"{share:.0%} {_STAGES[stage]}" for stage, share in spent)
        yield f"Scoring with {some(models, len(models))} took {done.seconds:,.0f} s: {parts}. {advice}"
