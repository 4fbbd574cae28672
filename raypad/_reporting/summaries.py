"""What the tables say, in sentences."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from raypad._metrics.ranking import has_scores
from raypad._reporting import weak_spots
from raypad._reporting.formatting import label_name, percent, span, unit_of
from raypad._reporting.leaderboard import Leaderboard, slice_title, slices_of
from raypad._reporting.notes import shared_notes
from raypad._runtime.console import counted, some
from raypad.matching_results import MatchingResult
from raypad.results import Change, Comparison, Drift, Result, Slice

_MOST_WEAK_SPOTS = 2
_STAGE_NAMES = {"read": "reading", "decode": "decoding", "find": "finding cards", "model": "in models"}
_REMEDIES = {
    "read": "move the cluster nearer to the storage, or add nodes",
    "decode": "add CPU cores, or a GPU to decode JPEGs",
    "find": "add CPU cores, fill the quad column, or give the model a learned finder",
    "model": "add GPUs",
}


def of_what_was_scored(results: Sequence[Result]) -> Iterator[str]:
    """The images of each dataset, the work that was done, and the direction of the scores."""
    started = [result for result in results if has_scores(result)]
    by_dataset = defaultdict(list)
    for result in started:
        by_dataset[result.dataset].append(result)
    for dataset, compared in by_dataset.items():
        fullest = max(compared, key=lambda result: result.overall.bona_fide + result.overall.attacks)
        countries = len(fullest.by.get("country", ()))
        yield f"{dataset}: {_of_images(fullest.overall, countries, unit=unit_of(fullest))}"

    scored = sum(result.execution.scored for result in results)
    reused = sum(result.execution.reused for result in results)
    if scored or reused:
        models = {result.model for result in results}
        yield f"Scores of {counted(len(models), 'model')}: {scored:,} new, {reused:,} reused."
    yield from _of_decoders(started)
    yield from _of_directions(started)


def _of_images(overall: Slice, countries: int, *, unit: str) -> str:
    classes = f"{counted(overall.bona_fide, f'bona fide {unit}')} and {counted(overall.attacks, 'attack')}"
    origin = f", from {countries} countries" if countries > 1 else ""
    return f"{classes} of {len(overall.species)} species{origin}."


def _of_decoders(results: Sequence[Result]) -> Iterator[str]:
    """Nothing where Pillow decoded every image, as it does on CPUs."""
    by_model: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for result in results:
        by_model[result.model].update(result.execution.decoders)

    notes = {}
    for model, images in by_model.items():
        shares = ", ".join(f"{decoder} decoded {counted(count, 'image')}" for decoder, count in images.most_common())
        notes[model] = [shares] if shares else []
    if any(set(images) - {"pillow"} for images in by_model.values()):
        for shares, models in shared_notes(notes).items():
            yield f"{models}: {shares}."


def _of_directions(results: Sequence[Result]) -> Iterator[str]:
    models_by_direction: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for result in results:
        models_by_direction[result.higher][result.model] = None
    for higher, models in models_by_direction.items():
        whose = f" for {', '.join(models)}" if len(models_by_direction) > 1 else ""
        yield f"A higher score means {label_name(higher)}{whose}."


def of_images(leaderboard: Leaderboard) -> str:
    countries = len(leaderboard.breakdowns.get("country", ()))
    return _of_images(leaderboard.overall, countries, unit=unit_of(leaderboard.entries[0].result))


def of_gap(gap: Comparison) -> str:
    verdict = "a real gap" if gap.significant else "could be chance"
    return f"AV_rank of {gap.model} minus {gap.other}: {percent(gap.difference)} ({span(gap.interval)}), {verdict}."


def _highest(rates: Mapping[str, float]) -> str:
    return max(rates, key=rates.__getitem__)


def of_weakest(result: Result) -> str:
    """The first weak spots, at the main threshold. It is empty where the counts show none."""
    return weak_spots.describe(result, (result.weak_spots or [])[:_MOST_WEAK_SPOTS])


def of_weakest_matching_slice(result: MatchingResult) -> str:
    """It is empty where there are no two slices with an EER."""
    eers = {slice_title(key): slice_.eer for key, slice_ in slices_of(result.by).items() if slice_.eer is not None}
    if len(eers) < 2 or not any(eers.values()):
        return ""
    name = _highest(eers)
    return f"The weakest slice of {result.model} is {name} (EER {percent(eers[name])}%)."


def of_changes(changes: Sequence[Change]) -> list[str]:
    """What happened to one dataset and its models. Every model tells the same of the dataset, so that is said once."""
    sentences: dict[str, None] = {}
    for change in changes:
        sentences |= dict.fromkeys(_of_change(change))
    return list(sentences) or ["No shard or model has changed."]


def _of_change(change: Change) -> Iterator[str]:
    shards = {"added": change.shards_added, "replaced": change.shards_replaced, "removed": change.shards_removed}
    for event, locations in shards.items():
        if locations:
            names = [location.rpartition("/")[2] for location in locations]
            yield f"{counted(len(names), 'shard')} {event}: {some(names, len(names))}."
    if change.new_species:
        yield f"New species: {', '.join(change.new_species)}."
    if change.new_countries:
        yield f"New countries: {', '.join(change.new_countries)}."
    if change.model_changed:
        yield f"{change.model} has changed, so its earlier thresholds are not applied."


def of_drift(drift: Drift) -> str:
    return (
        f"In reference mode, {drift.changed:,} of {counted(drift.images, 'sampled image')} would get another verdict. "
        f"Scores differ by {drift.mean_difference:.2g} on average, and by {drift.largest_difference:.2g} at most."
    )


def of_time(results: Sequence[Result]) -> Iterator[str]:
    """Where each pool's time went, and what would shorten it. Results of one pool have the same time shares."""
    pools = defaultdict(list)
    for result in results:
        if result.execution.time_shares:
            pools[frozenset(result.execution.time_shares.items())].append(result)

    for pool in pools.values():
        execution = pool[0].execution
        shares = {stage: execution.time_shares[stage] for stage in _STAGE_NAMES if stage in execution.time_shares}
        parts = ", ".join(f"{share:.0%} {_STAGE_NAMES[stage]}" for stage, share in shares.items())
        models = list(dict.fromkeys(result.model for result in pool))
        advice = _advice(pool[0], slowest_stage=_highest(shares))
        yield f"Scoring with {some(models, len(models))} took {execution.seconds:,.0f} s: {parts}. {advice}"


def _advice(result: Result, slowest_stage: str) -> str:
    steady_rate = result.execution.steady_images_per_second
    overall_rate = result.execution.images_per_second or 0
    if not steady_rate or overall_rate < steady_rate / 2:
        return "Most of it was start-up."

    remedy = _REMEDIES[slowest_stage]
    if slowest_stage == "decode" and result.provenance.get("device") == "cuda":
        decodes_on_cpu = result.provenance["decoder"] == "pillow"
        remedy = "add CPU cores, or use --mode fast" if decodes_on_cpu else "add GPUs"
    return f"It ran at {steady_rate:,.1f} images/s once started. To go faster, {remedy}."
