"""Intervals do not contradict each other, on small and odd inputs too."""

from itertools import pairwise

import numpy as np
import pytest

from benchmarks.coverage import Design
from raypad._metrics.intervals import binomial_interval
from raypad._reduction import resample
from raypad.metrics import rates

BY_RISING_AP = ("bpcer5", "bpcer10", "bpcer20", "bpcer50", "bpcer100")


def odd_table(seed):
    """Of any quality, with ties, failures and species that lack some subjects."""
    random = np.random.default_rng(seed)
    design = Design(
        subjects=int(random.integers(8, 40)),
        frames=int(random.choice([1, 3, 12])),
        separations=tuple(random.uniform(-1, 7, random.integers(1, 4))),
        subject_share=random.uniform(0, 1),
        unequal_frames=bool(seed % 2),
    )
    table = design.draw(seed)
    table["score"] = table["score"].round(random.choice([0, 1, 9]))
    table["score"][random.random(len(table["score"])) < random.choice([0, 0.05])] = np.nan
    is_kept = (table["label"] != "species1") | (table["subject"] < 5)
    return {name: column[is_kept] for name, column in table.items()}


def check_view(view):
    for name, (low, high) in view.intervals.items():
        assert 0 <= low <= view.values()[name] <= high <= 1, name
    for end in (0, 1):
        limits = {name: interval[end] for name, interval in view.intervals.items()}
        assert all(limits[looser] <= limits[stricter] for looser, stricter in pairwise(BY_RISING_AP))
        weighted_mean = 0.2 * limits["bpcer10"] + 0.3 * limits["bpcer20"] + 0.5 * limits["bpcer100"]
        assert limits["av_rank"] == pytest.approx(weighted_mean)


@pytest.mark.parametrize("is_grouped", [False, True], ids=["by subject", "grouped"])
def test_limits_are_in_the_order_of_their_rates(monkeypatch, is_grouped):
    if is_grouped:
        monkeypatch.setattr(resample, "GROUPED_FROM_ROWS", 0)
    for seed in range(30):
        overall = rates(odd_table(seed), by=[], ap=[5, 50], bootstrap=60, seed=seed).overall
        for view in (overall.pooled, overall.worst_species, *overall.species.values()):
            check_view(view)
        for species in overall.species.values():
            for name, interval in species.intervals.items():
                assert np.all(np.array(overall.worst_species.intervals[name]) >= np.array(interval) - 1e-15)
        for errors in overall.at.values():
            for counts in (errors.attacks, errors.bona_fide, *errors.species_counts.values()):
                low, high = counts.interval
                binomial_low, binomial_high = binomial_interval(counts.errors, counts.total)
                assert 0 <= low <= binomial_low + 1e-12
                assert binomial_high - 1e-12 <= high <= 1


@pytest.mark.parametrize("seed", range(4))
def test_one_more_error_never_lowers_an_upper_limit(seed):
    table = Design(frames=4, separations=(12.0,)).draw(seed)
    bona_fide_rows = np.random.default_rng(seed).permutation(np.flatnonzero(table["label"] == "bona_fide"))
    limits = []
    for row in bona_fide_rows[:6]:
        intervals = rates(table, by=[], bootstrap=200, seed=seed).overall.pooled.intervals
        limits.append([high for _, high in intervals.values()])
        table["score"][row] = 100
    steps = np.diff(limits, axis=0)
    assert (steps >= 0).all()
    assert (steps[0] < 0.03).all()  # No jump at the first error, which is 1 in 80.
    assert (steps.sum(axis=0) > 0).all()


@pytest.mark.parametrize("is_grouped", [False, True], ids=["by subject", "grouped"])
def test_the_overall_intervals_do_not_depend_on_the_slices(monkeypatch, is_grouped):
    if is_grouped:
        monkeypatch.setattr(resample, "GROUPED_FROM_ROWS", 0)
        monkeypatch.setattr(resample, "_MOST_COUNTERS", 256 * 1024)
    table = Design(subjects=300, frames=4, separations=(2.0, 3.0)).draw(0)
    table["device"] = table["subject"] % 30
    whole = rates(table, by=[], bootstrap=100)
    assert rates(table, by=["device"], bootstrap=100).overall == whole.overall


@pytest.mark.parametrize("subjects", [20, 5000])
def test_grouping_keeps_the_number_of_subjects_that_bounds_a_rate_of_zero(monkeypatch, subjects):
    monkeypatch.setattr(resample, "GROUPED_FROM_ROWS", 0)
    result = rates(Design(subjects=subjects, frames=2, separations=(20.0,)).draw(0), by=[], bootstrap=20)
    assert result.overall.pooled.intervals["eer"] == pytest.approx(binomial_interval(0, subjects), rel=0.15)
