import pytest

from raypad._pipeline.gates.judging import SplitResult, judge
from raypad._pipeline.gates.rules import GateRule
from raypad.metrics import rates


def presentations(label, country, *, accepted, rejected):
    """Rows of scores that fall on either side of the threshold 0.5."""
    return [{"score": score, "label": label, "country": country} for score in [0] * accepted + [1] * rejected]


def result(missed_prints, more_rows=()):
    """Country A has 10 bona fide images and 10 prints. B has 10 screens, of which one is missed."""
    rows = [
        *presentations("real", "A", accepted=10, rejected=0),
        *presentations("print", "A", accepted=missed_prints, rejected=10 - missed_prints),
        *presentations("screen", "B", accepted=1, rejected=9),
        *more_rows,
    ]
    columns = {name: [row[name] for row in rows] for name in ("score", "label", "country")}
    return rates(columns, threshold=0.5, bootstrap=0)


def verdicts(current, pinned=None, split=None, **rule):
    """Whether each gate passed, by its name."""
    gates = judge(GateRule(**rule), current, pinned, split or SplitResult())
    return {gate.name: gate.passed for gate in gates}


@pytest.mark.parametrize(("missed", "passed"), [(1, True), (2, True), (3, True), (4, False)])
def test_slips_add_up_against_the_pinned_run(missed, passed):
    rule = {"rate": "apcer", "at": "given", "species": "print", "worse_by": 0.2}
    assert verdicts(result(missed), pinned=result(1), **rule) == {"APCER of print at given": passed}


def test_each_slice_and_species():
    assert verdicts(result(3), rate="apcer", at="given", species="*", slice="country=*", max="20%") == {
        "APCER of print at given in country A": False,
        "APCER of screen at given in country B": True,
    }


def test_a_slice_is_found_whatever_its_case():
    rule = {"rate": "apcer", "at": "given", "slice": "country=b", "max": "20%"}
    assert verdicts(result(3), **rule) == {"APCER at given in country B": True}


@pytest.mark.parametrize(
    "keys",
    [{"slice": "country=B"}, {"slice": "country=Z"}, {"slice": "device=*"}, {"species": "pvc"}, {"rate": "bpcer50"}],
)
def test_a_gate_on_a_null_rate_fails(keys):
    rule = {"rate": "eer", "max": 1} | keys
    assert list(verdicts(result(0), **rule).values()) == [False]


@pytest.mark.parametrize(("worse_by", "passed"), [(0.1, True), (0.05, False)])
def test_a_new_species_is_held_to_the_pinned_runs_worst(worse_by, passed):
    with_pvc = result(2, presentations("pvc", "A", accepted=3, rejected=7))
    rule = {"rate": "apcer", "at": "given", "species": "pvc", "worse_by": worse_by}
    assert verdicts(with_pvc, pinned=result(2), **rule) == {"APCER of pvc at given": passed}


def test_a_gate_on_new_images_waits_for_some():
    rule = {"rate": "apcer", "at": "given", "images": "new", "max": 0.2}
    assert verdicts(result(0), pinned=result(0), **rule) == {}
    with_new_images = verdicts(result(0), pinned=result(0), split=SplitResult(new=result(9)), **rule)
    assert with_new_images == {"APCER at given on the new images": False}
