from itertools import product

import numpy as np
import pytest

from raypad._metrics.differentials import differential
from raypad._metrics.thresholds import at_threshold


def gini_over_all_pairs(rates):
    gaps = sum(abs(first - second) for first, second in product(rates, rates))
    return gaps / (2 * (len(rates) - 1) * sum(rates))


def test_garbe_is_the_mean_of_the_gini_coefficients_over_all_pairs_of_slices():
    accepted_counts = np.random.default_rng(0).integers(0, 11, (40, 2)).tolist()
    slices = [at_threshold((bona_fide, 10), {"print": (prints, 10)}) for bona_fide, prints in accepted_counts]
    apcer_gini = gini_over_all_pairs([rates.apcer for rates in slices])
    bpcer_gini = gini_over_all_pairs([rates.bpcer for rates in slices])
    assert differential(slices).garbe == pytest.approx((apcer_gini + bpcer_gini) / 2, abs=1e-12)


def test_slices_that_are_treated_alike_have_a_garbe_of_exactly_zero():
    slices = [at_threshold((2, 3), {"print": (1, 7)})] * 5
    assert differential(slices).garbe == 0
