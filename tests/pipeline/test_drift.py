from types import SimpleNamespace

import numpy as np
import pytest

from raypad._models.protocol import Profile
from raypad._pipeline import planning
from raypad._pipeline.drift import compare
from raypad._scoring.options import ScoringOptions
from raypad._scoring.stage import settle_profile
from tests.support.data import grey_rows, python_model, write_dataset

NVIMGCODEC = Profile("cuda", "float16", "nvimgcodec")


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


@pytest.mark.parametrize(
    ("options", "gpus", "kept", "profile"),
    [
        ({}, 0, None, Profile.reference("cpu")),
        ({"decoder": "torchvision"}, 1, None, Profile("cuda", "float16", "torchvision")),
        ({"mode": "reference"}, 1, None, Profile("cuda", "float32", "pillow")),
        ({}, 0, NVIMGCODEC, NVIMGCODEC),
        ({"mode": "reference"}, 0, NVIMGCODEC, Profile.reference("cuda")),
        ({"device": "cpu", "compile": True}, 1, NVIMGCODEC, Profile("cpu", "float32", "pillow", True)),
    ],
)
def test_the_profile_follows_the_options_then_the_store_then_the_cluster(options, gpus, kept, profile):
    cluster = SimpleNamespace(capacity=lambda resource: (gpus, gpus))
    assert settle_profile(ScoringOptions(**options), cluster, kept) == profile


def test_a_sample_is_scored_again_once_and_drift_fails_the_run(cli, cluster, tmp_path, monkeypatch):
    """CPUs have one way of scoring, so the run is given a GPU's decoder, and a model that never repeats itself."""
    fast = Profile("cpu", "float32", "torchvision")
    monkeypatch.setattr(
        planning, "settle_profile", lambda o, *_: fast if o.mode == "fast" else Profile.reference("cpu")
    )
    python_model(tmp_path / "models" / "steady")
    python_model(tmp_path / "models" / "shaky", "return level + os.urandom(1)[0]")
    run = ("evaluate", "--dataset", write_dataset(tmp_path / "d", grey_rows(600), 3), "--out", tmp_path / "store")
    run += ("--model", tmp_path / "models" / "*", "--no-tracking", "--bootstrap", 0, "--actors", 1)

    first = cli(*run)
    assert (first.code, first.err.count("Scoring 600 images and a sample of 510")) == (3, 1), first.err
    assert "steady: In reference mode, 0 of 510 sampled images" in first.out
    assert "Gate failed for shaky" in first.out
    assert "Run it with --mode reference." in first.out
    assert "% reading" in first.out

    assert cli("store", tmp_path / "store", "--prune").code == 0
    again = cli(*run, "--json", "--max-drift", "90%")
    assert (again.code, "Scoring" in again.err) == (0, False)
    assert [each["drift"]["largest_difference"] > 0 for each in again.json["results"]] == [False, True]

    remedy = cli(*run, "--json", "--mode", "reference").json
    assert [(each["drift"], each["execution"]["scored"]) for each in remedy["results"]] == [(None, 600)] * 2
    assert remedy["results"][0]["signature"] != again.json["results"][0]["signature"]
    shares = remedy["results"][0]["execution"]["time_shares"]
    assert (shares.keys(), sum(shares.values())) == ({"read", "decode", "model"}, pytest.approx(1))
