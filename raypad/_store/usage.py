"""Which shards and score tables a run uses. It says so before it looks for them, which keeps pruning away."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass

from raypad._runtime import files
from raypad._store.layout import Store, read_record, write_record
from raypad._store.plan import Dataset, Unit


@dataclass(frozen=True)
class Usage:
    """`models` and `units` are fingerprints. `shards` gives each dataset's versions by location."""

    models: Sequence[str]
    units: Sequence[str]
    shards: Mapping[str, Mapping[str, str]]
    pinned: str | None


def shard_version(unit: Unit) -> tuple[str, str]:
    file = unit.shard.file
    return files.redacted(file.uri), f"{file.size}:{file.version}"


def record_usage(
    store: Store,
    run: str,
    models: Collection[str],
    units: Sequence[Unit],
    datasets: Sequence[Dataset],
    pinned: str | None,
) -> None:
    shards = {dataset.name: dict(map(shard_version, dataset.units)) for dataset in datasets}
    usage = Usage(sorted(models), [unit.fingerprint for unit in units], shards, pinned)
    write_record(f"{store.uri}/plans/{run}.json", asdict(usage))


def usage_of(store: str, run: str) -> Usage | None:
    record = read_record(f"{store}/plans/{run}.json")
    return Usage(record["models"], record["units"], record["shards"], record["pinned"]) if record else None


def planned_runs(store: str) -> list[str]:
    """Finished or not, oldest first."""
    return [name.removesuffix(".json") for name in files.list_files(f"{store}/plans") if name.endswith(".json")]
