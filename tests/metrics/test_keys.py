from fractions import Fraction

import pytest

from raypad._metrics.keys import RateKey, RateKind, ThresholdKey, ThresholdKind


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("eer", RateKey(RateKind.EER)),
        ("av_rank", RateKey(RateKind.AV_RANK)),
        ("bpcer100", RateKey.bpcer_at(100)),
        ("bpcer10/3", RateKey.bpcer_at(Fraction(10, 3))),
        ("apcer_at_bpcer0.01", RateKey.apcer_at(Fraction(1, 100))),
        ("apcer_at_bpcer1e-05", RateKey.apcer_at(Fraction(1, 100_000))),
        ("apcer_at_bpcer0.0", RateKey.apcer_at(Fraction(0))),
    ],
)
def test_a_rate_is_written_and_read_under_its_stored_name(name, key):
    assert str(key) == name
    assert RateKey.parse(name) == key


@pytest.mark.parametrize("name", ["apcer", "bpcer", "hter", "bpcer0", "apcer_at_bpcer.", "fmr0.01"])
def test_other_text_names_no_rate(name):
    assert RateKey.parse(name) is None


@pytest.mark.parametrize(
    ("name", "key", "rate"),
    [
        ("bpcer20", ThresholdKey(ThresholdKind.FITTED, "bpcer20"), RateKey.bpcer_at(20)),
        ("given", ThresholdKey.given(), None),
        ("given2", ThresholdKey.given(2), None),
        ("dev_eer", ThresholdKey.development("eer"), RateKey(RateKind.EER)),
        ("pinned_dev_bpcer10", ThresholdKey.pinned("dev_bpcer10"), RateKey.bpcer_at(10)),
        ("gate_1e20", ThresholdKey.gate(1e20), None),
        ("gate_-1.0", ThresholdKey.gate(-1), None),
        ("class", ThresholdKey(ThresholdKind.OWN_DECISIONS), None),
    ],
)
def test_a_threshold_is_written_and_read_under_its_stored_name(name, key, rate):
    assert str(key) == name
    assert ThresholdKey.parse(name) == key
    assert key.rate == rate
