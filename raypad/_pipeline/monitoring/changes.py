"""A result beside an earlier one: other shards, other species, other rates."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from raypad._metrics.thresholds import threshold_value
from raypad._pipeline.execution import ScoreTables
from raypad._reduction.compare import reduce_models
from raypad._reduction.reduce import Extras, FixedThreshold
from raypad._reduction.rows import NoRowsError
from raypad._reporting.formatting import HEADLINE
from raypad._runtime.workers import Workers
from raypad._store.layout import read_record
from raypad._store.plan import Dataset
from raypad._store.usage import Usage, shard_version, usage_of
from raypad.results import Change, Movement, Result, Run, Slice

_MOST_NAMED = 1000


@dataclass(frozen=True)
class Earlier:
    """A stored run, with the shards that it read."""

    run: Run
    usage: Usage

    def result(self, model: str, dataset: str) -> Result | None:
        return next((each for each in self.run.results if (each.model, each.dataset) == (model, dataset)), None)

    def thresholds(self, model: str, dataset: str, prefix: str) -> dict[str, FixedThreshold]:
        if (result := self.result(model, dataset)) is None:
            return {}
        return {
            prefix + name: FixedThreshold(threshold_value(result, name), f"run {self.run.run}")
            for name in result.thresholds
            if name != "class" and not name.startswith(("pinned_", "gate_"))
        }

    def split(self, dataset: Dataset) -> tuple[Dataset, Dataset]:
        """The part of a dataset that this run saw as it is now, and the rest."""
        known = self.usage.shards.get(dataset.name, {}).items()
        old, new = (
            Dataset(
                dataset.name,
                {
                    uri: [u for u in units if (shard_version(u) in known) == side]
                    for uri, units in dataset.prefixes.items()
                },
            )
            for side in (True, False)
        )
        return old, new


def earlier(store: str, name: str) -> Earlier | None:
    record, usage = read_record(f"{store}/runs/{name}/results.json"), usage_of(store, name)
    return Earlier(Run.model_validate(record), usage) if record and usage else None


def on_part(
    tables: ScoreTables, model: str, part: Dataset, fixed: Mapping[str, FixedThreshold], workers: Workers
) -> Result | None:
    """A model's rates on some of a dataset's shards, or None if they have no rows."""
    if not part.units:
        return None
    request = replace(tables.plan.request, bootstrap=0)
    scores = tables.scores(model, part, request, tables.plan.labels, workers, partial=True)
    try:
        return reduce_models([scores], request, workers, Extras(), {model: fixed})[0].result
    except NoRowsError:
        return None


def change_of(now: Result, dataset: Dataset, before: Earlier, tables: ScoreTables, workers: Workers) -> Change | None:
    if (then := before.result(now.model, now.dataset)) is None:
        return None
    old, new = before.usage.shards[dataset.name], dict(map(shard_version, dataset.units))
    same_model = then.provenance.get("model_fingerprint") == now.provenance.get("model_fingerprint")
    # Another model's thresholds mean nothing on this one's scale.
    fixed = before.thresholds(now.model, now.dataset, "previous_") if same_model else {}
    fresh = on_part(tables, now.model, before.split(dataset)[1], fixed, workers) if fixed else None
    return Change(
        model=now.model,
        dataset=now.dataset,
        previous_run=before.run.run,
        model_changed=not same_model,
        shards_added=sorted(new.keys() - old.keys())[:_MOST_NAMED],
        shards_replaced=sorted(name for name in new.keys() & old.keys() if new[name] != old[name])[:_MOST_NAMED],
        shards_removed=sorted(old.keys() - new.keys())[:_MOST_NAMED],
        new_species=[name for name in now.overall.species if name not in then.overall.species],
        new_countries=[name for name in now.by.get("country", ()) if name not in then.by.get("country", ())],
        movements=list(_movements(then, now)),
        new_images={name.removeprefix("previous_"): fresh.overall.at[name] for name in fixed} if fresh else {},
    )


def _rates(result: Result) -> dict[tuple[str, str, str], float]:
    slices: dict[str, Slice] = {"": result.overall}
    slices |= {f"{name}={value}": each for name, of in result.by.items() for value, each in of.items()}
    return {
        (title, view, rate): getattr(rates, rate)
        for title, each in slices.items()
        for view, rates in {"pooled": each.pooled, "worst_species": each.worst_species, **each.species}.items()
        for rate in HEADLINE
        if rates
    }


def _movements(then: Result, now: Result) -> Iterator[Movement]:
    before, after = _rates(then), _rates(now)
    for key in after | before:
        if before.get(key) != after.get(key):
            yield Movement(slice=key[0], view=key[1], rate=key[2], before=before.get(key), after=after.get(key))
