"""`raypad sweep`: every model on every dataset."""

from raypad._pipeline.backlogs import begin
from raypad._pipeline.evaluation import publish
from raypad._pipeline.execution import score
from raypad._pipeline.options import ModelOptions
from raypad._pipeline.pending import Pending, pending
from raypad._pipeline.planning import make_plan
from raypad._pipeline.reducing import reduce
from raypad._runtime.cluster import Cluster
from raypad._runtime.names import unions
from raypad._runtime.options import Location, Many, option
from raypad.results import Run

__all__ = ["SweepConfig", "dry_run", "sweep"]


class SweepConfig(ModelOptions):
    """Evaluate models by datasets. A broken model or dataset fails a gate, and the rest go on."""

    dataset: Many[Location] = option(..., "[NAME=]DATASET", "Parquet shards. A repeated NAME is a union.", min_length=1)


def sweep(config: SweepConfig) -> Run:
    """Only the cells that the store lacks are scored, all datasets through one pool."""
    with Cluster.from_options(config) as cluster:
        plan = make_plan(config, unions(config.dataset), cluster, strict=False)
        scored_plan = score(plan, cluster, begin(plan, cluster))
        evaluation = reduce(scored_plan)
    return publish(evaluation, config, plan.store, plan.tracker, parent="sweep")


def dry_run(config: SweepConfig) -> list[Pending]:
    """What `sweep` would score, and why. Nothing is written."""
    with Cluster.from_options(config) as cluster:
        plan = make_plan(config, unions(config.dataset), cluster, strict=False, writable=False)
        return pending(plan, cluster)


if __name__ == "__main__":
    from raypad._cli.main import run_as

    run_as("sweep")
