"""Whether some images have more errors than others by more than chance explains."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, betaln

from raypad._metrics.curve import Floats

# So many standard deviations into a tail, its terms no longer add anything.
_DEVIATIONS_SUMMED = 20


class Errors(NamedTuple):
    """A rate of errors, and how many independent images it rests on. That need not be a whole number."""

    rate: float
    images: float

    @property
    def wrong(self) -> float:
        return self.rate * self.images

    def lower_limit(self) -> float:
        """Of Clopper and Pearson's 95% interval."""
        return float(betaincinv(self.wrong, self.images - self.wrong + 1, 0.025)) if self.rate else 0.0


def deviations(some: Errors, others: Errors) -> float:
    """By how many standard errors the first rate exceeds the second. It is quick, and rough for small counts."""
    if some.rate <= others.rate:
        return 0.0
    shared_rate = (some.wrong + others.wrong) / (some.images + others.images)
    variance = shared_rate * (1 - shared_rate) * (1 / some.images + 1 / others.images)
    return (some.rate - others.rate) / math.sqrt(variance)


def chance_of_excess(some: Errors, others: Errors) -> float:
    """The p-value of Fisher's exact test, one-sided. It is 1 unless the first rate is the higher."""
    if some.rate <= others.rate:
        return 1.0
    errors = some.wrong + others.wrong
    most_extra = min(some.images - some.wrong, others.wrong, _DEVIATIONS_SUMMED * math.sqrt(errors))
    as_many_or_more = some.wrong + np.arange(math.ceil(most_extra) + 1, dtype=np.float64)
    log_ways = _log_choose(some.images, as_many_or_more) + _log_choose(others.images, errors - as_many_or_more)
    log_all_ways = _log_choose(some.images + others.images, np.array(errors))
    return float(np.exp(log_ways - log_all_ways).sum())


def _log_choose(total: float, chosen: Floats) -> Floats:
    logs: Floats = -math.log(total + 1) - betaln(total - chosen + 1, chosen + 1)
    return logs
