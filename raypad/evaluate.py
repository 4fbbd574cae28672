"""`raypad evaluate`: images and models in, exact rates out."""

from raypad._pipeline.evaluation import publish
from raypad._pipeline.execution import reduce, score
from raypad._pipeline.planning import ModelOptions, Pending, Plan, make_plan, pending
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
    with Cluster(config.address) as cluster:
        # Freeze the list of shards, cut it into units, and refuse bad input before any work.
        plan = _plan(config, cluster, writable=True)
        # A Ray Data actor pool commits one Arrow table per unit and model.
        tables = score(plan, cluster, plan.begin())
        # A sorted merge of those tables gives the exact rates.
        findings, _ = reduce(tables, cluster)
    # The run folder first, MLflow second.
    return publish(findings, config, plan.store, plan.tracker)


def dry_run(config: EvaluateConfig) -> list[Pending]:
    """What `evaluate` would score, and why. Nothing is written."""
    with Cluster(config.address) as cluster:
        return pending(_plan(config, cluster, writable=False))


def _plan(config: EvaluateConfig, cluster: Cluster, *, writable: bool) -> Plan:
    dataset = {name: [uri] for name, uri in named([config.dataset]).items()}
    return make_plan(config, dataset, cluster, strict=True, writable=writable)


if __name__ == "__main__":
    from raypad._cli.main import run_as

    run_as("evaluate")
