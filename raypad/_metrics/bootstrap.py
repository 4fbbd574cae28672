"""A Poisson bootstrap over subjects: a slice's rates again and again, with each subject counted by its weight."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from raypad._metrics.curve import Counts, Floats
from raypad._metrics.hashing import Hashes
from raypad._metrics.keys import AV_RANK, EER
from raypad._metrics.rates import AV_RANK_WEIGHTS_BY_RATE, Questions
from raypad._metrics.weighted_curves import Sums, WeightedCurves, lay_out_curve
from raypad._metrics.weights import BLOCK_REPLICATES, SubjectWeights, Weights, largest_weight

_WEIGHTS_AT_ONCE = 8_000_000
_ROWS_SUMMED_AT_ONCE = 256
# Up to here, adding a binned sample image by image beats a matrix product, which also wakes a pool of threads.
_MOST_IMAGES_UNBINNED = 1000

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

    @property
    def images(self) -> int:
        return len(self.scores) if self.binned is None else int(self.images_before[-1])

    @cached_property
    def images_before(self) -> Counts:
        """How many images come before each of `scores`, and then all of them."""
        if self.binned is None:
            return np.arange(len(self.scores) + 1)
        return np.concatenate([[0], self.binned.sum(axis=1).cumsum()])

    @cached_property
    def binned_before(self) -> Floats | None:
        """As `images_before`, with a column for each group."""
        if self.binned is None:
            return None
        running = np.zeros((len(self.binned) + 1, len(self.subjects)))
        np.cumsum(self.binned, axis=0, out=running[1:])
        return running

    def images_up_to(self, score: float) -> int:
        return int(self.images_before[self.scores.searchsorted(score, "right")])

    def quantile(self, share: float) -> float:
        """The lowest score that at least this share of the images do not exceed. `share` is above 0."""
        images = math.ceil(min(share, 1) * self.images)
        return float(self.scores[self.images_before.searchsorted(images) - 1])


@dataclass(frozen=True)
class SliceReplicates:
    """A slice's pooled rates, and those of each species.

    Index 0 holds the rate with every weight one, and the replicates follow.
    """

    pooled: Replicates
    species: dict[str, Replicates]


def replicate(
    bona_fide: Sample, species: Mapping[str, Sample], questions: Questions, weights: SubjectWeights
) -> SliceReplicates:
    """The EER, each BPCER_AP and the AV_rank of a slice, in each replicate."""
    samples = [bona_fide, *species.values()]
    scores = [sample.scores for sample in samples]
    species_numbers = range(1, len(samples))
    layouts = [lay_out_curve(scores, species_numbers)]
    layouts += [lay_out_curve(scores, [number]) for number in species_numbers]
    aps = np.array(list(questions.aps_by_rate.values()), float)[:, None]
    is_binned = bona_fide.binned is not None

    largest_sum = largest_weight() * sum(sample.images for sample in samples)
    sum_type = np.promote_types(np.min_scalar_type(largest_sum), np.uint16)
    blocks_at_once = max(1, _WEIGHTS_AT_ONCE // BLOCK_REPLICATES // sum(map(len, scores)))
    chunks = []
    for start in weights.blocks[::blocks_at_once]:
        blocks = weights.blocks[start : start + blocks_at_once]
        running = [_running_weights(sample, weights.of(sample.subjects, blocks), sum_type) for sample in samples]
        chunks.append([WeightedCurves(layout, running).rates(aps, is_binned=is_binned) for layout in layouts])

    # The axes are view, rate and replicate. Of the leading block, in which all weights are one, one column is kept.
    rates = np.concatenate(chunks, axis=2)[:, :, BLOCK_REPLICATES - 1 : BLOCK_REPLICATES + weights.replicates]
    return SliceReplicates(
        pooled=_by_name(rates[0], questions),
        species={name: _by_name(rows, questions) for name, rows in zip(species, rates[1:], strict=True)},
    )


def _by_name(rates: Floats, questions: Questions) -> Replicates:
    named = dict(zip([EER, *questions.aps_by_rate], rates, strict=True))
    terms = [float(weight) * named[name] for name, weight in AV_RANK_WEIGHTS_BY_RATE.items()]
    named[AV_RANK] = sum(terms[1:], terms[0])
    return named


def _running_weights(sample: Sample, weights: Weights, sum_type: np.dtype[np.unsignedinteger]) -> Sums:
    """Row i holds the weight of the sample's first i scores, with a column for each replicate."""
    if sample.binned is None or sample.binned_before is None:
        return _running_sums(weights, sum_type)

    if sample.images <= _MOST_IMAGES_UNBINNED:
        bins, groups = sample.binned.nonzero()
        group_of_image = groups.repeat(sample.binned[bins, groups])
        return _running_sums(weights[group_of_image], sum_type).take(sample.images_before, axis=0)

    # Only floats are multiplied quickly, and they hold these whole numbers exactly.
    running: Sums = (sample.binned_before @ weights.astype(float)).astype(sum_type)
    return running


def _running_sums(weights: Weights, sum_type: np.dtype[np.unsignedinteger]) -> Sums:
    """Row i is the sum of the first i rows."""
    running = np.zeros((len(weights) + 1, weights.shape[1]), sum_type)
    running[1:] = weights
    # No sum overflows its type, so one addition of 64-bit words adds up several replicates at once.
    words = running.view(np.uint64)
    for start in range(0, len(words), _ROWS_SUMMED_AT_ONCE):
        # These rows stay in the cache, and the last of them is the first of the next round.
        rows = words[start : start + _ROWS_SUMMED_AT_ONCE + 1]
        np.add.accumulate(rows, axis=0, out=rows)
    return running
