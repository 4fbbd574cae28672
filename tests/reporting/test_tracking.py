"""Logging to a real MLflow."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from raypad._reporting.mlflow_client import Destination, TrackedRun, measured_now
from raypad._reporting.mlflow_process import MlflowProcess
from raypad.errors import RunError
from tests.support.data import random_scores, write_csv


def test_mlflows_own_reason_for_refusing_an_experiment_is_shown(cli, mlflow_server, tmp_path):
    scores = write_csv(tmp_path / "a.csv", random_scores(40))
    tracking = ("--tracking-uri", mlflow_server, "--experiment", "x" * 501)
    ran = cli("metrics", scores, "--bootstrap", 0, "--out", tmp_path / "store", *tracking)
    assert ran.code == 1
    assert "exceeds the maximum length of 500 characters" in ran.err
    assert "BPCER100" in ran.out


@pytest.mark.slow
def test_another_process_creates_the_database_logs_to_it_and_hands_back_refusals(tmp_path):
    from mlflow import MlflowClient

    uri = f"sqlite:///{tmp_path}/store/mlflow.db"
    process = MlflowProcess(Destination(uri, "ahead", artifacts=str(tmp_path / "artifacts")))
    with pytest.raises(RunError, match=r"Invalid value .*e@r"):
        process.send([TrackedRun("bad", tags={}, metrics=measured_now([("e@r", 0.5)]))])
    process.send([TrackedRun("good", tags={}, metrics=measured_now([("eer", 0.25)]), artifacts={"a.txt": b"a"})])

    client = MlflowClient(uri)
    (logged,) = client.search_runs([client.get_experiment_by_name("ahead").experiment_id], "run_name = 'good'")
    assert logged.info.status == "FINISHED"
    assert logged.data.metrics == {"eer": 0.25}
    assert [artifact.path for artifact in client.list_artifacts(logged.info.run_id)] == ["a.txt"]


@pytest.mark.slow
def test_a_command_logs_its_run_without_importing_mlflow_itself(tmp_path):
    scores = write_csv(tmp_path / "a.csv", random_scores(40))
    (tmp_path / "mlflow.py").write_text("raise SystemExit('A file of the current folder was imported.')")
    command = [sys.executable, "-P", "-X", "importtime", "-m", "raypad", "metrics", scores, "--out", "store"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pyarrow" in imported
    assert "mlflow" not in imported
    with closing(sqlite3.connect(tmp_path / "store" / "mlflow.db")) as database:
        assert database.execute("SELECT name, status FROM runs").fetchall() == [("a on scores", "FINISHED")]


def started_with_child(folder):
    """A new MlflowProcess, and the operating system's view of it."""
    earlier = set(psutil.Process().children())
    process = MlflowProcess(Destination(f"sqlite:///{folder}/mlflow.db", "unused", artifacts=str(folder)))
    (child,) = set(psutil.Process().children()) - earlier
    return process, child


def test_that_process_ends_when_a_run_is_given_up(tmp_path):
    process, child = started_with_child(tmp_path)
    assert child.is_running()
    del process
    assert not child.is_running()


def test_its_death_is_a_sentence(tmp_path):
    process, child = started_with_child(tmp_path)
    child.kill()
    with pytest.raises(RunError, match="ended with exit code -9"):
        process.send([])
