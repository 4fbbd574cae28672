"""Which models and units a run uses. It records this before it looks for their scores, so that pruning spares them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, fields

from raypad._runtime import files
from raypad._store.layout import Store, read_record, write_record
from raypad._store.plan import Dataset, Unit


@dataclass(frozen=True)
class Usage:
    """`models` are fingerprints, and `units` ids. `shards` gives, for each dataset, its shards' versions by location.

    `units_by_dataset` is None for a run of format 1, whose `units` are fingerprints.
    A run that pruning has not spared is `pruned`, and the index may lack its units for good.
    """

    models: Sequence[str]
    units: Sequence[str]
    shards: Mapping[str, Mapping[str, str]]
    pinned: str | None
    units_by_dataset: Mapping[str, Sequence[str]] | None = None
    pruned: bool = False


def record_usage(
    store: Store,
    run: str,
    *,
    models: Collection[str],
    units: Sequence[Unit],
    datasets: Sequence[Dataset],
    pinned: str | None,
) -> None:
    """It adds to what the run has recorded already, as each fold of a cross-validation does."""
    earlier = usage_of(store.uri, run) or Usage(models=[], units=[], shards={}, pinned=None)
    usage = Usage(
        models=sorted({*earlier.models, *models}),
        units=list(dict.fromkeys([*earlier.units, *(unit.id for unit in units)])),
        shards={**earlier.shards, **{dataset.name: dataset.shard_versions for dataset in datasets}},
        pinned=pinned,
        units_by_dataset={
            **(earlier.units_by_dataset or {}),
            **{dataset.name: [unit.id for unit in dataset.units] for dataset in datasets},
        },
    )
    write_record(f"{store.uri}/plans/{run}.json", asdict(usage))


def usage_of(store: str, run: str) -> Usage | None:
    """None if the store has no such run, or if it was one on score files."""
    record = read_record(f"{store}/plans/{run}.json")
    if record is None:
        return None
    return Usage(**{field.name: record[field.name] for field in fields(Usage) if field.name in record})


def planned_runs(store: str) -> list[str]:
    """The names of the runs on images, finished or not, oldest first."""
    return [name.removesuffix(".json") for name in files.list_files(f"{store}/plans") if name.endswith(".json")]
