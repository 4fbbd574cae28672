"""Cross-checks against scikit-learn, pyeer and bob.measure."""

import json
import os
import subprocess

import numpy as np
import pytest

from raypad.metrics import MetricsConfig, metrics, rates

pytestmark = pytest.mark.slow


def random_case(seed):
    """Bona fide and attack scores, with higher meaning bona fide."""
    random = np.random.default_rng(seed)
    steps_per_unit = (2, 20, 1e9)[seed % 3]

    def draw(mean):
        scores = random.normal(mean, 1, size=random.integers(20, 400))
        return (np.round(scores * steps_per_unit) / steps_per_unit).tolist()

    return draw(1.5), draw(0)


def pooled_rates(bona_fide, attacks, convention):
    labels = ["real"] * len(bona_fide) + ["print"] * len(attacks)
    return rates(bona_fide + attacks, labels, higher="bona_fide", convention=convention, bootstrap=0).overall.pooled


@pytest.mark.parametrize("seed", range(12))
def test_scikit_learn(seed):
    from sklearn.metrics import roc_auc_score, roc_curve

    bona_fide, attacks = random_case(seed)
    truth = [1] * len(bona_fide) + [0] * len(attacks)
    pooled = pooled_rates(bona_fide, attacks, "raypad")
    apcer, accepted, _ = roc_curve(truth, bona_fide + attacks, drop_intermediate=False)
    assert pooled.auc == pytest.approx(roc_auc_score(truth, bona_fide + attacks), abs=1e-12)
    assert pooled.bpcer20 == pytest.approx(1 - accepted[apcer <= 1 / 20].max(), abs=1e-12)
    assert pooled.eer == pytest.approx(np.interp(0, apcer + accepted - 1, apcer), abs=1e-12)


@pytest.mark.parametrize("seed", range(24))
def test_pyeer(seed):
    from pyeer.eer_stats import calculate_roc, get_eer_values, get_fmr_op

    bona_fide, attacks = random_case(seed)
    _, fmr, fnmr = calculate_roc(bona_fide, attacks)
    pooled = pooled_rates(bona_fide, attacks, "pyeer")
    assert pooled.eer == pytest.approx(get_eer_values(fmr, fnmr)[-1], abs=1e-12)
    for ap in (10, 20, 100):
        assert pooled.values()[f"bpcer{ap}"] == pytest.approx(get_fmr_op(fmr, fnmr, 1 / ap)[1], abs=1e-12)


_BOB = """
import json, sys
import numpy as np
from bob.measure import eer, far_threshold, farfrr
for line in sys.stdin:
    bona_fide, attacks = map(np.array, json.loads(line))
    rates = [eer(attacks, bona_fide)]
    for ap in (10, 20, 100):
        _, bpcer = farfrr(attacks, bona_fide, far_threshold(attacks, bona_fide, 1 / ap))
        rates.append(bpcer)
    print(json.dumps(rates))
"""


def test_bob_measure():
    python = os.environ.get("BOB_PYTHON")
    if not python:
        pytest.skip("bob.measure needs NumPy 1: set BOB_PYTHON to a Python that has it")
    cases = [random_case(seed) for seed in range(24)]
    lines = "\n".join(map(json.dumps, cases))
    uncompiled = os.environ | {"NUMBA_DISABLE_JIT": "1"}  # Compiling takes longer than these few cases.
    answers = subprocess.check_output([python, "-c", _BOB], input=lines, env=uncompiled, text=True)
    for scores, theirs in zip(cases, answers.splitlines(), strict=True):
        pooled = pooled_rates(*scores, "bob")
        assert [pooled.eer, pooled.bpcer10, pooled.bpcer20, pooled.bpcer100] == pytest.approx(
            json.loads(theirs), abs=1e-12
        )


@pytest.mark.parametrize(
    ("convention", "eer", "bpcer100"), [("raypad", 11.98, 89.33), ("bob", 11.99, 90.67), ("pyeer", 11.82, 88.67)]
)
def test_each_tools_figures_for_trufor(shared, convention, eer, bpcer100):
    data = shared / "data" / "fantasyid"
    files = {"scores": data / "trufor-test.csv", "labels": data / "labels-test.csv"}
    (result,) = metrics(MetricsConfig(**files, higher="bona_fide", convention=convention, bootstrap=0)).results
    assert round(100 * result.overall.pooled.eer, 2) == eer
    assert round(100 * result.overall.pooled.bpcer100, 2) == bpcer100
    assert f"convention:{convention}" in result.signature
