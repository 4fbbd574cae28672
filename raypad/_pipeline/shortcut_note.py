"""The note that a dataset's files give its labels away. It takes a sample of the index, and reads no image."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from raypad._datasets import tables
from raypad._datasets.labels import plain_label
from raypad._datasets.packing import DIGEST
from raypad._datasets.tables.columns import as_text, encode, hashes
from raypad._datasets.tables.where import filter_rows
from raypad._pipeline.execution import ScoredPlan
from raypad._reduction.scores import table_of
from raypad._reduction.shortcuts import file_cues, shortcut_tests, subjects_of
from raypad._store.image_index import FACT_TYPES, FORMAT
from raypad._store.plan import Dataset
from raypad.errors import InputError

_SAMPLED_ROWS = 20_000
_MOST_PER_CLASS = 500
# `raypad audit` reports weaker ones too.
_LOWEST_AUC = 0.7
_ALREADY_REENCODED = "--reencode hides only what its steps change, and only from submissions."


def shortcut_notes(scored_plan: ScoredPlan, model: str, dataset: Dataset) -> list[str]:
    """One note or none, whichever the `model`. Its scores are only the way to the rows with their labels."""
    label_map = scored_plan.plan.request.label_map
    try:
        rows = _sample(scored_plan, model, dataset)
    except InputError:  # `--labels` names so few of the images that the sample has none.
        return []
    rows = rows.filter(rows[FORMAT].is_valid())
    if not len(rows):
        return []
    codes, meanings = encode(rows["label"], lambda text: plain_label(text, label_map))
    labels = pa.chunked_array([pa.array(meanings).take(codes)])
    subjects = subjects_of(rows, hashes(as_text(rows[DIGEST])))
    tests = shortcut_tests(file_cues(rows), labels, subjects, most_per_class=_MOST_PER_CLASS, lowest_auc=_LOWEST_AUC)
    for test in tests:
        if test.shortcuts:
            remedy = _ALREADY_REENCODED if scored_plan.plan.options.reencode else test.remedy()
            return [f"The rates may not hold, since {test.clause()}. {remedy} `raypad audit` says more."]
    return []


def _sample(scored_plan: ScoredPlan, model: str, dataset: Dataset) -> pa.Table:
    plan = scored_plan.plan
    workers = scored_plan.workers
    share = _SAMPLED_ROWS / dataset.rows
    masks = [workers.submit(_drawn, bucket, share) for bucket in scored_plan.stored.rows(dataset).buckets]
    # As a breakdown, these columns come along with the scores.
    request = replace(plan.request, breakdowns=((*FACT_TYPES, DIGEST),))
    scores = scored_plan.scores(model, dataset, request, plan.labels, only=masks)
    parts = [workers.get(workers.submit(table_of, part)) for part in scores.parts]
    return filter_rows(tables.concatenate(parts, request.wanted), request.where, request.label_map)


def _drawn(bucket: pa.Table, share: float) -> pa.Array:
    return pa.array(np.random.default_rng(0).random(len(bucket)) < share)
