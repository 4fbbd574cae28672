"""A model's results on labelled images: those of a stored run, or new ones on a dataset."""

from raypad._exporting.options import ThresholdOptions
from raypad._models.folder import Model
from raypad._pipeline import execution
from raypad._pipeline.backlogs import begin
from raypad._pipeline.options import ModelOptions
from raypad._pipeline.planning import make_plan
from raypad._pipeline.reducing import reduce
from raypad._pipeline.scratch_store import scratch_store
from raypad._runtime import files
from raypad._runtime.cluster import Cluster
from raypad._store.fingerprints import SCORING_VERSION
from raypad._store.layout import Store
from raypad._store.plan import Dataset
from raypad._store.runs import load_run
from raypad._store.score_tables import ScoreStore
from raypad.errors import InputError, RunError
from raypad.results import Result

_SHARED_OPTIONS = {"column", "label_map", "executor", "tracking_uri", "ap", "bpcer"}


def results_of_run(model: Model, location: str, dataset: str | None) -> list[Result]:
    """On the clean images. The model is known by its files, whatever the run called it."""
    stored = load_run(location)
    folder = str(stored.folder)
    place = f"The run {files.redacted(folder)}"
    store = Store(folder.rpartition("/runs/")[0] or folder, writable=False)
    results = [result for result in stored.run.results if not result.perturbation and _is_of(model, result, store)]
    if not results:
        raise InputError(
            f"{place} has no scores of {model.location} as it is now, or its store no longer says whose they are. "
            "Evaluate this model and give that run, or give --dataset."
        )
    if results[0].clips:
        raise InputError(
            f"{place} was made with --per, so its thresholds are for whole clips. Give a run without, or --dataset."
        )

    by_dataset = {result.dataset: result for result in results}
    if dataset is None:
        return list(by_dataset.values())
    if dataset not in by_dataset:
        raise InputError(f"--run-dataset cannot be {dataset!r}. {place} has this model on {', '.join(by_dataset)}.")
    return [by_dataset[dataset]]


def _is_of(model: Model, result: Result, store: Store) -> bool:
    fingerprint = result.provenance.get("model_fingerprint")
    record = ScoreStore(store).model_record(fingerprint) if fingerprint else None
    if record is None:
        return False
    causes = record["causes"]
    is_same_model = causes["files"] == model.digest
    is_scored_alike = causes["scoring_version"] == SCORING_VERSION + model.config.revision
    # `--reencode` changes a submission's images, though its results name no perturbation.
    return is_same_model and is_scored_alike and "perturbation" not in causes


def result_on(
    dataset: Dataset, model: Model, argument: str, options: ThresholdOptions, threshold: float | None, out: str
) -> Result:
    """As `evaluate` would give it for the model's `argument`, in the arithmetic of the export. Nothing is kept."""
    with Cluster.from_options(options) as cluster, scratch_store(cluster, options.executor, beside=out) as store:
        evaluation_options = ModelOptions(
            **options.model_dump(include=_SHARED_OPTIONS, exclude_none=True),
            model=(argument,),
            out=store,
            threshold=() if threshold is None else (repr(threshold),),
            mode="reference",
            by=(),
            tracking=False,
        )
        plan = make_plan(evaluation_options, {dataset.name: list(dataset.prefixes)}, cluster, strict=True)
        if plan.models[model.name].model.digest != model.digest:  # An alias in MLflow may have moved.
            raise RunError(f"{model.location} changed while it was being exported. Run again.")
        evaluation = reduce(execution.score(plan, cluster, begin(plan, cluster)))
    return evaluation.reductions[0].result
