import numpy as np
import pytest

from benchmarks.coverage import Design, coverage
from raypad._datasets import tables
from raypad._reduction import resample
from raypad.metrics import MetricsConfig, metrics, rates
from tests.support.data import random_scores, write_csv


def columns(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


def width(result, rate="eer"):
    low, high = result.overall.pooled.intervals[rate]
    return high - low


@pytest.mark.slow
def test_95_percent_intervals_cover_about_95_percent():
    found = coverage(Design(subjects=150, frames=4), trials=200, replicates=300)
    assert all(0.9 <= found[rate] <= 0.99 for rate in ("eer", "bpcer10", "av_rank")), found


def test_frames_of_one_card_are_resampled_together():
    random = np.random.default_rng(0)
    card = np.repeat(np.arange(20), 50)
    table = {"score": random.normal(np.arange(20) % 2)[card] + random.normal(0, 0.1, 1000), "label": card % 2}
    by_image, by_card = rates(table), rates(table | {"subject": card})
    assert (by_image.resampling.over, by_card.resampling.over) == ("images", "subjects")
    assert width(by_card) > 4 * width(by_image)


def test_the_seed_alone_settles_an_interval(monkeypatch):
    rows = random_scores(400)
    first = rates(columns(rows), bootstrap=100).overall.pooled.intervals
    assert rates(columns(rows), bootstrap=100, seed=1).overall.pooled.intervals != first
    monkeypatch.setattr(tables, "PART_ROWS", 70)
    assert rates(columns(rows[::-1]), bootstrap=100).overall.pooled.intervals == first


def test_no_errors_gives_a_binomial_bound():
    result = rates(np.arange(200), ["real"] * 100 + ["print"] * 100)
    assert result.overall.pooled.intervals["bpcer10"] == pytest.approx((0, 1 - 0.025**0.01))


def test_grouping_for_large_inputs_gives_much_the_same_interval(monkeypatch):
    table = columns(random_scores(20_000))
    plain = rates(table, by=[], bootstrap=400)
    monkeypatch.setattr(resample, "GROUPED_FROM_ROWS", 1000)
    grouped = rates(table, by=[], bootstrap=400)
    assert grouped.resampling.grouped
    assert grouped.overall.pooled.eer == plain.overall.pooled.eer
    for rate in ("eer", "bpcer10", "av_rank"):
        assert width(grouped, rate) == pytest.approx(width(plain, rate), rel=0.25)


def test_pairing_finds_a_gap_that_overlapping_intervals_hide(tmp_path):
    shifts = {"a": 1.6, "b": 1.5, "twin": 1.5}
    files = [write_csv(tmp_path / f"{name}.csv", random_scores(2000, shift=each)) for name, each in shifts.items()]
    run = metrics(MetricsConfig(scores=files, by=[]))
    a, b, _ = (result.overall.pooled.intervals["av_rank"] for result in run.results)
    gaps = {(each.model, each.other): each for each in run.comparisons if each.rate == "av_rank"}
    assert a[1] > b[0]
    assert gaps["a", "b"].significant
    assert (gaps["b", "twin"].significant, gaps["b", "twin"].interval) == (False, (0, 0))
    assert [result.rank for result in run.results] == [1, 2, 2]
