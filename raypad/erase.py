"""`raypad erase`: a person or some images, out of datasets, a store and MLflow."""

import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from raypad._datasets import tables
from raypad._erasure import removal
from raypad._erasure.leftovers import files_that_mention
from raypad._erasure.mlflow_copies import correct_copies, mlflow_address
from raypad._erasure.names import Names, as_named
from raypad._erasure.receipts import Receipt, receipts_in
from raypad._erasure.store_records import fold_records
from raypad._erasure.survey import Hasher, Request, Survey
from raypad._erasure.trained_models import TrainedModel, left_by_training, trained_on, training_of
from raypad._models.sources.registry import registry_address
from raypad._models.training_record import TrainingRecord
from raypad._runtime import files
from raypad._runtime.cluster import Cluster
from raypad._runtime.console import some
from raypad._runtime.names import named, split_name
from raypad._runtime.options import ExecutorOptions, Location, Many, ServiceOptions, TableOptions, option
from raypad._runtime.text import folded
from raypad._store.layout import Store, open_store, read_record
from raypad._store.table_folders import TableGoneError, retrying
from raypad.errors import InputError, RunError

__all__ = ["EraseConfig", "ErasedImage", "Erasure", "TrainedModel", "erase"]

# A second round is needed only if someone else wrote to the store meanwhile.
_MOST_ROUNDS = 4
_NEVER_REACHED = (
    "Older versions of objects in a versioned bucket, backups and snapshots, the files that were ingested, tables of "
    "labels or scores, and reports that were exported or published."
)


class EraseConfig(ServiceOptions, ExecutorOptions, TableOptions):
    """Remove a person or some images from datasets, a store and MLflow. Without --yes, only show what would go."""

    subject: Many[str] = option((), "NAME", "A person, as the column subject names them.")
    filename: Many[str] = option((), "NAME", "An image, as the column filename names it.")
    dataset: Many[Location] = option((), "DATASET", "A dataset in which the names mean whom you want erased.")
    out: Location = option(..., "STORE", "The store that holds their scores and runs.")
    labels: Location | None = option(None, "TABLE", "Says by filename which subject an image shows.")
    model: Many[Location] = option((), "[NAME=]MODEL", "Say whether this model was trained on the images.")
    yes: bool = option(False, "", "Erase. This cannot be undone.")


@dataclass(frozen=True)
class ErasedImage:
    """A row of a shard. One that is not `named` has the same bytes as one that is, or as one erased before."""

    dataset: str
    filename: str
    subject: str | None
    named: bool


@dataclass(frozen=True)
class Erasure:
    """What was found, which is gone if `erased`.

    `erased_before` is the time of a finished erasure of these names, if nothing has turned up since. `left` are the
    files in which a name still stands as a word, and `out_of_reach` says in sentences what raypad cannot erase.
    """

    erased: bool
    erased_before: str | None
    images: list[ErasedImage]
    shards_rewritten: int
    shards_removed: int
    tables: int
    runs: list[str]
    models: list[TrainedModel]
    out_of_reach: list[str]
    mlflow_runs: int = 0
    left: Sequence[str] = ()
    receipt: str | None = None


def erase(config: EraseConfig) -> Erasure:
    """Nothing is scored again, and aggregate rates stay. After a kill, calling it again does the rest."""
    request = _request_of(config)
    mlflow = mlflow_address(config.tracking_uri) if config.tracking else None
    with _one_at_a_time(request.store), Cluster.from_options(config) as cluster:
        look = partial(retrying, partial(Survey, request, Hasher(cluster, config.executor)))
        survey = look()
        earlier = [receipt for receipt in receipts_in(request.store) if any(map(receipt.fits, request.names.each()))]
        _refuse_unknown(survey, earlier)
        digests = _digests_of(survey, earlier)
        erasure = _describe(survey, config, earlier, digests)
        if not config.yes:
            return erasure

        receipt = _receipt_for(survey, erasure, earlier)
        drafts = removal.drafts_in(survey)
        for _ in range(_MOST_ROUNDS):
            if survey.is_clean:
                break
            with suppress(TableGoneError, files.ChangedError):
                removal.remove(survey, receipt.name, digests)
            survey = look()
            digests |= survey.found.digests
        else:
            raise RunError("The images keep coming back. Stop whatever writes to the store, and run this again.")
        removal.tidy_up(survey, drafts)
        corrected = correct_copies(survey.store, mlflow)
        left = files_that_mention(request, [*config.subject, *config.filename], digests)
        if not receipt.finished:
            receipt.finish().write(request.store)

    return replace(
        erasure,
        erased=True,
        mlflow_runs=corrected.runs,
        out_of_reach=[*corrected.out_of_reach, *erasure.out_of_reach],
        left=left,
        receipt=files.redacted(receipt.location(request.store)),
    )


def _request_of(config: EraseConfig) -> Request:
    if not config.subject and not config.filename:
        raise InputError("Say whom to erase, with --subject NAME or --filename NAME.")
    if not all(map(folded, (*config.subject, *config.filename))):
        raise InputError("--subject and --filename cannot be empty. Give a name.")
    _training_records(config)  # Refuses a model that is not there, before anything is changed.
    store = files.output(config.out)
    if read_record(Store(store).marker) is None and (files.stat(store) or files.list_files(store)):
        raise InputError(f"{files.redacted(store)} is not a store: it has no store.json. Check the path.")
    names = Names.of(config.subject, config.filename)
    datasets = [files.absolute(split_name(dataset)[1]) for dataset in config.dataset]
    return Request(names, store, list(dict.fromkeys(datasets)), config._renames(), _labelled(config, names))


