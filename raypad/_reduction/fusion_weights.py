"""`--fuse NAME=A+B:fit`: weights by logistic regression on the development set, whose rows stay with the workers.

Scores are standardised and the two classes weigh alike. A penalty of half the squared weights, against a loss that is
summed over images, keeps them finite where the classes do not overlap.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from raypad._datasets.labels import BONA_FIDE
from raypad._datasets.tables.columns import hashes
from raypad._datasets.tables.where import filter_rows
from raypad._metrics.curve import Floats
from raypad._metrics.hashing import Hashes, mix
from raypad._reduction.request import FusionRule
from raypad._reduction.rows import RowSelection, select
from raypad._reduction.side_by_side import SideBySide, member_scores
from raypad._reduction.tasks import map_parts
from raypad._runtime.workers import Handle, Workers
from raypad.errors import InputError
from raypad.results import Fusion

# The weights are rounded to this many digits before they are used, so that the printed ones give the same scores.
_DIGITS = 6
# About this many of the development set's images are remembered, to notice them in a test set.
_MOST_REMEMBERED = 100_000
_IMAGES_AT_ONCE = 65_536


@dataclass(frozen=True)
class FittedFusion:
    """`remembered` has the hashes of those of the development set's images whose hash is at most `highest_hash`."""

    fusion: Fusion
    dataset: str
    remembered: Hashes
    highest_hash: int

    def share_fitted(self, rows: SideBySide, selection: RowSelection, workers: Workers) -> float:
        """The share of these images that the weights were fitted on: those with the same filename and scores."""
        sample = _sample_hashes(rows, selection, self.highest_hash, workers)
        return float(np.isin(sample, self.remembered).mean()) if len(sample) else 0


class _Classes(NamedTuple):
    """The members' scores of the images that all of them scored: a row for each member."""

    bona_fide: Floats
    attacks: Floats


class _Loss(NamedTuple):
    value: float
    gradient: Floats
    hessian: Floats


def fit_fusion(
    rule: FusionRule, rows: SideBySide, selection: RowSelection, workers: Workers, *, dataset: str, row_count: int
) -> FittedFusion:
    parts = [workers.submit(_classes, part, selection) for part in rows.parts]
    counts = np.sum(map_parts(workers, _count_classes, parts), axis=0)
    if not counts.all():
        raise InputError(
            f"The development set {dataset} gives {rule.name} no weights. It needs both bona fide images and attacks "
            f"that all of {', '.join(rule.members)} have scored."
        )
    means = np.sum(map_parts(workers, _sum_scores, parts), axis=(0, 1)) / counts.sum()
    spreads = np.sqrt(np.sum(map_parts(workers, _sum_squares, parts, means), axis=(0, 1)) / counts.sum())
    # Rounding leaves a trace of spread in a member whose scores are all equal. It is to have no weight.
    spreads[spreads <= 1e-12 * np.abs(means)] = np.inf

    offset, *weights = _minimise(parts, counts, means, spreads, workers)
    raw_weights = np.array(weights) / spreads
    fusion = Fusion(
        rule="fit",
        members=list(rule.members),
        weights=[_rounded(weight) for weight in raw_weights],
        offset=_rounded(offset - raw_weights @ means),
        fitted_on=int(counts.sum()),
    )
    highest_hash = (2**64 - 1) * _MOST_REMEMBERED // max(row_count, _MOST_REMEMBERED)
    return FittedFusion(fusion, dataset, _sample_hashes(rows, selection, highest_hash, workers), highest_hash)


def _rounded(number: float) -> float:
    return float(f"{number:.{_DIGITS}g}") + 0.0


def _classes(table: pa.Table, selection: RowSelection) -> _Classes:
    rows = select(table.append_column("score", pa.nulls(len(table), pa.float64())), selection)
    scores = member_scores(rows.table)
    is_scored = np.isfinite(scores).all(axis=0)
    is_bona_fide = np.array([cell.label == BONA_FIDE for cell in rows.cells], bool)[rows.cell]
    return _Classes(scores.compress(is_scored & is_bona_fide, 1), scores.compress(is_scored & ~is_bona_fide, 1))


def _count_classes(classes: _Classes) -> list[int]:
    return [scores.shape[1] for scores in classes]


def _sum_scores(classes: _Classes) -> Floats:
    return np.array([scores.sum(axis=1) for scores in classes])


def _sum_squares(classes: _Classes, means: Floats) -> Floats:
    return np.array([np.square(scores - means[:, None]).sum(axis=1) for scores in classes])


def _minimise(parts: Sequence[Handle], counts: Floats, means: Floats, spreads: Floats, workers: Workers) -> Floats:
    """The offset, and then the weights of the standardised scores."""
    from scipy.optimize import minimize  # It is slow to import.

    class_weights = 0.5 / counts
    penalty = np.diag([0, *np.ones(len(means))]) / counts.sum()

    @lru_cache(maxsize=2)
    def loss(*point: float) -> _Loss:
        parameters = np.array(point)
        losses = map_parts(workers, _part_loss, parts, parameters, class_weights, means, spreads)
        losses.append(_Loss(parameters @ penalty @ parameters / 2, penalty @ parameters, penalty))
        return _total(losses)

    found = minimize(
        lambda point: loss(*point).value,
        np.zeros(1 + len(means)),
        jac=lambda point: loss(*point).gradient,
        hess=lambda point: loss(*point).hessian,
        method="trust-exact",
        options={"gtol": 1e-9, "initial_trust_radius": 10},
    )
    return np.asarray(found.x)


def _total(losses: Sequence[_Loss]) -> _Loss:
    return _Loss(*(np.sum(field, axis=0) for field in zip(*losses, strict=True)))


def _part_loss(classes: _Classes, parameters: Floats, class_weights: Floats, means: Floats, spreads: Floats) -> _Loss:
    losses = []
    for scores, sign, weight in zip(classes, (-1, 1), class_weights, strict=True):
        # Blocks stay in the processor's cache. A class with no images still makes one.
        for start in range(0, scores.shape[1] or 1, _IMAGES_AT_ONCE):
            standardised = (scores[:, start : start + _IMAGES_AT_ONCE] - means[:, None]) / spreads[:, None]
            features = np.vstack([np.ones(standardised.shape[1]), standardised])
            margins = (sign * parameters) @ features
            surprises = np.maximum(-margins, 0) + np.log1p(np.exp(-np.abs(margins)))
            chances_of_error = -np.expm1(-surprises)
            gradient = -sign * (features @ chances_of_error)
            hessian = (features * (chances_of_error * (1 - chances_of_error))) @ features.T
            losses.append(_Loss(weight * surprises.sum(), weight * gradient, weight * hessian))
    return _total(losses)


def _sample_hashes(rows: SideBySide, selection: RowSelection, highest: int, workers: Workers) -> Hashes:
    return np.concatenate(map_parts(workers, _image_hashes, rows.parts, selection, highest))


def _image_hashes(table: pa.Table, selection: RowSelection, highest: int) -> Hashes:
    """Of the filename and the scores of each image that all members scored, where that is at most `highest`."""
    table = filter_rows(table, selection.where, selection.label_map)
    scores = member_scores(table)
    has_names = "filename" in table.column_names
    image_hashes = hashes(table["filename"]) if has_names else np.zeros(len(table), np.uint64)
    for of_member in scores:
        image_hashes = mix(image_hashes ^ of_member.view(np.uint64))
    return image_hashes[(image_hashes <= highest) & np.isfinite(scores).all(axis=0)]
