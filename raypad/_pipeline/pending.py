"""A dry run: what a plan would score, and why."""

from collections.abc import Sequence
from dataclasses import dataclass

from raypad._pipeline.backlogs import find_backlogs
from raypad._pipeline.plan import Plan
from raypad._runtime.cluster import Cluster
from raypad._runtime.console import counted
from raypad._scoring.tasks import Backlog
from raypad._store.fingerprints import why_unknown
from raypad._store.plan import Dataset, Unit


@dataclass(frozen=True)
class Pending:
    """How many of a dataset's images a model would score, and why."""

    model: str
    dataset: str
    images: int
    total: int
    reason: str


def pending(plan: Plan, cluster: Cluster) -> list[Pending]:
    """One entry for each model on each dataset, the development set included, and more for perturbations."""
    backlogs = find_backlogs(plan, cluster)
    # The development set may be one of the others.
    datasets: dict[tuple[str, str], Dataset] = {}
    for dataset in plan.all_datasets:
        datasets.setdefault((dataset.name, dataset.location), dataset)
    entries = []
    perturbed = {f"{name}, {text}": resolved for (name, text), resolved in plan.perturbed_models.items()}
    for name, resolved in {**plan.models, **perturbed}.items():
        backlog = backlogs.by_model[resolved.fingerprint]
        model_reason = why_unknown(plan.store, resolved)
        for dataset in plan.datasets if resolved.perturbation else datasets.values():
            units = [unit for unit in dataset.units if backlog.images[unit.id] and plan.is_first_in(dataset, unit.id)]
            entry = Pending(
                model=name,
                dataset=dataset.name,
                images=sum(backlog.images[unit.id] for unit in units),
                total=dataset.rows,
                reason=model_reason or _why_units_are_pending(units, backlog),
            )
            entries.append(entry)
    return entries


def _why_units_are_pending(units: Sequence[Unit], backlog: Backlog) -> str:
    reasons = []
    unscored_shards = {unit.shard.file.uri for unit in units if unit.id not in backlog.retried}
    if unscored_shards:
        reasons.append(f"{counted(len(unscored_shards), 'shard')} new, replaced or unfinished")
    if any(unit.id in backlog.retried for unit in units):
        reasons.append("failed images are tried again")
    return " and ".join(reasons) or "all are in the store"
