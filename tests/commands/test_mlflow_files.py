"""What MLflow keeps beside a result's metrics, and that erasure reaches it."""

import csv
import json
from pathlib import Path

import pytest

from raypad._erasure.run_folders import run_folders
from raypad._erasure.tracked import due_artifacts
from raypad._reporting import page
from raypad._runtime import files
from raypad._store.layout import Store
from raypad.metrics import MetricsConfig, metrics
from tests.commands.test_store import days_ago
from tests.erasure.searching import files_with
from tests.matching.comparisons import random_comparisons
from tests.reporting.reports import stored_run
from tests.support.data import grey_rows, python_model, random_scores, write_csv, write_dataset

pytestmark = pytest.mark.slow


@pytest.fixture
def store(tmp_path, empty_mlflow):
    empty_mlflow(tmp_path / "store")
    return tmp_path / "store"


def logged(store):
    """By their names, MLflow's runs: the metrics, and the artifacts as text."""
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{store}/mlflow.db")
    runs = {}
    for run in client.search_runs([client.get_experiment_by_name("raypad").experiment_id]):
        artifacts = {path.name: path.read_text() for path in Path(run.info.artifact_uri).iterdir()}
        runs[run.info.run_name] = (run.data.metrics, artifacts)
    return runs


def thresholds_in(artifacts):
    return {row["name"]: float(row["threshold"]) for row in csv.DictReader(artifacts["thresholds.csv"].splitlines())}


@pytest.mark.usefixtures("scoring_here")
def test_each_child_has_its_own_figure_thresholds_and_report_and_erasure_reaches_them(cli, tmp_path, store):
    rows = [row | {"subject": "zelda" if index < 4 else "other"} for index, row in enumerate(grey_rows(16))]
    write_dataset(tmp_path / "d", rows)
    models = []
    for name in ("alpha", "omega"):
        python_model(tmp_path / name)
        models += ["--model", tmp_path / name]
    places = ("--dataset", tmp_path / "d", "--out", store)
    with days_ago(31):
        results = cli("sweep", *places, *models, "--by", "subject", "--bootstrap", 0, "--json").json["results"]

    def assert_each_has_its_own():
        for result, other in zip(results, results[::-1], strict=True):
            its_metrics, artifacts = logged(store)[f"{result['model']} on d"]
            threshold = result["thresholds"]["eer"]["value"]
            assert its_metrics["at/eer/threshold"] == thresholds_in(artifacts)["eer"] == threshold
            assert f"{result['model']} on d" in artifacts["det.svg"]
            assert f">{result['model']}<" in artifacts["report.html"]
            assert f">{other['model']}<" not in artifacts["report.html"]
            assert "data:image" not in artifacts["report.html"].replace("data:image/svg", "")

    assert_each_has_its_own()
    assert "zelda" in logged(store)["omega on d"][1]["report.html"]
    assert cli("erase", *places, "--subject", "zelda", "--yes").code == 0
    assert files_with(["zelda"], store) == []
    assert_each_has_its_own()

    assert ".png" in logged(store)["omega on d"][1]["report.html"]
    assert cli("store", store, "--retain-days", 30, "--prune").code == 0
    assert files_with([".png"], store / "mlflow-artifacts") == []
    assert_each_has_its_own()


def test_a_fold_that_erasure_renamed_is_renamed_in_its_figure(tmp_path):
    run = stored_run(tmp_path, {"a": random_scores(40)}, bootstrap=0, name="zelda")
    record = json.loads((run / "results.json").read_text())
    record["results"][0]["dataset"] = "erased 1"
    (run / "results.json").write_text(json.dumps(record))

    (folder,) = run_folders(Store(str(tmp_path / "store")), files.list_files(str(tmp_path / "store")))
    due = due_artifacts(folder, ["det.svg", "mine.txt"], {"raypad.result": "0"})
    assert list(due) == ["det.svg"]
    assert b"a on erased 1" in due["det.svg"]


def test_a_run_whose_page_fails_is_logged_without_it(tmp_path, store, monkeypatch):
    monkeypatch.setattr(page, "render", lambda *arguments, **options: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        metrics(MetricsConfig(scores=write_csv(tmp_path / "a.csv", random_scores(40)), out=store, bootstrap=0))
    its_metrics, artifacts = logged(store)["a on scores"]
    assert its_metrics["images/total"] == 40
    assert set(artifacts) == {"config.yaml", "results.json", "failures.csv", "det.svg", "thresholds.csv"}


def test_a_matcher_has_them_too(cli, tmp_path, store):
    scores = write_csv(tmp_path / "m.csv", random_comparisons(seed=0, users=4))
    result = cli("matching", scores, "--out", store, "--bootstrap", 0, "--json").result
    its_metrics, artifacts = logged(store)["m on comparisons"]
    threshold = result["thresholds"]["fmr0.01"]["value"]
    assert its_metrics["at/fmr0.01/threshold"] == thresholds_in(artifacts)["fmr0.01"] == threshold
    assert "FNMR (%)" in artifacts["det.svg"]
    assert "report.html" in artifacts
