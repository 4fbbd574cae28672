"""Rates of tables that are small enough to count by hand."""

import pytest

from tests.matching.comparisons import ATTEMPTS, PLAIN_HEADER, errors_and_total, write_lines


@pytest.fixture
def result_of(cli, tmp_path):
    """The result for a table of these lines, with these flags."""

    def run(lines, *flags):
        scores = write_lines(tmp_path / "matcher.csv", *lines)
        return cli("matching", scores, *flags, "--bootstrap", 0, "--json").result

    return run


@pytest.mark.parametrize(
    ("flags", "rejects", "accepts"),
    [([], 2, 1), (["--attempts", 2], 3, 1), (["--attempts", 1], 3, 0), (["--policy", "mean"], 3, 0)],
)
def test_a_policy_changes_the_errors_of_transactions_only(result_of, tmp_path, flags, rejects, accepts):
    enrolment = write_lines(tmp_path / "enrolment.csv", "subject,enrolled", "a,yes", "b,no", "b,1", "c,TRUE", "d,0")
    result = result_of(ATTEMPTS, "--threshold", 0.5, "--enrolment", enrolment, *flags)
    assert result["overall"]["fta"] == 2 / 11
    assert result["fte"] == 0.25

    errors = result["overall"]["at"]["given"]
    assert errors_and_total(errors["false_non_matches"]) == (4, 6)
    assert errors_and_total(errors["false_matches"]) == (1, 3)
    assert errors_and_total(errors["false_rejects"]) == (rejects, 4)
    assert errors_and_total(errors["false_accepts"]) == (accepts, 2)
    assert errors["gfrr"] == 0.25 + 0.75 * rejects / 4
    assert errors["gfar"] == accepts / 2 * 0.75**2


def test_each_fmr_has_an_interval_even_if_pad_has_the_same_limit(cli, tmp_path):
    scores = write_lines(tmp_path / "matcher.csv", *ATTEMPTS)
    result = cli("matching", scores, "--fmr", "1%", "--fmr", "30%", "--bootstrap", 50, "--json").result
    assert result["overall"]["intervals"].keys() == {"eer", "0.01", "0.3", "transaction_eer"}


def test_the_whole_system(result_of, tmp_path):
    cards = ("t1,real,0", "t2,real,0", "t3,real,0.9", "t5,print,0.1", "t6,screen,0.1", "t9,print,1")
    pad = write_lines(tmp_path / "pad.csv", "transaction,label,score", *cards)
    system = result_of(ATTEMPTS, "--threshold", 0.5, "--pad", pad, "--pad-threshold", 0.5)["whole_system"]
    assert errors_and_total(system["turned_away"]) == (2, 3)
    assert errors_and_total(system["attacks_through"]) == (1, 2)
    assert errors_and_total(system["species_through"]["print"]) == (1, 1)
    assert system["unmatched"] == 1


def test_quality_trades_acquisition_for_false_non_matches(result_of):
    lines = (f"{PLAIN_HEADER},quality", "a,a,0.1,0", "a,a,0.9,5", "b,b,0.9,10", "b,b,,10", "a,b,0.2,-50")
    steps = result_of(lines, "--threshold", 0.5)["quality"]
    assert steps[0] == {"quality": 0, "fta": 0.25, "fnmr": 1 / 3}
    assert steps[1] == {"quality": 1, "fta": 0.5, "fnmr": 0}
    assert steps[5] == {"quality": 5, "fta": 0.5, "fnmr": 0}
    assert steps[6] == {"quality": 6, "fta": 0.75, "fnmr": 0}


@pytest.mark.parametrize(
    ("rows", "higher", "fmr", "false_matches", "false_non_matches"),
    [
        pytest.param(["a,a,0", "a,b,1"], "genuine", 0.01, 0, 1, id="nothing matches"),
        pytest.param(["a,a,2", "a,b,1"], "impostor", 1.0, 1, 0, id="everything matches"),
    ],
)
def test_an_infinite_threshold_keeps_its_sign(result_of, rows, higher, fmr, false_matches, false_non_matches):
    result = result_of([PLAIN_HEADER, *rows], "--higher", higher, "--fmr", fmr)
    assert result["thresholds"][f"fmr{fmr}"] == {"value": None, "infinity": "+inf", "source": "these comparisons"}
    errors = result["overall"]["at"][f"fmr{fmr}"]
    assert errors_and_total(errors["false_matches"]) == (false_matches, 1)
    assert errors_and_total(errors["false_non_matches"]) == (false_non_matches, 1)


def test_an_infinite_pad_threshold_keeps_its_sign(result_of, tmp_path):
    # So many cards have no score that the EER's threshold rejects those alone.
    cards = ("t1,real,1", "t2,real,", "t3,real,", "t5,print,2", "t6,print,")
    pad = write_lines(tmp_path / "pad.csv", "transaction,label,score", *cards)
    system = result_of(ATTEMPTS, "--threshold", 0.5, "--pad", pad)["whole_system"]
    assert system["pad_threshold"] is None
    assert system["pad_threshold_infinity"] == "+inf"
    assert errors_and_total(system["attacks_through"]) == (1, 2)
