import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raypad._metrics.keys import OVERALL
from raypad._reporting import plots
from raypad._reporting.leaderboard import entries_of, leaderboards_of
from raypad._store.runs import load_run
from raypad.metrics import MetricsConfig, metrics


def test_a_thinned_curve_keeps_to_the_true_one_out_to_the_last_image(tmp_path):
    count = 300_000
    random = np.random.default_rng(0)
    genuine, attacks = np.sort(random.standard_t(3, count)), np.sort(random.normal(3, 1, count))
    pq.write_table(
        pa.table({"score": np.r_[genuine, attacks], "label": np.repeat([0, 1], count)}), tmp_path / "a.parquet"
    )
    metrics(MetricsConfig(scores=tmp_path / "a.parquet", out=tmp_path / "store", tracking=False, bootstrap=0))
    (board,) = leaderboards_of(entries_of([load_run(str(tmp_path / "store"))]))

    trace = board.entries[0].detail.overall.pooled
    cuts = np.r_[np.union1d(genuine, attacks), np.inf]
    true = np.c_[attacks.searchsorted(cuts), count - genuine.searchsorted(cuts)]
    assert set(zip(trace.attacks_accepted, trace.bona_fide_rejected, strict=True)) <= set(map(tuple, true.tolist()))
    assert len(trace.attacks_accepted) < 600
    assert {0, 1, 2} <= set(trace.attacks_accepted) & set(trace.bona_fide_rejected)

    scale, drawn = plots.scale_for(board, "normal"), plots.det_of_models(board, OVERALL, "normal").lines[0].points
    assert scale([1 / count])[0] > 0
    tails = scale(true[(true.min(1) < 200) & (true.min(1) > 0)][::97] / count)
    assert np.abs(tails[:, None] - drawn).max(2).min(1).max() < 0.015
