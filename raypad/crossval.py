"""`raypad crossval`: train on all but one dataset, country or attack, test on that one, and do so for each."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

from pydantic import BeforeValidator, Field

from raypad._crossval.folds import FoldImages, cut_folds
from raypad._crossval.held_out_rows import KeepTestRows
from raypad._crossval.images import describe_images
from raypad._crossval.options import FoldRateOptions
from raypad._crossval.summary import rates_of, summarise
from raypad._datasets.labels import BONA_FIDE
from raypad._models.methods import PROBE
from raypad._pipeline.backlogs import begin
from raypad._pipeline.evaluation import Evaluation, publish
from raypad._pipeline.execution import score
from raypad._pipeline.options import ModelOptions
from raypad._pipeline.planning import make_plan
from raypad._pipeline.publishing import recorded_config
from raypad._pipeline.reducing import reduce
from raypad._reduction.request import request_from
from raypad._reporting.tracking import tracker_for
from raypad._runtime import files
from raypad._runtime.cluster import Cluster
from raypad._runtime.console import counted, say
from raypad._runtime.names import named
from raypad._runtime.options import Location, Many, RecordOptions, Share, option
from raypad._runtime.text import column_name
from raypad._store.layout import open_store
from raypad._store.runs import new_run_name
from raypad._training.kept_features import score_from_features
from raypad._training.model_names import model_fingerprint, model_title
from raypad._training.scaling import settle_scaling, training_device
from raypad._training.selection import Selection, TakenRows, require_corners, split_rows, take_rows
from raypad._training.side_by_side import run_in_turn, run_jobs
from raypad.errors import InputError
from raypad.results import Fold, Run
from raypad.train import TrainConfig

__all__ = ["CrossvalConfig", "crossval"]


class CrossvalConfig(TrainConfig, RecordOptions, FoldRateOptions):
    """Train on all but one dataset, country or attack, test on that one, and do so for each."""

    hold_out: str = option(..., "dataset|label|COLUMN", "Each of its values is left out in turn.", min_length=1)
    fold: Many[Annotated[str, BeforeValidator(str)]] = option((), "VALUE", "Leave out only these values.")
    test_share: Share = option(0.3, "SHARE", "Of the subjects that have images for both sides of a fold.", gt=0, lt=1)
    out: Location = option(..., "STORE", "Where the folds' models, their scores and the run go: a path or a URI.")
    checkpoints: Location | None = option(None, "FOLDER", "A path or URI that all nodes share, else in the store.")
    features: Location | None = option(None, "STORE", "Where a probe keeps its features, else in the store.")
    workers: int = option(1, "N", "For each fold. On Ray, as many folds train at once as there is room for.", ge=1)
    seed: int = option(0, "N", "Of the splits, the training and the bootstrap.", ge=0, lt=2**31)
    bpcer: Many[Share] = option((), "RATE", "Also give APCER where BPCER is at most RATE, and fix a threshold there.")
    ap: Many[Annotated[int, Field(ge=1)]] = option((), "N", "The same for BPCER where APCER is at most 1/N.")
    max_failures: Share = option(0.01, "RATE", "Exit 3 if a fold's model fails on a larger share of its images.")
    register_as: None = None  # A fold's model is only for measuring.


@dataclass(frozen=True)
class _PlannedFold:
    """`model` and `checkpoints` are folders. `test_datasets` are the locations that hold the test images."""

    images: FoldImages
    selection: Selection
    model: str
    checkpoints: str
    test_datasets: Sequence[str]
    test_options: ModelOptions

    @property
    def title(self) -> str:
        return f"Without {self.images.held_out}"


def crossval(config: CrossvalConfig) -> Run:
    """A fold's model and its scores are kept in the store, so calling this again resumes."""
    _refuse_store_inside_dataset(config)
    tracker = tracker_for(config, files.output(config.out))
    column = column_name(config.hold_out)
    taken = take_rows(config, with_test_rows=True)
    store = open_store(config.out)
    run = new_run_name()

    with Cluster.from_options(config) as cluster:
        # Cut every fold, and refuse bad input, before the first is trained.
        images = describe_images(taken, column, store, cluster.readers(config.executor))
        cut = cut_folds(images, column, chosen=config.fold, test_share=config.test_share, seed=config.seed)
        folds = [_plan_fold(fold_images, taken, config) for fold_images in cut]
        _train(folds, config, cluster)
        evaluations = [_test(fold, run, config, cluster) for fold in folds]

    evaluation = Evaluation(
        run=run,
        reductions=[reduction for evaluation in evaluations for reduction in evaluation.reductions],
        comparisons=[],
        gates=[gate for evaluation in evaluations for gate in evaluation.gates],
        logs={fold.title: log for fold, tested in zip(folds, evaluations, strict=True) for log in tested.logs.values()},
        crossval=summarise(column, list(map(_record, folds, evaluations))),
    )
    return publish(evaluation, config, store, tracker, parent="crossval")


