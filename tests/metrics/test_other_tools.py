"""Cross-checks against scikit-learn, pyeer and bob.measure."""

import json
import os
import subprocess

import numpy as np
import pytest

from raypad.metrics import MetricsConfig, metrics, rates

pytestmark = pytest.mark.slow


def case(seed):
    """Bona fide and attack scores, with higher meaning bona fide."""
    random = np.random.default_rng(seed)
    steps = (2, 20, 1e9)[seed % 3]
    return [(np.round(random.normal(mean, 1, random.integers(20, 400)) * steps) / steps).tolist() for mean in (1.5, 0)]


def ours(genuine, attacks, convention):
    labels = ["real"] * len(genuine) + ["print"] * len(attacks)
    return rates(genuine + attacks, labels, higher="bona_fide", convention=convention, bootstrap=0).overall.pooled


@pytest.mark.parametrize("seed", range(12))
def test_scikit_learn(seed):
    from sklearn.metrics import roc_auc_score, roc_curve

    genuine, attacks = case(seed)
    truth, found = [1] * len(genuine) + [0] * len(attacks), ours(genuine, attacks, "raypad")
    apcer, accepted, _ = roc_curve(truth, genuine + attacks, drop_intermediate=False)
    assert found.auc == pytest.approx(roc_auc_score(truth, genuine + attacks), abs=1e-12)
    assert found.bpcer20 == pytest.approx(1 - accepted[apcer <= 1 / 20].max(), abs=1e-12)
    assert found.eer == pytest.approx(np.interp(0, apcer + accepted - 1, apcer), abs=1e-12)


@pytest.mark.parametrize("seed", range(24))
def test_pyeer(seed):
    from pyeer.eer_stats import calculate_roc, get_eer_values, get_fmr_op

    genuine, attacks = case(seed)
    _, fmr, fnmr = calculate_roc(genuine, attacks)
    found = ours(genuine, attacks, "pyeer")
    assert found.eer == pytest.approx(get_eer_values(fmr, fnmr)[-1], abs=1e-12)
    for ap in (10, 20, 100):
        assert found.values()[f"bpcer{ap}"] == pytest.approx(get_fmr_op(fmr, fnmr, 1 / ap)[1], abs=1e-12)


_BOB = """
import json, sys
import numpy as np
from bob.measure import eer, far_threshold, farfrr
for line in sys.stdin:
    genuine, attacks = map(np.array, json.loads(line))
    at = [farfrr(attacks, genuine, far_threshold(attacks, genuine, 1 / ap))[1] for ap in (10, 20, 100)]
    print(json.dumps([eer(attacks, genuine), *at]))
"""


def test_bob_measure():
    if not (python := os.environ.get("BOB_PYTHON")):
        pytest.skip("bob.measure needs NumPy 1: set BOB_PYTHON to a Python that has it")
    cases = [case(seed) for seed in range(24)]
    answers = subprocess.check_output([python, "-c", _BOB], input="\n".join(map(json.dumps, cases)), text=True)
    for scores, theirs in zip(cases, answers.splitlines(), strict=True):
        found = ours(*scores, "bob")
        assert [found.eer, found.bpcer10, found.bpcer20, found.bpcer100] == pytest.approx(json.loads(theirs), abs=1e-12)


@pytest.mark.parametrize(
    ("convention", "eer", "bpcer100"), [("raypad", 11.98, 89.33), ("bob", 11.99, 90.67), ("pyeer", 11.82, 88.67)]
)
def test_each_tools_figures_for_trufor(shared, convention, eer, bpcer100):
    data = shared / "data" / "fantasyid"
    files = {"scores": data / "trufor-test.csv", "labels": data / "labels-test.csv"}
    (result,) = metrics(MetricsConfig(**files, higher="bona_fide", convention=convention, bootstrap=0)).results
    assert (round(100 * result.overall.pooled.eer, 2), round(100 * result.overall.pooled.bpcer100, 2)) == (
        eer,
        bpcer100,
    )
    assert f"convention:{convention}" in result.signature
