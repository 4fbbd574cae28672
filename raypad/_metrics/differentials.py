"""How unevenly one threshold treats the slices of a breakdown."""

import math
from collections.abc import Sequence
from itertools import pairwise

from raypad.results import AtThreshold, Differential


def differential(slices: Sequence[AtThreshold]) -> Differential | None:
    """FDR and GARBE, with both kinds of error weighted alike. Each kind is compared among the slices that have it."""
    apcers = [rates.apcer for rates in slices if rates.apcer is not None]
    bpcers = [rates.bpcer for rates in slices if rates.bpcer is not None]
    if len(apcers) < 2 or len(bpcers) < 2:
        return None
    sum_of_ranges = max(apcers) - min(apcers) + max(bpcers) - min(bpcers)
    return Differential(fdr=1 - sum_of_ranges / 2, garbe=(_gini(apcers) + _gini(bpcers)) / 2)


def _gini(rates: Sequence[float]) -> float:
    """The Gini coefficient, times n / (n - 1) so that it can reach 1."""
    total = math.fsum(rates)
    if total == 0:
        return 0.0
    # The sum of the gaps of all pairs. A step between neighbours is part of the gap of each pair that lies across it.
    steps = []
    for count_below, (lower, higher) in enumerate(pairwise(sorted(rates)), start=1):
        pairs_across = count_below * (len(rates) - count_below)
        steps.append((higher - lower) * pairs_across)
    return math.fsum(steps) / ((len(rates) - 1) * total)
