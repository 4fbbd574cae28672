"""report.html, as a browser shows it."""

import numpy as np
import pytest

from raypad.metrics import MetricsConfig, metrics
from tests.reporting.reports import ranking_on, read_csv, stored_run, write_report
from tests.support.data import random_scores


def scores_like(published):
    """5,000 bona fide and 16,000 attacks whose curve passes through a published row's three operating points."""
    if published["eer"] == "N/A":
        scores = np.zeros(21_000)
    else:
        # How many of each class are accepted at APCER 1%, 5% and 10%.
        bona_fide_accepted = [round(50 * (100 - float(published[f"bpcer{ap}"]))) for ap in (100, 20, 10)]
        attacks_accepted = [160, 800, 1600]
        bona_fide = np.repeat([0, 1, 2, 3], np.diff([0, *bona_fide_accepted, 5000]))
        attacks = np.repeat([0, 1, 2, 3], np.diff([0, *attacks_accepted, 16_000]))
        scores = np.concatenate([bona_fide, attacks])
    labels = ["bona_fide"] * 5000 + ["composite"] * 5000 + ["print"] * 6000 + ["screen"] * 5000
    return [{"label": label, "score": score} for label, score in zip(labels, scores.tolist(), strict=True)]


def test_the_2024_table_comes_out_with_its_ranks(shared, open_report, tmp_path):
    published = [row for row in read_csv(shared / "data" / "pad-idcard-2024-results.csv") if row["subset"] == "all"]
    baselines = [row["model"] for row in published if not row["rank"]]
    run = stored_run(tmp_path, {row["model"]: scores_like(row) for row in published}, baseline=baselines, bootstrap=0)

    cells_by_model = {cells[1]: cells for cells in ranking_on(open_report(run))}
    for row in published:
        cells = cells_by_model[row["model"]]
        assert cells[0] == (row["rank"] or "base")
        if row["eer"] == "N/A":
            assert cells[2:] == ["N/A: All finite scores are equal."]
        else:
            assert cells[4:7] == [row["bpcer10"], row["bpcer20"], row["bpcer100"]]
    assert list(cells_by_model)[-2:] == ["Asmodeus_V1", "Asmodeus_V2"]


@pytest.fixture(scope="module")
def fantasyid_run(shared, tmp_path_factory):
    data = shared / "data" / "fantasyid"
    store = tmp_path_factory.mktemp("fantasyid")
    config = MetricsConfig(
        scores=[f"{model}={data}/{model}-test.csv" for model in ("trufor", "fatformer")],
        labels=data / "labels-test.csv",
        higher="bona_fide",
        group="seen=singapore",
        bootstrap=100,
        out=store,
        tracking=False,
    )
    return store / "runs" / metrics(config).run


@pytest.mark.parametrize("width", [1280, 380])
def test_fantasyid_with_its_attack_only_designs(fantasyid_run, open_report, width):
    page = open_report(fantasyid_run, width)
    assert ranking_on(page)[0][:7] == ["1", "trufor", "68.77", "11.98", "29.00", "61.00", "89.33"]

    text = page.inner_text("body")
    assert "To stop 95% of attacks, trufor turns away 61% of genuine cards." in text
    assert "Leaderboard: country_group" not in text
    assert "Leaderboard: seen" in text

    heat_map = page.get_by_label("Errors at the EER threshold").first
    attacks_only = heat_map.locator("tr", has_text="indian").inner_text()
    assert attacks_only.split()[:6] == ["indian", "-", "11.59", "8", "of", "69"]

    assert page.locator("dt:text('Crew size') + dd").inner_text() == "Not stated"
    assert page.locator("img").count() == 0


def test_twelve_models_and_thirty_countries(open_report, tmp_path):
    countries = [f"Country {number}" for number in range(30)]
    models = {}
    for number in range(12):
        models[f"team{number}"] = random_scores(1200, seed=number, shift=number / 4 + 0.5, countries=countries)
    run = stored_run(tmp_path, models, bootstrap=20)

    page = open_report(run, width=380)
    assert len(ranking_on(page)) == 12
    assert page.locator("table.ranking").count() == 31
    # The models' curves on each slice and the whole, and for each model the same by species, its scores, and the
    # curve to choose a threshold on.
    assert page.locator("figure").count() == 31 + 12 * 33
    assert (run / "report.html").stat().st_size < 4e6


def test_a_run_with_attacks_only_still_has_a_report(tmp_path):
    attacks = [row for row in random_scores(80) if row["label"] != "bona_fide"]
    run = stored_run(tmp_path, {"a": attacks}, threshold=1)
    out = write_report(tmp_path / "out", run, figures=["svg"])
    assert "Errors at the given threshold" in (out / "report.html").read_text()


def test_what_is_not_a_run_is_refused(cli, tmp_path):
    assert cli("report", tmp_path, "--out", tmp_path / "out").refused("not a finished run")
