import pytest

from raypad._pipeline.gates.judging import SplitResult, judge
from raypad._pipeline.gates.rules import GateRule
from raypad.metrics import rates


def result(missed_prints, extra=()):
    """At the threshold 0.5. A has 10 bona fide and 10 prints, and B has 10 screens, of which one is missed."""
    rows = [(0, "real", "A")] * 10 + [(int(at >= missed_prints), "print", "A") for at in range(10)]
    rows += [(int(at > 0), "screen", "B") for at in range(10)] + list(extra)
    return rates(
        dict(zip(("score", "label", "country"), zip(*rows, strict=True), strict=True)), threshold=0.5, bootstrap=0
    )


def verdicts(now, pinned=None, parts=None, **rule):
    return {gate.name: gate.passed for gate in judge(GateRule(**rule), now, pinned, parts or SplitResult())}


@pytest.mark.parametrize(("missed", "passed"), [(1, True), (2, True), (3, True), (4, False)])
def test_slips_add_up_against_the_pinned_run(missed, passed):
    found = verdicts(result(missed), result(1), rate="apcer", at="given", species="print", worse_by=0.2)
    assert found == {"APCER of print at given": passed}


def test_each_slice_and_species():
    found = verdicts(result(3), rate="apcer", at="given", species="*", slice="country=*", max="20%")
    assert found == {"APCER of print at given in country A": False, "APCER of screen at given in country B": True}


@pytest.mark.parametrize(
    "rule",
    [{"slice": "country=B"}, {"slice": "country=Z"}, {"slice": "device=*"}, {"species": "pvc"}, {"rate": "bpcer50"}],
)
def test_a_gate_on_a_null_rate_fails(rule):
    assert list(verdicts(result(0), **{"rate": "eer", "max": 1} | rule).values()) == [False]


def test_a_new_species_is_held_to_the_pinned_runs_worst():
    now = result(2, [(0, "pvc", "A")] * 3 + [(1, "pvc", "A")] * 7)
    assert verdicts(now, result(2), rate="apcer", at="given", species="pvc", worse_by=0.1) == {
        "APCER of pvc at given": True
    }
    assert verdicts(now, result(2), rate="apcer", at="given", species="pvc", worse_by=0.05) == {
        "APCER of pvc at given": False
    }


def test_a_gate_on_new_images_waits_for_some():
    rule = {"rate": "apcer", "at": "given", "images": "new", "max": 0.2}
    assert verdicts(result(0), result(0), **rule) == {}
    assert verdicts(result(0), result(0), SplitResult(new=result(9)), **rule) == {
        "APCER at given on the new images": False
    }
