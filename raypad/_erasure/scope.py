"""Which of a store's units and results are about the given datasets. Elsewhere, subject 7 is somebody else."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from raypad._erasure.datasets import GivenDataset
from raypad._erasure.run_folders import RunFolder
from raypad._runtime import files
from raypad._store import format1
from raypad._store.plan import Unit


@dataclass(frozen=True)
class Seen:
    """What one run read as one dataset: the ids of its units, and the locations of its shards or prefixes."""

    units: frozenset[str]
    locations: Collection[str]


def seen_by(run: RunFolder, remembered: format1.Remembered) -> dict[str, Seen]:
    """By the dataset's name. A run on files of scores has none."""
    seen = {}
    for result in run.results:  # These stand in where the plan is lost.
        if location := result.get("provenance", {}).get("dataset"):
            seen[result["dataset"]] = Seen(frozenset(), location.split(", "))
    for audited in (run.record or {}).get("datasets", ()):  # An audit has no plan.
        seen[audited["name"]] = Seen(frozenset(), audited["location"].split(", "))
    if usage := run.usage:
        for dataset, versions in usage.shards.items():
            if usage.units_by_dataset is None:
                units: Sequence[str] = format1.units_of_run(usage, dataset, remembered)
            else:
                units = usage.units_by_dataset.get(dataset, ())
            if versions or dataset not in seen:
                seen[dataset] = Seen(frozenset(units), list(versions))
    return seen


@dataclass(frozen=True)
class Given:
    """The datasets as they are now."""

    datasets: Sequence[GivenDataset]

    @cached_property
    def units(self) -> Mapping[str, Unit]:
        """By id."""
        return {unit.id: unit for dataset in self.datasets for unit in dataset.units}

    def holds(self, location: str) -> bool:
        return any(dataset.holds(location) for dataset in self.datasets)

    def holds_all(self, seen: Seen) -> bool:
        return bool(seen.locations) and all(map(self.holds, seen.locations))

    def units_at(self, seen: Seen) -> frozenset[str]:
        """Today's units in the datasets that the run read from."""
        units: set[str] = set()
        for dataset in self.datasets:
            above = f"{files.redacted(dataset.uri)}/"
            if any(dataset.holds(location) or above.startswith(f"{location}/") for location in seen.locations):
                units.update(unit.id for unit in dataset.units)
        return frozenset(units)
