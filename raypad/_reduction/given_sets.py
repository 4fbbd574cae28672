"""A test set or a development set that `rates()` was given, checked against what is asked of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa

from raypad._datasets import tables
from raypad._reduction import compare
from raypad._reduction.clips import PerClip
from raypad._reduction.in_memory import as_arrow, as_scores, columns_of_arrays, written_columns
from raypad._reduction.probabilities import ClassProbabilities
from raypad._reduction.reduce import FixedThreshold
from raypad._reduction.request import Request
from raypad._reduction.transforms import ScoreTransform, apply_transforms
from raypad._runtime.options import Higher, RateOptions, pairs
from raypad._runtime.workers import InProcess
from raypad.errors import InputError


@dataclass(frozen=True)
class GivenSet:
    """`transforms` turn its `rows` into scores to reduce. `roles` are the columns that were looked for."""

    rows: pa.Table
    transforms: Sequence[ScoreTransform]
    roles: Sequence[str]
    written_columns: Sequence[str]

    @classmethod
    def of(cls, scores: Any, labels: Any, options: RateOptions, probability: Sequence[str], request: Request) -> Self:
        """`probability` has the texts of that option."""
        transforms: list[ScoreTransform] = []
        score_columns = ["score"]
        if probability:
            probabilities = ClassProbabilities.parse(probability, dict(pairs(options.label_map)))
            transforms.append(probabilities)
            score_columns = probabilities.columns
        if request.per:
            transforms.append(PerClip(request.per, request))

        given = scores if labels is None else columns_of_arrays(scores, labels, probability)
        roles = [*request.wanted, *score_columns]
        rows, columns = as_arrow(given, options, roles)
        tables.require_columns([*score_columns, "label"], columns, "The table")
        request.require(columns, "the table")
        return cls(rows, transforms, roles, written_columns(given))

    def thresholds(self, higher: Higher, request: Request) -> dict[str, FixedThreshold]:
        """Those that it gives as a development set."""
        scores = apply_transforms(as_scores(self.rows, higher), self.transforms, InProcess())
        thresholds = compare.carry(scores, request, InProcess())
        if not thresholds:
            raise InputError("No score is a finite number, so there are no thresholds.")
        return thresholds
