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


def rate_interval(estimate: float, replicates: Floats, *, subjects: int, trials: int) -> Interval | None:
    """The percentile interval of an error rate.

    Resampling cannot move a rate of 0 or 1, so those get the binomial bound of `trials` independent tries.
    """
    interval = percentile_interval(estimate, replicates, subjects)
    if interval is None:
        return None
    low = max(interval[0], 0.0)
    high = min(interval[1], 1.0)
    _, bound = binomial_interval(0, trials)
    if estimate == 0:
        high = max(high, bound)
    if estimate == 1:
        low = min(low, 1 - bound)
    return low, high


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
