"""How well some numbers about each image predict its label, and whether that beats chance.

A ridge regression on steps of the numbers is cross-validated by subject. Chance is what the same regression reaches
when labels are shuffled between whole subjects, so that many frames of one card count as the one card that they show.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from raypad._metrics.hashing import Hashes, mix

Numbers = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.int64]
Matrix = NDArray[np.float32]

_FOLDS = 5
_STEPS = 32
_COMMON_VALUES = 8
_LEAST_FRAMES_KEPT = 2
_SHUFFLES_AT_ONCE = 100
# Labels are shuffled so often that chance would do best this many times, if it does so at just the allowed rate.
_ALLOWED_LUCKY_SHUFFLES = 4


class Images(NamedTuple):
    """For each image: whether it is an attack, its subject, and a hash of its label."""

    is_attack: Flags
    subjects: Hashes
    labels: Hashes

    def take(self, rows: Indices) -> "Images":
        return Images(self.is_attack[rows], self.subjects[rows], self.labels[rows])


class Prediction(NamedTuple):
    """`beats_chance` is None where the subjects are too few for any AUC to do so."""

    auc: float
    beats_chance: bool | None


def sample_rows(images: Images, most_per_class: int) -> Indices:
    """A seeded sample that has as many subjects as it can, with a few frames of each."""
    if len(images.is_attack) <= most_per_class:
        return np.arange(len(images.is_attack))
    _, series = np.unique(mix(images.subjects) ^ images.labels, return_inverse=True)
    shuffled = np.random.default_rng(0).permutation(len(series))
    by_series = shuffled[series[shuffled].argsort(kind="stable")]
    ordered_series = series[by_series]
    frame_numbers = np.arange(len(series)) - ordered_series.searchsorted(ordered_series)
    frames_kept = max(_LEAST_FRAMES_KEPT, 2 * most_per_class // (int(series.max()) + 1))
    rows = by_series[frame_numbers < frames_kept]

    rows = rows[mix(images.subjects[rows]).argsort(kind="stable")]
    is_attack = images.is_attack[rows]
    return np.concatenate([rows[is_attack][:most_per_class], rows[~is_attack][:most_per_class]])


def predictions(
    cues: Mapping[str, Sequence[Numbers]], images: Images, *, false_alarms: float, lowest_auc: float = 0.5
) -> dict[str, Prediction]:
    """By cue, which is some numbers about each image. There must be images of both classes.

    Where no cue has to do with the label, any beats chance in at most the share `false_alarms` of datasets.
    One whose AUC is not above `lowest_auc` never does, which spares the shuffles.
    """
    _, subject_numbers = np.unique(mix(images.subjects), return_inverse=True)
    folds = [np.flatnonzero(subject_numbers % _FOLDS == fold) for fold in range(_FOLDS)]
    regressions = [_Regression.of(columns, folds) for columns in cues.values()]
    labels = images.is_attack.astype(np.float32)[:, None]
    predicted = [regression.predict(labels) for regression in regressions]
    aucs = np.array([auc(scores[:, 0], images.is_attack) for scores in predicted])

    shuffler = _Shuffler.of(images)
    shuffle_count = math.ceil(_ALLOWED_LUCKY_SHUFFLES / false_alarms)
    if shuffler.log_arrangements < math.log(shuffle_count):
        return {name: Prediction(float(value), None) for name, value in zip(cues, aucs, strict=True)}

    observed = np.concatenate([_correlations(scores, labels) for scores in predicted])
    is_standing = aucs > lowest_auc
    # The true labels are one of the arrangements, and do as well as themselves.
    lucky_shuffles = np.ones(len(cues), int)
    random = np.random.default_rng(0)
    for _ in range(0, shuffle_count, _SHUFFLES_AT_ONCE):
        if not is_standing.any():
            break
        shuffled = shuffler.shuffled_labels(random)
        # Each cue must beat the luckiest of all cues, or trying several would raise the false alarms.
        best = np.max([_correlations(regression.predict(shuffled), shuffled) for regression in regressions], axis=0)
        lucky_shuffles += (best >= observed[:, None] - 1e-5).sum(axis=1)
        is_standing &= lucky_shuffles <= _ALLOWED_LUCKY_SHUFFLES
    return {name: Prediction(float(aucs[cue]), bool(is_standing[cue])) for cue, name in enumerate(cues)}


def auc(scores: Matrix, is_attack: Flags) -> float:
    """The chance that an attack scores above a bona fide image. A tie counts half."""
    bona_fide = np.sort(scores[~is_attack])
    attacks = scores[is_attack]
    beaten = (bona_fide.searchsorted(attacks, "left") + bona_fide.searchsorted(attacks, "right")) / 2
    return float(beaten.mean() / len(bona_fide))


def _correlations(scores: Matrix, labels: Matrix) -> Matrix:
    """Of each column of the one with the same column of the other."""
    scores = scores - scores.mean(axis=0)
    labels = labels - labels.mean(axis=0)
    spreads = np.linalg.norm(scores, axis=0) * np.linalg.norm(labels, axis=0)
    return np.asarray((scores * labels).sum(axis=0) / np.maximum(spreads, 1e-12))


def _steps(values: Numbers) -> Flags:
    """Columns that say whether each value exceeds some quantiles, and whether it is one of the most common."""
    values = np.nan_to_num(values, nan=-1)
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= _STEPS:
        return np.asarray(values[:, None] > distinct[:-1])
    cuts = np.unique(np.quantile(values, np.arange(1, _STEPS) / _STEPS, method="lower"))
    most_common = np.argsort(-counts, kind="stable")[:_COMMON_VALUES]
    common = distinct[most_common[counts[most_common] > 2]]
    return np.hstack([values[:, None] > cuts, values[:, None] == common])


@dataclass(frozen=True)
class _Regression:
    """All of the cross-validation that does not depend on the labels, so that a shuffle costs two products.

    For each fold: its rows, their features, and those features times the inverse Gram matrix of the other folds.
    """

    folds: Sequence[Indices]
    features: Sequence[Matrix]
    solved: Sequence[Matrix]

    @classmethod
    def of(cls, columns: Sequence[Numbers], folds: Sequence[Indices]) -> "_Regression":
        steps = np.hstack([_steps(values) for values in columns]).astype(np.float32)
        steps -= steps.mean(axis=0)
        features = [steps[rows] for rows in folds]
        step_count = steps.shape[1]
        gram = steps.T @ steps + (1 + step_count / 4) * np.eye(step_count, dtype=np.float32)
        return cls(folds, features, [own @ np.linalg.inv(gram - own.T @ own) for own in features])

    def predict(self, labels: Matrix) -> Matrix:
        """Each row's score from the other folds, for each column of labels.

        There is no intercept: the more attacks a fold has, the fewer the others have, so it would point the wrong way.
        """
        products = [own.T @ labels[rows] for own, rows in zip(self.features, self.folds, strict=True)]
        all_products = np.sum(products, axis=0)
        attacks = labels.sum(axis=0)
        scores = np.zeros_like(labels)
        for rows, own, solved, own_products in zip(self.folds, self.features, self.solved, products, strict=True):
            other_mean = (attacks - labels[rows].sum(axis=0)) / max(len(labels) - len(rows), 1)
            # Features sum to 0, so those of the other folds sum to minus this fold's.
            scores[rows] = solved @ (all_products - own_products + np.outer(own.sum(axis=0), other_mean))
        # Rounding must not split the tie of images that are alike.
        return scores.round(5)


@dataclass(frozen=True)
class _Shuffler:
    """Labels move between blocks of images, and only within a stratum. Blocks are in order of their strata.

    A subject with both classes is a stratum, with a block for each label. All other subjects are one stratum, and
    each is a block.
    """

    block_of_image: Indices
    strata: Indices
    is_attack: Flags

    @classmethod
    def of(cls, images: Images) -> "_Shuffler":
        _, subjects = np.unique(images.subjects, return_inverse=True)
        _, labels = np.unique(images.labels, return_inverse=True)
        attacks = np.bincount(subjects, images.is_attack)
        has_both = ((attacks > 0) & (attacks < np.bincount(subjects)))[subjects]
        strata = np.where(has_both, subjects + 1, 0)
        keys = strata * len(subjects) + np.where(has_both, labels, subjects)
        _, first_images, block_of_image = np.unique(keys, return_index=True, return_inverse=True)
        return cls(block_of_image, strata[first_images], images.is_attack[first_images])

    @property
    def log_arrangements(self) -> float:
        blocks = np.bincount(self.strata).tolist()
        attacks = np.bincount(self.strata[self.is_attack], minlength=len(blocks)).tolist()
        return sum(math.log(math.comb(*counts)) for counts in zip(blocks, attacks, strict=True))

    def shuffled_labels(self, random: np.random.Generator) -> Matrix:
        """A column for each shuffle."""
        orders = (self.strata + random.random((_SHUFFLES_AT_ONCE, len(self.strata)))).argsort(axis=1)
        return np.asarray(self.is_attack[orders].T[self.block_of_image], np.float32)
