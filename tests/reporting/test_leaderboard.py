"""Several runs in one report."""

import pytest

from tests.reporting.reports import read_csv, stored_run, write_report
from tests.support.data import random_scores

STRONG = random_scores(400, shift=2.5)
WEAK = random_scores(400, shift=1)


@pytest.fixture(scope="module")
def strong_run(tmp_path_factory):
    return stored_run(tmp_path_factory.mktemp("strong"), {"strong": STRONG})


def test_runs_on_the_same_images_combine_as_if_they_were_one(strong_run, tmp_path):
    one_run = stored_run(tmp_path / "both", {"strong": STRONG, "weak": WEAK})
    weak_run = stored_run(tmp_path / "weak", {"weak": WEAK})
    together = read_csv(write_report(tmp_path / "together", one_run) / "tables" / "leaderboard.csv")
    combined = read_csv(write_report(tmp_path / "combined", strong_run, weak_run) / "tables" / "leaderboard.csv")
    assert combined == together
    assert [(row["rank"], row["lead_is_real"]) for row in combined[:2]] == [("1", "True"), ("2", "")]


def test_runs_on_different_images_are_ranked_apart(strong_run, tmp_path):
    half_run = stored_run(tmp_path / "half", {"weak": WEAK[:200]})
    out = write_report(tmp_path / "out", strong_run, half_run)
    first_ranks = [read_csv(path)[0]["rank"] for path in out.glob("*/tables/leaderboard.csv")]
    assert first_ranks == ["1", "1"]
