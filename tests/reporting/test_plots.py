"""A curve of 600,000 images is thinned for drawing, and keeps to the true one."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raypad._metrics.keys import OVERALL
from raypad._reporting import plots
from raypad._reporting.leaderboard import entries_of, leaderboards_of
from raypad._store.runs import load_run
from raypad.metrics import MetricsConfig, metrics

PER_CLASS = 300_000


@pytest.fixture(scope="module")
def sorted_scores():
    """Of bona fide images, and of attacks."""
    random = np.random.default_rng(0)
    return np.sort(random.standard_t(3, PER_CLASS)), np.sort(random.normal(3, 1, PER_CLASS))


@pytest.fixture(scope="module")
def true_curve(sorted_scores):
    """A row for each threshold: the attacks that it accepts, and the bona fide images that it rejects."""
    bona_fide, attacks = sorted_scores
    thresholds = np.append(np.union1d(bona_fide, attacks), np.inf)
    return np.column_stack([attacks.searchsorted(thresholds), PER_CLASS - bona_fide.searchsorted(thresholds)])


@pytest.fixture(scope="module")
def leaderboard(sorted_scores, tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    table = pa.table({"score": np.concatenate(sorted_scores), "label": np.repeat([0, 1], PER_CLASS)})
    pq.write_table(table, folder / "a.parquet")
    metrics(MetricsConfig(scores=folder / "a.parquet", out=folder / "store", tracking=False, bootstrap=0))
    (only,) = leaderboards_of(entries_of([load_run(str(folder / "store"))]))
    return only


def test_a_few_true_points_are_kept_out_to_the_last_image(leaderboard, true_curve):
    trace = leaderboard.entries[0].detail.overall.pooled
    assert len(trace.attacks_accepted) < 600
    assert {0, 1, 2} <= set(trace.attacks_accepted) & set(trace.bona_fide_rejected)

    # A point as one number, so that numpy can look it up.
    kept_points = np.array(trace.attacks_accepted) * (PER_CLASS + 1) + trace.bona_fide_rejected
    true_points = true_curve[:, 0] * (PER_CLASS + 1) + true_curve[:, 1]
    assert np.isin(kept_points, true_points).all()


def test_the_drawn_line_follows_both_tails(leaderboard, true_curve):
    scale = plots.scale_for(leaderboard, "normal")
    assert scale([1 / PER_CLASS])[0] > 0

    (line,) = plots.det_of_models(leaderboard, OVERALL, "normal").lines
    fewer_errors = true_curve.min(axis=1)
    tails = true_curve[(fewer_errors > 0) & (fewer_errors < 200)]
    sampled = scale(tails[::97] / PER_CLASS)
    distances = np.abs(sampled[:, None] - line.points).max(axis=2)
    assert distances.min(axis=1).max() < 0.015
