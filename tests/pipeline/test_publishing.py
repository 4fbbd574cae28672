import json

import pytest

from raypad._pipeline.publishing import publish_run
from raypad._reporting import page
from raypad._reporting.tracking import Tracker
from raypad._store.layout import open_store
from raypad._store.runs import complete_runs
from raypad.errors import RunError, TrackingError
from raypad.matching_results import MatchingRun
from raypad.metrics import MetricsConfig, metrics
from tests.support.data import random_scores, write_csv

RUN = MatchingRun(run="r", results=[], created="2026-01-05T09:00:00+00:00", versions={}, config={"seed": 1})
UNUSED_TRACKER = Tracker("sqlite:///never-opened.db", "experiment", "artifacts")


def faulty_page(*arguments, **options):
    raise ZeroDivisionError("a bug in a template")


def publish(folder, log):
    publish_run(
        RUN,
        open_store(str(folder)),
        UNUSED_TRACKER,
        private_files={"logs/team.log": b"secret"},
        reports={"report.html": lambda: b"<p>"},
        log=log,
    )


def test_mlflow_gets_the_results_and_reports_but_no_private_file(tmp_path):
    logged = {}
    publish(tmp_path, log=lambda tracker, artifacts: logged.update(artifacts))
    folder = tmp_path / "runs" / "r"
    assert logged == {name: (folder / name).read_bytes() for name in ("config.yaml", "results.json", "report.html")}
    assert (folder / "logs" / "team.log").read_bytes() == b"secret"


def test_a_fault_in_tracking_carries_the_run(tmp_path):
    def log(tracker, artifacts):
        raise RunError("MLflow failed.")

    with pytest.raises(TrackingError, match=r"MLflow failed\. The results are written") as fault:
        publish(tmp_path, log)
    assert fault.value.run == RUN
    assert complete_runs(str(tmp_path)) == ["r"]


def test_the_results_survive_a_fault_in_the_page(cli, tmp_path, monkeypatch, capsys):
    store = tmp_path / "store"
    scores = write_csv(tmp_path / "scores.csv", random_scores(40))
    with monkeypatch.context() as patch:
        patch.setattr(page, "render", faulty_page)
        with pytest.raises(ZeroDivisionError):
            metrics(MetricsConfig(scores=scores, out=store, tracking=False, bootstrap=0))

    (run,) = complete_runs(str(store))
    results = store / "runs" / run / "results.json"
    assert f"the results are safe in {results}" in capsys.readouterr().err
    assert json.loads(results.read_text())["results"][0]["images"]["total"] == 40
    assert cli("report", store, "--out", tmp_path / "report", "--figures", "svg").code == 0
