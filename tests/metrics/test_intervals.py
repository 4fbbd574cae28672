"""Confidence intervals, and paired comparisons of models."""

import numpy as np
import pytest

from benchmarks.coverage import Design, coverage
from raypad._datasets import tables
from raypad._metrics.intervals import percentile_interval
from raypad._reduction import resample
from raypad.metrics import MetricsConfig, metrics, rates
from tests.support.data import random_scores, write_csv


def as_columns(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


def width(result, rate="eer"):
    low, high = result.overall.pooled.intervals[rate]
    return high - low


@pytest.mark.slow
def test_95_percent_intervals_cover_about_95_percent():
    found = coverage(Design(subjects=150, frames=4), range(200), replicates=300)["pooled"]
    assert all(0.9 <= found[rate].share <= 0.99 for rate in ("eer", "bpcer10", "av_rank")), found


def test_frames_of_one_card_are_resampled_together():
    random = np.random.default_rng(0)
    cards = np.repeat(np.arange(20), 50)
    card_scores = random.normal(np.arange(20) % 2)
    table = {"score": card_scores[cards] + random.normal(0, 0.1, len(cards)), "label": cards % 2}
    by_image = rates(table)
    by_card = rates(table | {"subject": cards})
    assert by_image.resampling.over == "images"
    assert by_card.resampling.over == "subjects"
    assert width(by_card) > 4 * width(by_image)


def test_the_seed_alone_settles_an_interval(monkeypatch):
    rows = random_scores(400)
    first = rates(as_columns(rows), bootstrap=100).overall.pooled.intervals
    assert rates(as_columns(rows), bootstrap=100, seed=1).overall.pooled.intervals != first
    monkeypatch.setattr(tables, "PART_ROWS", 70)
    assert rates(as_columns(rows[::-1]), bootstrap=100).overall.pooled.intervals == first


def test_no_errors_gives_a_binomial_bound():
    result = rates(np.arange(200), ["real"] * 100 + ["print"] * 100)
    assert result.overall.pooled.intervals["bpcer10"] == pytest.approx((0, 1 - 0.025**0.01))


def test_grouping_for_large_inputs_gives_much_the_same_interval(monkeypatch):
    table = as_columns(random_scores(20_000))
    plain = rates(table, by=[], bootstrap=400)
    monkeypatch.setattr(resample, "GROUPED_FROM_ROWS", 1000)
    grouped = rates(table, by=[], bootstrap=400)
    assert grouped.resampling.grouped
    assert grouped.overall.pooled.eer == plain.overall.pooled.eer
    for rate in ("eer", "bpcer10", "av_rank"):
        assert width(grouped, rate) == pytest.approx(width(plain, rate), rel=0.25)


def test_pairing_finds_a_gap_that_overlapping_intervals_hide(tmp_path):
    shifts = {"a": 1.6, "b": 1.5, "twin": 1.5}
    files = [write_csv(tmp_path / f"{name}.csv", random_scores(2000, shift=shift)) for name, shift in shifts.items()]
    run = metrics(MetricsConfig(scores=files, by=[]))
    _, best_upper_end = run.results[0].overall.pooled.intervals["av_rank"]
    second_lower_end, _ = run.results[1].overall.pooled.intervals["av_rank"]
    gaps = {(gap.model, gap.other): gap for gap in run.comparisons if gap.rate == "av_rank"}
    assert best_upper_end > second_lower_end
    assert gaps["a", "b"].significant
    assert not gaps["b", "twin"].significant
    assert gaps["b", "twin"].interval == (0, 0)
    assert [result.rank for result in run.results] == [1, 2, 2]


def test_models_that_were_resampled_differently_are_not_paired(tmp_path):
    rows = random_scores(80)
    with_subjects = write_csv(tmp_path / "a.csv", rows)
    without_subjects = write_csv(tmp_path / "b.csv", [row | {"subject": ""} for row in rows])
    run = metrics(MetricsConfig(scores=[with_subjects, without_subjects], by=[], bootstrap=20))
    assert [result.rank for result in run.results] == [1, 1]
    assert run.comparisons == []


def test_with_very_many_subjects_an_interval_is_the_middle_95_percent_of_the_replicates_that_exist():
    replicates = np.random.default_rng(0).normal(size=333)
    replicates[::7] = np.nan
    expected = np.nanquantile(replicates, [0.025, 0.975])
    assert percentile_interval(0.0, replicates, subjects=10**9) == pytest.approx(expected, abs=1e-6)


def test_twenty_subjects_with_few_frames_still_cover_the_strictest_rate():
    """The replicates alone hold this BPCER100 about two times in three."""
    found = coverage(Design(frames=2), range(60), replicates=200)["pooled"]
    assert found["bpcer100"].share >= 0.93
    assert found["eer"].width < 0.3


@pytest.mark.parametrize(("subjects", "is_noted"), [(20, True), (400, False)])
def test_attacks_of_too_few_subjects_are_noted_however_many_frames_they_have(subjects, is_noted):
    table = Design(subjects=subjects, frames=2000 // subjects, subject_share=0.999).draw(0)
    notes = rates(table, by=[], bootstrap=20).overall.notes
    assert any("may be too narrow" in note and "BPCER100" in note for note in notes) == is_noted


def test_a_species_is_named_if_only_its_own_intervals_may_be_too_narrow():
    result = rates(np.arange(700), ["real"] * 100 + ["print"] * 450 + ["screen"] * 150, bootstrap=20)
    (note,) = result.overall.notes
    assert "BPCER100, AV_rank of the species 'screen':" in note


def test_at_a_fixed_threshold_copies_of_an_image_are_no_more_evidence_than_one():
    table = Design(subjects=40, frames=1).draw(0)
    copied = {name: column.repeat(30) for name, column in table.items()}
    once = rates(table, threshold=["1"], bootstrap=20).overall.at["given"]
    often = rates(copied, threshold=["1"], bootstrap=20).overall.at["given"]
    assert often.attacks.errors == 30 * once.attacks.errors > 0
    assert often.attacks.interval == pytest.approx(once.attacks.interval)
    assert often.bona_fide.interval == pytest.approx(once.bona_fide.interval)
