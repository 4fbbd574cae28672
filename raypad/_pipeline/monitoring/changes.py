"""What changed since the previous run: shards, species, countries and rates."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from raypad._pipeline.monitoring.past_runs import PastRun
from raypad._pipeline.monitoring.splitting import Splitter
from raypad._reporting.formatting import HEADLINE
from raypad._store.plan import Dataset
from raypad.results import AtThreshold, Change, Movement, Result

_MOST_SHARDS_NAMED = 1000


class _RatePath(NamedTuple):
    """Where a rate is in a result, in the terms of a `Movement`."""

    slice: str
    view: str
    rate: str


def change_since(previous_run: PastRun, result: Result, dataset: Dataset, splitter: Splitter) -> Change | None:
    """None if the previous run did not have this model on this dataset."""
    previous = previous_run.result(result.model, result.dataset)
    if previous is None:
        return None

    model_changed = previous.provenance.get("model_fingerprint") != result.provenance.get("model_fingerprint")
    new_images = {}
    if not model_changed:  # Another model's thresholds mean nothing on this one's scale.
        new_images = _new_images_at_old_thresholds(previous_run, result, dataset, splitter)

    old_shards = previous_run.usage.shards[dataset.name]
    shards = dataset.shard_versions
    replaced = [location for location in shards.keys() & old_shards.keys() if shards[location] != old_shards[location]]
    old_countries = previous.by.get("country", {})
    return Change(
        model=result.model,
        dataset=result.dataset,
        previous_run=previous_run.name,
        model_changed=model_changed,
        shards_added=_first_shards(shards.keys() - old_shards.keys()),
        shards_replaced=_first_shards(replaced),
        shards_removed=_first_shards(old_shards.keys() - shards.keys()),
        new_species=[name for name in result.overall.species if name not in previous.overall.species],
        new_countries=[name for name in result.by.get("country", {}) if name not in old_countries],
        movements=list(_movements(previous, result)),
        new_images=new_images,
    )


def _new_images_at_old_thresholds(
    previous_run: PastRun, result: Result, dataset: Dataset, splitter: Splitter
) -> dict[str, AtThreshold]:
    thresholds = previous_run.thresholds(result.model, dataset.name)
    split = splitter.split(dataset, previous_run) if thresholds else None
    on_new = splitter.result_on(split.new, result, thresholds) if split else None
    if on_new is None:
        return {}
    return {name: on_new.overall.at[name] for name in thresholds}


def _first_shards(locations: Iterable[str]) -> list[str]:
    return sorted(locations)[:_MOST_SHARDS_NAMED]


def _movements(previous: Result, result: Result) -> Iterator[Movement]:
    before = _headline_rates(previous)
    after = _headline_rates(result)
    for path in after | before:
        if before.get(path) != after.get(path):
            yield Movement(
                slice=path.slice, view=path.view, rate=path.rate, before=before.get(path), after=after.get(path)
            )


def _headline_rates(result: Result) -> dict[_RatePath, float]:
    """Of every view of every slice."""
    slices = {"": result.overall}
    for breakdown, slices_by_value in result.by.items():
        for value, one_slice in slices_by_value.items():
            slices[f"{breakdown}={value}"] = one_slice

    headline_rates = {}
    for title, one_slice in slices.items():
        views = {"pooled": one_slice.pooled, "worst_species": one_slice.worst_species, **one_slice.species}
        for view, rates in views.items():
            if rates is None:
                continue
            for rate in HEADLINE:
                headline_rates[_RatePath(title, view, rate)] = getattr(rates, rate)
    return headline_rates
