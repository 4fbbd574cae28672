"""Thresholds that are not finite: JSON has null for them, and yet they can be applied again."""

import json
import math

import numpy as np
import pytest

from raypad._metrics.thresholds import threshold_value
from raypad.metrics import rates
from raypad.results import Result

NAN = math.nan
LABELS = ["real", "real", "real", "print", "print"]

# Scores for LABELS, what higher means, a threshold's name, and its value.
INFINITE_THRESHOLDS = [
    pytest.param([1, NAN, NAN, 2, NAN], "attack", "eer", math.inf, id="rejects only failures"),
    pytest.param([1, 2, 3, 4, 5], "bona_fide", "bpcer10", math.inf, id="accepts nothing"),
    pytest.param([NAN, NAN, NAN, NAN, 1], "bona_fide", "apcer_at_bpcer0.1", -math.inf, id="accepts everything"),
]


def stored_json(scores, higher):
    return rates(scores, LABELS, higher=higher, bpcer=0.1, bootstrap=0).model_dump_json()


@pytest.mark.parametrize(("scores", "higher", "name", "value"), INFINITE_THRESHOLDS)
def test_an_infinite_threshold_is_stored_as_null_beside_its_sign(scores, higher, name, value):
    result = Result.model_validate_json(stored_json(scores, higher))
    point = result.overall.pooled.points[name]
    assert result.thresholds[name].value is None
    assert point.threshold is None
    assert float(point.infinity) == value
    assert threshold_value(result, name) == value


@pytest.mark.parametrize(("scores", "higher", "name", "value"), INFINITE_THRESHOLDS)
def test_the_sign_is_worked_out_for_a_run_that_did_not_store_it(scores, higher, name, value):
    stored = json.loads(stored_json(scores, higher))
    del stored["thresholds"][name]["infinity"]
    assert threshold_value(Result.model_validate(stored), name) == value


def test_a_finite_threshold_has_no_infinity():
    result = rates([1, 2, 3, 4, 5], LABELS, bootstrap=0)
    assert result.thresholds["eer"].infinity is None
    assert threshold_value(result, "eer") == 4


@pytest.mark.parametrize("higher", ["attack", "bona_fide"])
def test_every_point_has_the_errors_that_its_threshold_gives_however_many_images_fail(higher):
    random = np.random.default_rng(0)
    for _ in range(40):
        scores = random.integers(0, 4, 8).astype(float)
        scores[random.random(8) < random.random()] = np.nan
        labels = ["bona_fide"] * 4 + ["print"] * 4
        overall = rates(scores, labels, higher=higher, ap=[1], bpcer=[0.1, 0.5], bootstrap=0).overall
        for name, point in overall.pooled.points.items():
            assert (point.apcer, point.bpcer) == (overall.at[name].apcer, overall.at[name].bpcer), name


def test_a_bpcer_that_failed_images_put_out_of_reach_is_noted():
    overall = rates([np.nan, 0.1, 0.9, 0.8], ["real", "real", "print", "print"], bpcer=[0.1, 0.5], bootstrap=0).overall
    (note,) = [note for note in overall.notes if note.startswith("No threshold")]
    assert "reaches a BPCER of 10%" in note
    assert "1 of 2 bona fide" in note
    assert overall.pooled.values()["apcer_at_bpcer0.1"] == 1
