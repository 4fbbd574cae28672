"""95% confidence intervals: of a count of errors, and of a rate whose bootstrap replicates are known."""

import math
from functools import lru_cache

import numpy as np
from scipy.special import betaincinv, ndtr, stdtrit

from raypad._metrics.curve import Floats

Interval = tuple[float, float]

_TAIL = 0.025


# Thousands of small slices ask about the same few counts.
@lru_cache(maxsize=16_384)
def binomial_interval(errors: int, total: int) -> Interval:
    """Clopper and Pearson's interval for `errors` in `total` independent trials."""
    low = 0.0
    high = 1.0
    if errors > 0:
        low = float(betaincinv(errors, total - errors + 1, _TAIL))
    if errors < total:
        high = float(betaincinv(errors + 1, total - errors, 1 - _TAIL))
    return low, high


def unseen_share(trials: float) -> float:
    """The highest rate of errors at which so many independent trials could plausibly all pass without one."""
    return -math.expm1(math.log(_TAIL) / trials)


def clustered_intervals(rates: Floats, effective_sizes: Floats, images: Floats, subjects: Floats) -> Floats:
    """For rates of errors among images of fewer subjects, after Korn and Graubard. The last axis has the two limits.

    Each is Clopper and Pearson's interval for its effective number of images, which is lowered further because few
    subjects understate their variance. It always reaches as far as it would with no errors, or with only errors.
    """
    few_subjects = (stdtrit(np.maximum(images - 1, 1), _TAIL) / stdtrit(np.maximum(subjects - 1, 1), _TAIL)) ** 2
    sizes = np.maximum(effective_sizes * few_subjects, subjects)
    wrong = sizes * rates
    right = sizes * (1 - rates)
    lows = np.where(wrong > 0, betaincinv(wrong, right + 1, _TAIL), 0)
    highs = np.where(right > 0, betaincinv(wrong + 1, right, 1 - _TAIL), 1)
    all_fail = _TAIL ** (1 / subjects)
    return np.stack([np.minimum(lows, all_fail), np.maximum(highs, 1 - all_fail)], axis=-1)


def percentile_interval(estimate: float, replicates: Floats, subjects: int) -> Interval | None:
    """The middle of the replicates that are not NaN, stretched if need be to hold the estimate.

    None where there is too little to resample.
    """
    ordered = np.sort(replicates)
    ordered = ordered[: ordered.searchsorted(np.nan)]  # NaN sorts last.
    if subjects < 2 or len(ordered) < 2:
        return None
    tail = _widened_tail(subjects)
    low = _quantile(ordered, tail)
    high = _quantile(ordered, 1 - tail)
    return min(low, estimate), max(high, estimate)


@lru_cache(maxsize=4096)
def _widened_tail(subjects: int) -> float:
    """The share of replicates to leave out on each side. Few subjects understate their variance, hence Student's t."""
    deviations = stdtrit(subjects - 1, _TAIL) * math.sqrt(subjects / (subjects - 1))
    return float(ndtr(deviations))


def _quantile(ordered: Floats, share: float) -> float:
    """What `np.quantile` gives, to the last bit, without the overhead that thousands of slices would multiply."""
    position = (len(ordered) - 1) * share
    index = math.floor(position)
    fraction = position - index
    below = float(ordered[index])
    above = float(ordered[min(index + 1, len(ordered) - 1)])
    if fraction < 0.5:
        return below + (above - below) * fraction
    return above - (above - below) * (1 - fraction)
