"""`raypad score`: photos and models in, a score for each photo out. It needs no labels."""

from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Annotated, Literal

import pyarrow as pa
from pydantic import BaseModel, BeforeValidator

from raypad._models.export_record import ModelThreshold, read_export_record
from raypad._models.own_threshold import given_threshold, own_threshold
from raypad._pipeline import execution, score_sheet
from raypad._pipeline.backlogs import Backlogs, begin
from raypad._pipeline.execution import ScoredPlan
from raypad._pipeline.options import ModelOptions
from raypad._pipeline.photos import Photos, find_photos
from raypad._pipeline.plan import Plan
from raypad._pipeline.planning import make_plan
from raypad._pipeline.scratch_store import scratch_store
from raypad._runtime import files
from raypad._runtime.cluster import Cluster
from raypad._runtime.console import counted, say, some
from raypad._runtime.names import named
from raypad._runtime.options import ClusterOptions, Higher, Location, Many, Pair, Share, option
from raypad._runtime.outputs import require_outside, require_writable_file
from raypad._scoring.options import ScoringOptions
from raypad.errors import InputError

__all__ = ["ModelScores", "ScoreConfig", "Scored", "score"]


class ScoreConfig(ScoringOptions, ClusterOptions):
    """Give each photo a score, and a verdict where there is a threshold."""

    images: Location = option(..., "FOLDER|DATASET", "Image files in a folder and its subfolders, or Parquet shards.")
    model: Many[Location] = option(..., "[NAME=]MODEL", "A model of your own, as `raypad evaluate` takes it.")
    out: Location = option(..., "FILE", "Where the scores go: a .csv or .parquet.")
    threshold: Many[Annotated[str, BeforeValidator(str)]] = option(
        (), "[NAME=]X", "Give verdicts at this threshold, on the model's own scale. Else at the model's own."
    )
    store: Location | None = option(None, "STORE", "Keep the scores here too, to resume and to score only new images.")
    column: Many[Pair] = option((), "ROLE=COLUMN", "Read a dataset's COLUMN as ROLE, as in filename=path.")
    tracking_uri: str | None = option(None, "URI", "The MLflow that a models:/ name is in, else MLFLOW_TRACKING_URI.")
    max_failures: Share = option(0.01, "RATE", "Exit 3 if a model fails on a larger share of the images.")


class ModelScores(BaseModel, frozen=True, defer_build=True):
    """What one model made of the images. Its scores are in the `column` of that name.

    `score >= threshold.value` means the class that `higher` names. `verdicts` counts each verdict, and an image with no
    score among the attacks. `reasons` counts the `failed` images by kind. In `whole_frame` images no card was found.
    """

    model: str
    column: str
    higher: Higher
    threshold: ModelThreshold | None
    verdicts: dict[str, int]
    failed: int
    reasons: dict[str, int]
    whole_frame: int
    notes: list[str]
    provenance: dict[str, str]


class Scored(BaseModel, frozen=True, defer_build=True):
    """`out` has a row for each of the `images`. `passed_over` names the folder's other files."""

    format: Literal[1] = 1
    kind: Literal["score"] = "score"
    status: Literal["ok", "gate_failed"]
    out: str
    images: int
    passed_over: list[str]
    models: list[ModelScores]


def score(config: ScoreConfig) -> Scored:
    """The images are read where they lie. Without a `store`, nothing is left behind but `out`."""
    out = files.output(config.out)
    file_format = score_sheet.format_of(files.redacted(config.out))
    with ExitStack() as stack:
        cluster = stack.enter_context(Cluster.from_options(config))
        store = config.store or stack.enter_context(scratch_store(cluster, config.executor, beside=out))
        options = _evaluation_options(config, store)
        photos = find_photos(config.images, options._renames())
        _require_usable_outputs(config, out, photos)
        plan = make_plan(options, {}, cluster, strict=True, unlabelled=[photos.dataset])
        score_sheet.column_names(list(plan.models))  # Refuses names that clash, before any work is done.
        thresholds = {model: _threshold(plan, model) for model in plan.models}

        scored_plan = execution.score(plan, cluster, _without_drift_sample(begin(plan, cluster), plan))
        outcomes = {model: _outcomes(scored_plan, model, thresholds[model]) for model in plan.models}
        files.write(out, score_sheet.as_file(outcomes, file_format))
        _warn_of_repeats(next(iter(outcomes.values())))
        summaries = [_summary(scored_plan, model, outcomes, thresholds[model]) for model in plan.models]

    images = photos.dataset.rows
    passed = all(summary.failed / images <= config.max_failures for summary in summaries)
    return Scored(
        status="ok" if passed else "gate_failed",
        out=files.redacted(out),
        images=images,
        passed_over=photos.passed_over,
        models=summaries,
    )


