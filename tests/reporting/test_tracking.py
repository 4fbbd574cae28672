"""Logging to a real MLflow."""

from tests.support.data import random_scores, write_csv


def test_mlflows_own_reason_for_refusing_an_experiment_is_shown(cli, mlflow_server, tmp_path):
    scores = write_csv(tmp_path / "a.csv", random_scores(40))
    tracking = ("--tracking-uri", mlflow_server, "--experiment", "x" * 501)
    ran = cli("metrics", scores, "--bootstrap", 0, "--out", tmp_path / "store", *tracking)
    assert ran.code == 1
    assert "exceeds the maximum length of 500 characters" in ran.err
    assert "BPCER100" in ran.out
