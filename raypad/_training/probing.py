"""What a probe's head trains on: features from the store, in place of crops. That is quick enough for one CPU."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch

from raypad._models.linear_head import LinearHead
from raypad._models.methods.probe import Probe
from raypad._models.protocol import Profile
from raypad._runtime import files
from raypad._runtime.console import counted, say
from raypad._runtime.workers import InProcess, OnRay
from raypad._store.feature_tables import FeatureStore
from raypad._store.fingerprints import SCORING_VERSION
from raypad._store.layout import Store
from raypad._store.unit_rows import rows_by_unit
from raypad._training.batches import Batches
from raypad._training.checkpoints import digest_of
from raypad._training.crop_tally import CropReport, CropTally
from raypad._training.cropping import CroppedExample
from raypad._training.executors.local import LocalTrainingSet, on_disk
from raypad._training.features import Describer, Work
from raypad._training.loop import Replica
from raypad._training.scaling import Scaling
from raypad._training.selection import Selection, TrainingExample
from raypad._training.tasks import TrainingTask
from raypad.errors import RunError

_STATISTICS_BATCH = 1024


class _Row(NamedTuple):
    unit: int
    example: TrainingExample
    filename: str


def feature_store(store: Store, probe: Probe, task: TrainingTask) -> FeatureStore:
    """Probes share their features whatever their classes, seed and schedule."""
    model = task.model.model_dump(mode="json", exclude={"classes"}, exclude_none=True)
    weights = [digest_of(probe.backbone.state_dict()), digest_of(task.finder or {})]
    causes = task.model.own_causes(Profile.reference("cpu"))
    fingerprint = files.fingerprint(model | causes, weights, SCORING_VERSION)
    return FeatureStore(store, fingerprint, with_quads=task.model.uses_quads)


@contextmanager
def described(selection: Selection, describer: Describer, scaling: Scaling) -> Iterator[LocalTrainingSet]:
    """The features of every example. Those that the store lacks are computed first, where `scaling` says."""
    store = describer.store
    rows_by_key = _rows_by_key(selection, store, scaling)
    kept = {key for key, _ in store.read(rows_by_key)}
    missing = rows_by_key.keys() - kept
    place = files.redacted(store.store.uri)
    say(f"Features: {counted(len(kept), 'image')} kept in {place}, {len(missing):,} to compute")
    if missing:
        describer.describe_all(_work(selection, [rows_by_key[key][0] for key in missing]), scaling)

    tally = CropTally()
    with on_disk(_examples(store, rows_by_key, tally)) as features:
        if len(tally) < selection.images:
            raise RunError(f"Features were removed from {files.redacted(store.folder.uri)} meanwhile. Run again.")
        batches = Batches.of(selection, features.numbers, features.fetcher())
        yield LocalTrainingSet(tally, batches, Replica(torch.device("cpu"), threads=1))


def standardise(head: LinearHead, batches: Batches) -> None:
    """By the training images alone."""
    count = len(batches.training)
    if not count:
        return
    total = np.zeros(len(head.mean))
    squares = np.zeros(len(head.mean))
    for start in range(0, count, _STATISTICS_BATCH):
        features = batches.fetch(batches.training[start : start + _STATISTICS_BATCH]).images.astype(np.float64)
        total += features.sum(axis=0)
        squares += np.square(features).sum(axis=0)
    mean = total / count
    variance = squares / count - np.square(mean)
    head.prepare(mean, deviation=np.sqrt(variance.clip(min=0)), images=count)


def _rows_by_key(selection: Selection, store: FeatureStore, scaling: Scaling) -> dict[str, list[_Row]]:
    """Copies of one file have one key."""
    readers = OnRay() if scaling.executor == "ray" else InProcess()
    tables = rows_by_unit(selection.units, ["filename"], store.store, readers)
    rows_by_key = defaultdict(list)
    for index, table in enumerate(tables):
        keys = store.keys_of(table)
        filenames = table["filename"].to_pylist()
        for example in selection.examples_in(index):
            rows_by_key[keys[example.row]].append(_Row(index, example, str(filenames[example.row])))
    return rows_by_key


def _work(selection: Selection, rows: Sequence[_Row]) -> list[Work]:
    rows_by_index = defaultdict(set)
    for row in rows:
        rows_by_index[row.unit].add(row.example.row)
    return [(selection.units[index], rows_by_index[index]) for index in sorted(rows_by_index)]


def _examples(store: FeatureStore, rows_by_key: Mapping[str, list[_Row]], tally: CropTally) -> Iterator[CroppedExample]:
    for key, features in store.read(rows_by_key):
        for row in rows_by_key[key]:
            report = CropReport(
                number=row.example.number,
                target=row.example.target,
                filename=row.filename,
                digest=features.image,
                decoded=features.values is not None,
                whole_frame=bool(features.whole_frame),
            )
            tally.add([report])
            yield CroppedExample(report, image=features.values, target=row.example.target)
