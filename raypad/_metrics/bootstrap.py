"""A Poisson bootstrap over subjects.

In each replicate, every subject counts a random number of times, with a mean of one. That weight is hashed from the
seed, the replicate and the subject, so all models and slices see the same resamples, and their differences pair up.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import pdtr

from raypad._metrics.curve import Counts, Floats
from raypad._metrics.hashing import HASHES_AT_ONCE, Hashes, mix
from raypad._metrics.keys import AV_RANK, EER
from raypad._metrics.rates import AV_RANK_WEIGHTS_BY_RATE, Questions
from raypad._metrics.weighted_curves import WeightedCurves, lay_out_curve

# A 64-bit hash gives four 16-bit draws, so replicates are made in blocks of four.
_DRAWS_PER_HASH = 4
_WEIGHTS_AT_ONCE = 8_000_000
_ROWS_SUMMED_AT_ONCE = 256

Replicates = dict[str, Floats]  # by rate; NaN where a replicate drew none of a class
_Weights = NDArray[np.uint8]  # a row per subject, a column per replicate


@dataclass(frozen=True)
class Sample:
    """One label of one slice, in rising order of score.

    Either image i has `scores[i]` and belongs to `subjects[i]`, or, for very large inputs, `binned[i, j]`
    images of the group `subjects[j]` lie in the bin that starts at `scores[i]`.
    """

    scores: Floats
    subjects: Hashes
    binned: Counts | None = None


@dataclass(frozen=True)
class SliceReplicates:
    """The rates of each view of a slice. Index 0 holds the rate with every weight one, and the replicates follow."""

    pooled: Replicates
    worst_species: Replicates
    species: dict[str, Replicates]


def replicate(
    bona_fide: Sample, species: Mapping[str, Sample], questions: Questions, *, count: int, seed: int
) -> SliceReplicates:
    """EER, each BPCER_AP and AV_rank of a slice, in `count` replicates."""
    samples = [bona_fide, *species.values()]
    scores = [sample.scores for sample in samples]
    species_numbers = range(1, len(samples))
    layouts = [lay_out_curve(scores, species_numbers)]
    layouts += [lay_out_curve(scores, [number]) for number in species_numbers]
    aps = np.array(questions.aps, float)[:, None]
    is_binned = bona_fide.binned is not None

    # Samples often share subjects, whose weights are then drawn once.
    subjects, subject_rows = np.unique(np.concatenate([sample.subjects for sample in samples]), return_inverse=True)
    sample_ends = np.cumsum([len(sample.subjects) for sample in samples])
    rows_by_sample = np.split(subject_rows, sample_ends[:-1])

    salts = _salts(seed, math.ceil(count / _DRAWS_PER_HASH))
    score_count = sum(map(len, scores))
    salts_at_once = max(1, _WEIGHTS_AT_ONCE // _DRAWS_PER_HASH // score_count)
    largest_sum = score_count * len(_poisson_steps())
    sum_type = np.uint16 if largest_sum < 1 << 16 else np.uint32
    chunks = []
    for start in range(0, len(salts), salts_at_once):
        weights = _draw_weights(subjects, salts[start : start + salts_at_once], lead_with_ones=start == 0)
        running_weights = []
        for sample, rows in zip(samples, rows_by_sample, strict=True):
            running_weights.append(_running_weights(sample, weights[rows], sum_type))
        chunks.append([WeightedCurves(layout, running_weights).rates(aps, is_binned=is_binned) for layout in layouts])

    # The axes are view, rate and replicate. One column of the leading block of ones is kept.
    rates = np.concatenate(chunks, axis=2)[:, :, _DRAWS_PER_HASH - 1 : _DRAWS_PER_HASH + count]
    species_rates = rates[1:]
    return SliceReplicates(
        pooled=_by_name(rates[0], questions),
        worst_species=_by_name(np.fmax.reduce(species_rates), questions),
        species={name: _by_name(rows, questions) for name, rows in zip(species, species_rates, strict=True)},
    )


def _by_name(rates: Floats, questions: Questions) -> Replicates:
    named = dict(zip([EER, *questions.aps_by_rate], rates, strict=True))
    named[AV_RANK] = np.zeros(rates.shape[1])
    for name, weight in AV_RANK_WEIGHTS_BY_RATE.items():
        named[AV_RANK] += float(weight) * named[name]
    return named


@cache
def _poisson_steps() -> list[np.uint16]:
    """The 16-bit draws at which a Poisson(1) weight rises by one, if draws stand for evenly spaced quantiles."""
    quantiles = (np.arange(1 << 16) + 0.5) / (1 << 16)
    steps = quantiles.searchsorted(pdtr(np.arange(12), 1), "right")
    return [np.uint16(step) for step in steps if step < len(quantiles)]


def _salts(seed: int, blocks: int) -> Hashes:
    """One for each block of replicates."""
    return mix(mix(np.array([seed], np.uint64)) + np.arange(blocks, dtype=np.uint64))


def _draw_weights(subjects: Hashes, salts: Hashes, *, lead_with_ones: bool) -> _Weights:
    """A block of replicates for each salt. With `lead_with_ones`, a block in which every weight is one comes first."""
    first_drawn = _DRAWS_PER_HASH if lead_with_ones else 0
    weights = np.ones((len(subjects), first_drawn + len(salts) * _DRAWS_PER_HASH), np.uint8)
    subjects_at_once = max(1, HASHES_AT_ONCE // len(salts))
    for start in range(0, len(subjects), subjects_at_once):
        rows = slice(start, start + subjects_at_once)
        draws = mix(subjects[rows, None] ^ salts).view(np.uint16)
        # A few vectorised comparisons are faster than a look-up in a table.
        steps_passed = np.zeros(draws.shape, np.uint8)
        for step in _poisson_steps():
            steps_passed += (draws >= step).view(np.uint8)
        weights[rows, first_drawn:] = steps_passed
    return weights


def _running_weights(sample: Sample, weights: _Weights, sum_type: type[np.unsignedinteger]) -> NDArray[np.number]:
    """Row i holds the weight of the sample's first i scores, with a column per replicate."""
    shape = (len(sample.scores) + 1, weights.shape[1])
    if sample.binned is not None:
        binned_running = np.zeros(shape)
        binned_running[1:] = sample.binned.cumsum(axis=0, dtype=float) @ weights.astype(float)
        return binned_running

    running = np.zeros(shape, sum_type)
    running[1:] = weights
    # No sum overflows its type, so one addition of 64-bit words adds up several replicates at once.
    words = running.view(np.uint64)
    for start in range(0, len(words), _ROWS_SUMMED_AT_ONCE):
        # A block stays in the cache, and its last row is the first of the next.
        block = words[start : start + _ROWS_SUMMED_AT_ONCE + 1]
        np.cumsum(block, axis=0, out=block)
    return running