def _evaluation_options(config: ScoreConfig, store: str) -> ModelOptions:
    """Those with which `evaluate` would make the same scores."""
    shared = config.model_dump(exclude={"images", "out", "store"})
    return ModelOptions(**shared, out=store, tracking=False)


def _require_usable_outputs(config: ScoreConfig, out: str, photos: Photos) -> None:
    place = files.redacted(out)
    if photos.would_take_for_shard(out):
        raise InputError(f"{place} would be taken for a shard of the dataset that it lies in. Put it elsewhere.")
    require_writable_file(out, "--out")
    if config.store:
        for folder in (files.absolute(config.images), *named(config.model).values()):
            require_outside(files.output(config.store), folder, "--store")


def _warn_of_repeats(outcomes: pa.Table) -> None:
    """Each image has its row, but nobody can tell which is whose."""
    counts = Counter(outcomes["filename"].to_pylist())
    if repeated := [str(name) for name, count in counts.items() if count > 1]:
        say(
            f"Warning: the dataset has {counted(len(repeated), 'filename')} more than once, and so has the file: "
            f"{some(repeated, len(repeated))}. Ingest each delivery with its own --prefix."
        )


def _threshold(plan: Plan, model: str) -> ModelThreshold | None:
    given = plan.request.thresholds[model]
    if len(given) > 1:
        raise InputError(f"--threshold gives {model} {len(given)} thresholds. Give each model one, as {model}=X.")
    if given:
        return given_threshold(given[0])
    return own_threshold(plan.models[model].model)


def _without_drift_sample(backlogs: Backlogs, plan: Plan) -> Backlogs:
    """Nothing here would read reference mode's scores."""
    wanted = {resolved.fingerprint for resolved in plan.models.values()}
    return Backlogs({model: backlog for model, backlog in backlogs.by_model.items() if model in wanted})


def _outcomes(scored_plan: ScoredPlan, model: str, threshold: ModelThreshold | None) -> pa.Table:
    plan = scored_plan.plan
    outcomes = score_sheet.outcomes_of(scored_plan, model, plan.datasets[0])
    if threshold is None:
        return outcomes
    return score_sheet.with_verdicts(outcomes, threshold.value, plan.models[model].model.config.higher)


def _summary(
    scored_plan: ScoredPlan, model: str, outcomes: Mapping[str, pa.Table], threshold: ModelThreshold | None
) -> ModelScores:
    plan = scored_plan.plan
    opened = plan.models[model].model
    table = outcomes[model]
    failures = table["failure"].drop_null().to_pylist()
    notes = list(scored_plan.of_model(model).model_status.notes)
    exported = read_export_record(opened.contents)
    if exported and not exported.check.passed:
        notes.append(f"It failed the check of its export. {exported.check.problem}")
    return ModelScores(
        model=model,
        column=score_sheet.column_names(list(outcomes))[model]["score"],
        higher=opened.config.higher,
        threshold=threshold,
        verdicts=Counter(table["verdict"].to_pylist()) if threshold else {},
        failed=len(failures),
        reasons=Counter(failure.partition(":")[0] for failure in failures),
        whole_frame=table["whole_frame"].to_pylist().count(True),
        notes=notes,
        provenance=scored_plan.provenance(model, plan.datasets[0]),
    )


if __name__ == "__main__":
    from raypad._cli.main import run_as

    run_as("score")
