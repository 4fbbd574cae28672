"""`raypad evaluate`: images and models in, exact rates out."""

from raypad._pipeline.backlogs import begin
from raypad._pipeline.evaluation import publish
from raypad._pipeline.execution import score
from raypad._pipeline.options import ModelOptions
from raypad._pipeline.pending import Pending, pending
from raypad._pipeline.plan import Plan
from raypad._pipeline.planning import make_plan
from raypad._pipeline.reducing import reduce
from raypad._runtime.cluster import Cluster
from raypad._runtime.names import named
from raypad._runtime.options import Location, option
from raypad.results import Run

__all__ = ["EvaluateConfig", "Pending", "dry_run", "evaluate"]


class EvaluateConfig(ModelOptions):
    """Score a dataset with one or more models, and report their error rates."""

    dataset: Location = option(..., "DATASET", "Parquet shards: a path or a URI.")


def evaluate(config: EvaluateConfig) -> Run:
    """Only what the store lacks is scored, so calling this again resumes."""
    with Cluster.from_options(config) as cluster:
        # Freeze the list of shards, cut it into units, and refuse bad input before any work.
        plan = _plan(config, cluster, writable=True)
        # Workers commit one score table per unit and model: a Ray Data actor pool, or local processes for a small job.
        scored_plan = score(plan, cluster, begin(plan, cluster))
        # A sorted merge of those tables gives the exact rates.
        evaluation = reduce(scored_plan)
    # The results first, then the report, then MLflow.
    return publish(evaluation, config, plan.store, plan.tracker)


def dry_run(config: EvaluateConfig) -> list[Pending]:
    """What `evaluate` would score, and why. Nothing is written."""
    with Cluster.from_options(config) as cluster:
        return pending(_plan(config, cluster, writable=False), cluster)


def _plan(config: EvaluateConfig, cluster: Cluster, *, writable: bool) -> Plan:
    locations = {name: [uri] for name, uri in named([config.dataset]).items()}
    return make_plan(config, locations, cluster, strict=True, writable=writable)


if __name__ == "__main__":
    from raypad._cli.main import run_as

    run_as("evaluate")
