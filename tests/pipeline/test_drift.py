from functools import partial

import numpy as np
import pytest

from raypad._models.protocol import Profile
from raypad._pipeline import planning
from raypad._pipeline.drift import compare
from tests.support.data import grey_rows, python_model, write_dataset


@pytest.mark.parametrize(
    ("reference", "thresholds", "changed"),
    [
        ([1, 2, 2.999999, 4], [3], 0),
        ([0.999999, 2, 3, 4], [1], 0),
        ([1, 3, 2, 4], [3], 2),
        ([1, 3, 2, 4], [2, 4], 0),
        ([11, 12, 13, 14], [2, 4], 3),
        ([1, 2, 3, 40], [9], 1),
        ([1, 2, np.nan, 4], [], 1),
    ],
)
def test_drift_counts_verdicts_that_change_and_not_roundings(reference, thresholds, changed):
    assert compare(np.arange(1.0, 5), np.array(reference), thresholds).changed == changed


@pytest.fixture
def evaluate(cli, tmp_path, monkeypatch):
    """CPUs have one way of scoring, so fast mode is given a GPU's decoder, and a model that never repeats itself."""

    def settle_profile(options, cluster, previous):
        return Profile("cpu", "float32", "torchvision") if options.mode == "fast" else Profile.reference("cpu")

    monkeypatch.setattr(planning, "settle_profile", settle_profile)
    python_model(tmp_path / "models" / "steady")
    python_model(tmp_path / "models" / "shaky", "return level + os.urandom(1)[0]")
    dataset = write_dataset(tmp_path / "d", grey_rows(600), 3)
    places = ("--dataset", dataset, "--model", tmp_path / "models" / "*", "--out", tmp_path / "store")
    return partial(cli, "evaluate", *places, "--no-tracking", "--bootstrap", 0, "--actors", 1)


@pytest.mark.slow
def test_a_sample_is_scored_in_reference_mode_and_drift_fails_the_run(evaluate):
    ran = evaluate("--verbose")
    assert ran.code == 3, ran.err
    assert ran.err.count("Scoring 600 images and a sample of 510") == 1
    assert "steady: In reference mode, 0 of 510 sampled images" in ran.out
    assert "Gate failed for shaky" in ran.out
    assert "Run it with --mode reference." in ran.out
    assert "% reading" in ran.out


@pytest.mark.slow
@pytest.mark.usefixtures("scoring_here")
def test_the_sample_is_scored_once_and_survives_pruning(cli, evaluate, tmp_path):
    evaluate()
    assert cli("store", tmp_path / "store", "--prune").code == 0
    again = evaluate("--json", "--max-drift", "90%")
    assert again.code == 0
    assert "Scoring" not in again.err
    assert [result["drift"]["largest_difference"] > 0 for result in again.json["results"]] == [False, True]


@pytest.mark.slow
@pytest.mark.usefixtures("scoring_here")
def test_reference_mode_scores_all_but_the_sample_again_and_has_no_drift(evaluate):
    fast = evaluate("--json").json["results"]
    reference = evaluate("--json", "--mode", "reference").json["results"]
    assert [result["drift"] for result in reference] == [None, None]
    assert [result["execution"]["scored"] for result in reference] == [600 - 510] * 2
    assert reference[0]["signature"] != fast[0]["signature"]
    shares = reference[0]["execution"]["time_shares"]
    assert shares.keys() == {"read", "decode", "model"}
    assert sum(shares.values()) == pytest.approx(1)


@pytest.mark.slow
@pytest.mark.usefixtures("evaluate", "scoring_here")
def test_a_dataset_that_shares_its_images_with_another_has_a_whole_sample(cli, tmp_path):
    subset = write_dataset(tmp_path / "subset", grey_rows(600)[180:200])
    places = ("--dataset", tmp_path / "d", "--dataset", subset, "--model", tmp_path / "models" / "steady")
    ran = cli("sweep", *places, "--out", tmp_path / "store", "--no-tracking", "--bootstrap", 0, "--json")
    assert [result["drift"]["images"] for result in ran.json["results"]] == [510, 20]
