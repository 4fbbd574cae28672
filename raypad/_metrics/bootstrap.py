"""A Poisson bootstrap over subjects. A weight is hashed from seed, replicate and subject, so models pair up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, pdtr, stdtrit

from raypad._metrics.curve import Ap, Counts, Floats
from raypad._metrics.hashing import Hashes, mix
from raypad._metrics.rates import AV_RANK_WEIGHTS
from raypad._metrics.thresholds import TAIL, binomial_interval

_DRAWS_PER_HASH = 4
_CELLS_AT_ONCE = 8_000_000

Replicates = dict[str, Floats]  # by rate; NaN where a replicate drew none of a class


@dataclass(frozen=True)
class Sample:
    """One label of one slice, in rising order of score.

    Either image i has `scores[i]` and belongs to `subjects[i]`, or, for very large inputs, `binned[i, j]`
    images of the group `subjects[j]` lie in the bin that starts at `scores[i]`.
    """

    scores: Floats
    subjects: Hashes
    binned: Counts | None = None


@cache
def _poisson() -> NDArray[np.uint8]:
    """Poisson(1) at each of 65,536 evenly spaced quantiles."""
    return pdtr(np.arange(12), 1).searchsorted((np.arange(1 << 16) + 0.5) / (1 << 16)).astype(np.uint8)  # type: ignore[no-any-return]


def _weights(subjects: Hashes, seed: int, blocks: range) -> NDArray[np.uint8]:
    """A row per replicate, a column per subject. Each hash yields four 16-bit draws."""
    salts = mix(mix(np.array([seed], np.uint64)) + np.array(blocks, np.uint64))
    weights = np.empty((len(blocks), _DRAWS_PER_HASH, len(subjects)), np.uint8)
    for block, salt in zip(weights, salts, strict=True):
        block[:] = _poisson().take(mix(subjects ^ salt).view(np.uint16)).reshape(-1, _DRAWS_PER_HASH).T
    return weights.reshape(-1, len(subjects))


@dataclass(frozen=True)
class _Weighted:
    """A sample under some replicates: `below[r, i]` is the weight of its first i scores."""

    scores: Floats
    below: NDArray[np.integer]


def _weigh(sample: Sample, weights: NDArray[np.uint8]) -> _Weighted:
    if sample.binned is None:
        below = np.zeros((len(weights), len(sample.scores) + 1), np.int32)
        np.cumsum(weights, axis=1, dtype=np.int32, out=below[:, 1:])
        return _Weighted(sample.scores, below)
    return _Weighted(sample.scores, np.pad((weights @ sample.binned.T.astype(float)).cumsum(1), ((0, 0), (1, 0))))


def _rates(bona_fide: _Weighted, species: Sequence[_Weighted], aps: Sequence[Ap], binned: bool) -> Floats:
    """EER, then each BPCER_AP, with a column per replicate. All of them are bisected at once."""
    steps = np.unique(np.concatenate([each.scores for each in (bona_fide, *species)]))
    replicate = np.arange(len(bona_fide.below))
    positions = [np.append(each.scores.searchsorted(steps), len(each.scores)) for each in (bona_fide, *species)]

    def accepted(point: Counts) -> tuple[Floats, Floats]:
        counts = [w.below[replicate, at[point]] for w, at in zip((bona_fide, *species), positions, strict=True)]
        return np.sum(counts[1:], axis=0, dtype=float), counts[0].astype(float)

    attacks, genuine = accepted(np.full(len(replicate), len(steps)))
    ap = np.array(aps, float)[:, None]
    low = np.zeros((1 + len(aps), len(replicate)), np.int64)
    high = np.full_like(low, len(steps))
    for _ in range(len(steps).bit_length()):
        middle = (low + high) // 2
        a, b = accepted(middle)
        beyond = np.vstack([a[0] * genuine + b[0] * attacks >= attacks * genuine, a[1:] * ap > attacks])
        low, high = np.where(beyond, low, middle), np.where(beyond, middle, high)
    (a0, b0), (a1, b1) = accepted(low), accepted(high)
    with np.errstate(invalid="ignore", divide="ignore"):
        apcer0, apcer1, bpcer0, bpcer1 = a0 / attacks, a1 / attacks, 1 - b0 / genuine, 1 - b1 / genuine
        gap0, gap1 = bpcer0[0] - apcer0[0], apcer1[0] - bpcer1[0]
        eer = apcer0[0] + (apcer1[0] - apcer0[0]) * gap0 / (gap0 + gap1)
        bpcers = bpcer0[1:]
        if binned:  # The operating point lies somewhere inside a bin.
            bpcers = bpcers + (bpcer1[1:] - bpcers) * np.nan_to_num((1 / ap - apcer0[1:]) / (apcer1 - apcer0)[1:])
    return np.where(attacks * genuine > 0, np.vstack([eer, np.where(ap == 1, 0, bpcers)]), np.nan)


def replicate(
    bona_fide: Sample, species: Mapping[str, Sample], aps: Sequence[Ap], count: int, seed: int
) -> tuple[Replicates, Replicates, dict[str, Replicates]]:
    """The pooled, worst-species and per-species rates of a slice: at index 0 unweighted, then `count` replicates."""
    samples = [bona_fide, *species.values()]
    binned = bona_fide.binned is not None
    blocks = range(-(-count // _DRAWS_PER_HASH))
    stride = max(1, _CELLS_AT_ONCE // _DRAWS_PER_HASH // sum(len(sample.scores) for sample in samples))
    chunks = []
    for start in blocks[::stride]:
        weights = [_weights(sample.subjects, seed, blocks[start : start + stride]) for sample in samples]
        if start == 0:
            weights = [np.pad(each, ((1, 0), (0, 0)), constant_values=1) for each in weights]
        genuine, *attacks = map(_weigh, samples, weights)
        views = [attacks, *([each] for each in attacks)]
        chunks.append(np.stack([_rates(genuine, view, aps, binned) for view in views]))
    pooled, *each_species = np.concatenate(chunks, axis=2)[:, :, : count + 1]

    def by_name(rates: Floats) -> Replicates:
        named = dict(zip(["eer", *(f"bpcer{ap}" for ap in aps)], rates, strict=True))
        return named | {"av_rank": np.sum([float(w) * named[f"bpcer{ap}"] for ap, w in AV_RANK_WEIGHTS.items()], 0)}

    worst = np.fmax.reduce(each_species)
    return by_name(pooled), by_name(worst), dict(zip(species, map(by_name, each_species), strict=True))


def spread(estimate: float, replicates: Floats, subjects: int) -> tuple[float, float] | None:
    """The percentile interval, widened by Student's t because few subjects understate their own variance."""
    drawn = replicates[~np.isnan(replicates)]
    if subjects < 2 or len(drawn) < 2:
        return None
    tail = ndtr(stdtrit(subjects - 1, TAIL) * np.sqrt(subjects / (subjects - 1)))
    low, high = np.quantile(drawn, [tail, 1 - tail])
    return min(float(low), estimate), max(float(high), estimate)


def rate_interval(estimate: float, replicates: Floats, subjects: int, trials: int) -> tuple[float, float] | None:
    """`spread`, except that no errors, or nothing but errors, in `trials` independent tries gets a binomial bound."""
    if (interval := spread(estimate, replicates, subjects)) is None:
        return None
    _, bound = binomial_interval(0, trials)
    low, high = max(interval[0], 0.0), min(interval[1], 1.0)
    return min(low, 1 - bound) if estimate == 1 else low, max(high, bound) if estimate == 0 else high