def _labelled(config: EraseConfig, names: Names) -> pa.Table | None:
    """The subjects' rows of `--labels`."""
    if config.labels is None:
        return None
    source = tables.open_source(config.labels, config._labels_reading())
    source.require("filename", "subject")
    parts = []
    for piece in source.pieces:
        rows = as_named(tables.read([piece], ["filename", "subject"]), {})
        parts.append(rows.filter(names.rows_in(rows)))
    return pa.concat_tables(parts)


@contextmanager
def _one_at_a_time(store: str) -> Iterator[None]:
    """Where the filesystem has locks. Two erasures that rewrite one file would each put back what the other took."""
    if not os.path.isdir(store):
        yield
        return
    folder = os.open(store, os.O_RDONLY)
    try:
        with suppress(OSError):
            fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def _refuse_unknown(survey: Survey, earlier: Sequence[Receipt]) -> None:
    for dataset in survey.given.datasets:
        was_read = any(dataset.holds(location) for seen in survey.all_seen for location in seen.locations)
        if not (dataset.units or dataset.recorded or was_read):
            raise InputError(f"There are no Parquet shards with rows at {files.redacted(dataset.uri)}. Check the path.")
    for name in survey.request.names.each():
        if name not in survey.matched and not any(receipt.fits(name) for receipt in earlier):
            remedy = "Check the spelling, and give --labels or --column if the shards do not have it under that name."
            if places := survey.other_places(survey.found.namesakes):
                remedy = f"To erase from {some(places, len(places))}, give that as --dataset."
            raise InputError(
                f"No image of the given datasets has the {name.column} {name.value!r}. Nothing was erased. {remedy}"
            )


def _digests_of(survey: Survey, earlier: Sequence[Receipt]) -> set[str]:
    """Of the images that the names mean, or meant when they were erased."""
    digests = set(survey.found.digests)
    for dataset in survey.given.datasets:
        for receipt in earlier:
            digests |= dataset.recorded.get(receipt.name, set())
    return digests


def _receipt_for(survey: Survey, erasure: Erasure, earlier: Sequence[Receipt]) -> Receipt:
    """That of the erasure that this one goes on with or repeats, or else a new one."""
    names = survey.request.names.each()
    for receipt in reversed(earlier):
        if erasure.erased_before or (not receipt.finished and all(map(receipt.fits, names))):
            return receipt
    counts = {
        "images": len(erasure.images),
        "shards_rewritten": erasure.shards_rewritten,
        "shards_removed": erasure.shards_removed,
        "tables": erasure.tables,
        "runs": len(erasure.runs),
    }
    if not files.stat(survey.store.marker):
        open_store(survey.store.uri)
    receipt = Receipt.start(names, counts)
    receipt.write(survey.store.uri)
    return receipt


def _describe(survey: Survey, config: EraseConfig, earlier: Sequence[Receipt], digests: set[str]) -> Erasure:
    images = {}
    for dataset in survey.given.datasets:
        for row in survey.found.rows_of({unit.id for unit in dataset.units}):
            place = files.redacted(dataset.uri)
            images[row.unit, row.row] = ErasedImage(place, row.filename, row.cells["subject"], row.named)

    trainings = _training_records(config)
    models = [trained_on(name, training, digests) for name, training in trainings.items()]
    for record in fold_records(survey.listing):
        folder = record.uri.rpartition("/")[0]
        training = training_of(folder)
        if (model := trained_on(files.redacted(folder), training, digests)).images:
            models.append(model)
            trainings[model.model] = training
    left = left_by_training(trainings, digests, survey.store.uri)

    is_repeat = earlier and all(receipt.finished for receipt in earlier) and survey.is_clean
    return Erasure(
        erased=False,
        erased_before=earlier[-1].finished if is_repeat else None,
        images=sorted(images.values(), key=lambda image: (image.named, image.dataset, image.filename)),
        shards_rewritten=sum(not edit.empties for edit in survey.shard_edits),
        shards_removed=sum(edit.empties for edit in survey.shard_edits),
        tables=len(survey.table_edits),
        runs=survey.edited_runs,
        models=models,
        out_of_reach=[*_outside_given_datasets(survey), *left, _NEVER_REACHED],
    )


def _training_records(config: EraseConfig) -> dict[str, TrainingRecord | None]:
    registry = registry_address(config.tracking_uri, files.absolute(config.out))
    return {name: training_of(uri, registry) for name, uri in named(config.model).items()}


def _outside_given_datasets(survey: Survey) -> Iterator[str]:
    if not survey.listing:
        yield f"There is no store at {files.redacted(survey.store.uri)}. If you have one, give that as --out."
    found = {row.filename for row in survey.found.rows_of(survey.found.own_units)}
    labelled = survey.request.labels["filename"].drop_null().to_pylist() if survey.request.labels else []
    if found and (absent := sorted(set(labelled) - found)):
        yield f"--labels also gives them {some(absent, len(absent))}, which the given datasets do not have."
    if places := survey.other_places(survey.found.rows.keys()):
        yield (
            f"Runs have also read these images from {some(places, len(places))}. If those shards still exist, run "
            "this again with them as another --dataset, or the next run on them brings the images back."
        )
    if places := survey.other_places(survey.found.namesakes):
        yield (
            f"The name also occurs in {some(places, len(places))}, where it was taken for somebody else's. If it is "
            "not, give that as another --dataset."
        )
    edited = [edit.shard.file.uri for edit in survey.shard_edits if files.is_local(edit.shard.file.uri)]
    if links := [uri for uri in edited if os.path.islink(uri) or os.stat(uri).st_nlink > 1]:
        yield f"Some shards are links, and the other names of those files stay: {some(links, len(links))}."


if __name__ == "__main__":
    from raypad._cli.main import run_as

    run_as("erase")