def _refuse_store_inside_dataset(config: CrossvalConfig) -> None:
    for uri in named(config.dataset).values():
        if f"{files.output(config.out)}/".startswith(f"{uri}/"):
            raise InputError(f"--out lies inside the dataset {files.redacted(uri)}. Put it elsewhere.")


def _plan_fold(images: FoldImages, taken: TakenRows, config: CrossvalConfig) -> _PlannedFold:
    say(f"Holding out {images.held_out}: {counted(len(images.test), 'test image')}")
    try:
        selection = split_rows(taken.units, [taken.rows[position] for position in images.training], config)
        require_corners(selection, config)
    except InputError as error:
        sentences = [f"With {images.held_out!r} held out: {error}", *images.notes, "--fold chooses other values."]
        raise InputError(" ".join(sentences)) from None

    name = model_fingerprint(config, selection, images=images.training_fingerprint, workers=config.workers)
    models = f"{files.output(config.out)}/crossval"
    test_options = _test_options(images, f"{models}/{name}", config)
    tested = dict.fromkeys(image.dataset for image in images.test)
    request_from(test_options, [model_title(config)]).require(taken.columns_of(tested), ", ".join(tested))

    locations = named(config.dataset)
    return _PlannedFold(
        images=images,
        selection=selection,
        model=f"{models}/{name}",
        checkpoints=f"{files.output(config.checkpoints or models)}/{name}-checkpoints",
        test_datasets=list(dict.fromkeys(locations[dataset] for dataset in tested)),
        test_options=test_options,
    )


def _test_options(images: FoldImages, model: str, config: CrossvalConfig) -> ModelOptions:
    """They have no --where and not the user's --label-map, since the test rows come chosen and labelled."""
    label_map = []
    if config.label_map or config.take:
        # The user may have given a class a name that would be refused as a label, such as 2.
        species = {image.class_name for image in images.test} - {BONA_FIDE}
        label_map = [f"{name}={name}" for name in sorted(species)]
    passed_on = {*FoldRateOptions.model_fields, "column", "seed", "out", "executor", "engine", "device", "max_failures"}
    return ModelOptions(
        **config.model_dump(include=passed_on),
        label_map=tuple(label_map),
        model=(f"{model_title(config)}={model}",),
        mode="reference",  # It decodes as the validation did.
        tracking=False,
    )


def _train(folds: Sequence[_PlannedFold], config: CrossvalConfig, cluster: Cluster) -> None:
    """Those whose model the store lacks."""
    untrained = [fold for fold in folds if not files.stat(f"{fold.model}/model.yaml")]
    say(f"{counted(len(folds), 'fold')}: {len(folds) - len(untrained)} trained before, {len(untrained)} to train")
    if not untrained:
        return

    # This imports torch, which takes seconds.
    from raypad._training.job import prepare_job

    images = sum(fold.selection.images for fold in untrained)
    device = training_device(cluster, config.executor, config.device)
    scaling = settle_scaling(cluster, config.executor, device=device, workers=config.workers, images=images)
    prepare = partial(prepare_job, config, features=config.features or config.out)
    planned = [(fold.title, partial(prepare, fold.selection, checkpoints=fold.checkpoints)) for fold in untrained]
    # A probe's folds share their features, which they would each compute if they ran side by side.
    jobs = run_in_turn(planned, scaling) if config.method == PROBE else run_jobs(planned, cluster, scaling)
    with closing(jobs) as finished:
        for position, job, trained in finished:
            fold = untrained[position]
            recorded = recorded_config(config) | {"fold": [fold.images.held_out]}
            job.write(fold.model, trained, config=recorded, mlflow_run=None)
            job.remove_checkpoints()


def _test(fold: _PlannedFold, run: str, config: CrossvalConfig, cluster: Cluster) -> Evaluation:
    """As `evaluate` would, which takes the thresholds from the model's own validation images."""
    say(f"Testing on {fold.images.held_out}")
    plan = make_plan(fold.test_options, {fold.images.held_out: fold.test_datasets}, cluster, strict=True)
    plan = replace(plan, run=run, transforms=[KeepTestRows(fold.images)])
    if config.method == PROBE:
        (probe,) = plan.models.values()
        features = open_store(config.features or config.out)
        score_from_features(probe, plan.units, features, plan.store, cluster.readers(config.executor))
    return reduce(score(plan, cluster, begin(plan, cluster)))


def _record(fold: _PlannedFold, evaluation: Evaluation) -> Fold:
    (reduction,) = evaluation.reductions
    training_images = sum(fold.selection.counts.values())
    return Fold(
        held_out=fold.images.held_out,
        model=files.redacted(fold.model),
        training_images=training_images,
        validation_images=fold.selection.images - training_images,
        test_images=len(fold.images.test),
        rates=rates_of(reduction.result),
    )


if __name__ == "__main__":
    from raypad._cli.main import run_as

    run_as("crossval")
