"""What changed since the previous run: shards, species, countries and rates."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from raypad._pipeline.execution import ScoredPlan
from raypad._pipeline.monitoring.past_runs import PastRun
from raypad._reduction.compare import reduce_models
from raypad._reduction.reduce import Extras, FixedThreshold
from raypad._reduction.rows import NoRowsError
from raypad._reporting.formatting import HEADLINE
from raypad._runtime.workers import Workers
from raypad._store.plan import Dataset
from raypad._store.usage import shard_versions
from raypad.results import AtThreshold, Change, Movement, Result

_MOST_SHARDS_NAMED = 1000


class _RatePath(NamedTuple):
    """Where a rate is in a result, in the terms of a `Movement`."""

    slice: str
    view: str
    rate: str


def result_on_part(
    scored_plan: ScoredPlan, model: str, part: Dataset, thresholds: Mapping[str, FixedThreshold], workers: Workers
) -> Result | None:
    """A model's rates on some of a dataset's shards, or None if they have no rows.

    `thresholds` take the place of any of the same name that would be fitted to the part.
    """
    if not part.units:
        return None
    request = replace(scored_plan.plan.request, bootstrap=0)
    scores = scored_plan.scores(model, part, request, scored_plan.plan.labels, workers, partial=True)
    try:
        (reduction,) = reduce_models([scores], request, workers, Extras(), {model: thresholds})
    except NoRowsError:
        return None
    return reduction.result


def change_since(
    previous_run: PastRun, result: Result, dataset: Dataset, scored_plan: ScoredPlan, workers: Workers
) -> Change | None:
    """None if the previous run did not have this model on this dataset."""
    previous = previous_run.result(result.model, result.dataset)
    if previous is None:
        return None

    model_changed = previous.provenance.get("model_fingerprint") != result.provenance.get("model_fingerprint")
    new_images = {}
    if not model_changed:  # Another model's thresholds mean nothing on this one's scale.
        new_images = _new_images_at_old_thresholds(previous_run, result.model, dataset, scored_plan, workers)

    old_shards = previous_run.usage.shards[dataset.name]
    shards = shard_versions(dataset)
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
    previous_run: PastRun, model: str, dataset: Dataset, scored_plan: ScoredPlan, workers: Workers
) -> dict[str, AtThreshold]:
    thresholds = previous_run.thresholds(model, dataset.name)
    if not thresholds:
        return {}
    result = result_on_part(scored_plan, model, previous_run.new_part(dataset), thresholds, workers)
    if result is None:
        return {}
    return {name: result.overall.at[name] for name in thresholds}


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
