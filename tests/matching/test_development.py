"""A matcher's thresholds from a development set."""

import pytest

from raypad.matching import rates
from tests.matching.comparisons import errors_and_total, write_lines

# On the development set, 0.5 parts the classes. On the test set it lets one impostor in, and keeps two people out.
DEVELOPMENT = {"same": [0.9, 0.5], "different": [0.2, 0.1]}
TEST = {"same": [0.9, 0.8, 0.45, 0.4], "different": [0.6, 0.3, 0.2, 0.1]}


def lines_of(split, scores):
    return [f"{split},{label},{score}" for label, its_scores in scores.items() for score in its_scores]


@pytest.fixture
def both(tmp_path):
    lines = [*lines_of("dev", DEVELOPMENT), *lines_of("test", TEST)]
    return write_lines(tmp_path / "both.csv", "split,label,score", *lines)


def assert_carried_over(result):
    assert result["threshold"] == "dev_eer"
    assert result["thresholds"]["dev_eer"]["value"] == result["thresholds"]["dev_fmr0.01"]["value"] == 0.5
    errors = result["overall"]["at"]["dev_eer"]
    assert errors_and_total(errors["false_matches"]) == (1, 4)
    assert errors_and_total(errors["false_non_matches"]) == (2, 4)
    assert any(note.startswith("Development set: There are only 2") for note in result["overall"]["notes"])


def test_from_rows_of_the_same_table(cli, both):
    command = ("matching", both, "--where", "split=test", "--dev", both, "--dev-where", "split=dev", "--bootstrap", 0)
    assert_carried_over(cli(*command, "--json").result)
    assert "development FMR 1%" in cli(*command).out


def test_from_lists(cli, both, tmp_path):
    genuine = write_lines(tmp_path / "genuine.txt", *map(str, DEVELOPMENT["same"]))
    impostor = write_lines(tmp_path / "impostor.txt", *map(str, DEVELOPMENT["different"]))
    lists = ("--dev-genuine", genuine, "--dev-impostor", impostor)
    assert_carried_over(cli("matching", both, "--where", "split=test", *lists, "--bootstrap", 0, "--json").result)


def test_from_arrays():
    development = {"dev_genuine": DEVELOPMENT["same"], "dev_impostor": DEVELOPMENT["different"]}
    result = rates(genuine=TEST["same"], impostor=TEST["different"], **development, bootstrap=0)
    assert_carried_over(result.model_dump())


def test_what_gives_no_thresholds_is_refused(cli, both):
    assert cli("matching", both, "--dev", both, "--dev-where", "split=val").refused("both.csv gives no thresholds")
    assert cli("matching", both, "--dev-where", "split=dev").refused("--dev SCORES")
    assert cli("matching", both, "--dev-genuine", both).refused("--dev-impostor")
    assert cli("matching", f"a={both}", f"b={both}", "--dev", both).refused("by name")
