"""`raypad store`: pruning and retention."""

import json
import shutil
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from raypad._store import runs
from tests.erasure.searching import contents, files_with, traces_of
from tests.support.data import grey, grey_rows, python_model, write_dataset, write_shard
from tests.support.evaluating import arguments, scored_and_reused, stored_scores
from tests.support.format1 import write_format1_store

pytestmark = pytest.mark.usefixtures("scoring_here")

FORMAT1_STORE = Path(__file__).parents[1] / "fixtures" / "format1" / "store"


@pytest.fixture
def rows(tmp_path):
    rows = grey_rows(12)
    write_dataset(tmp_path / "d", rows)
    python_model(tmp_path / "m")
    return rows


@contextmanager
def days_ago(days):
    class Earlier(datetime):
        @classmethod
        def now(cls, zone=None):
            return datetime.now(zone) - timedelta(days=days)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runs, "datetime", Earlier)
        yield


def test_pruning_removes_single_rows_and_can_be_done_again(cli, tmp_path, rows):
    store = tmp_path / "store"
    cli(*arguments(tmp_path))
    write_dataset(tmp_path / "d", rows[2:])
    cli(*arguments(tmp_path))
    before = contents(store)
    assert "Add --prune" in cli("store", store, "--keep", 1).out
    assert contents(store) == before

    cli("store", store, "--keep", 1, "--prune")
    assert len(stored_scores(tmp_path)) == 10
    assert files_with(traces_of(rows[:2]), store) == []

    write_dataset(tmp_path / "d", rows[4:])
    assert scored_and_reused(cli(*arguments(tmp_path)).result) == (0, 8)
    second = sorted((store / "plans").iterdir())[1]
    second.unlink()
    shutil.rmtree(store / "runs" / second.stem)
    cli("store", store, "--prune")  # The first run is kept now, though the index no longer has its shards.
    assert len(stored_scores(tmp_path)) == 8


@pytest.mark.parametrize("lost", [("plans",), ("plans", "runs")])
def test_nothing_is_removed_without_the_plans(cli, tmp_path, rows, lost):
    with days_ago(3):
        cli(*arguments(tmp_path))
    for folder in lost:
        shutil.rmtree(tmp_path / "store" / folder)
    before = contents(tmp_path / "store")
    for options in ((), ("--keep", 1), ("--retain-days", 1)):
        assert cli("store", tmp_path / "store", "--prune", *options).refused("plans", "Nothing was removed")
    assert contents(tmp_path / "store") == before


def test_tables_of_format_1_stay_while_a_run_uses_them(cli, tmp_path):
    shutil.copytree(FORMAT1_STORE, tmp_path / "store")
    assert cli("store", tmp_path / "store", "--prune").code == 0
    assert len(stored_scores(tmp_path)) == 48

    (run,) = (tmp_path / "store" / "runs").iterdir()
    run.rename(run.with_name("20200101-000000-000-0000"))
    (tmp_path / "store" / "plans" / f"{run.name}.json").rename(tmp_path / "store/plans/20200101-000000-000-0000.json")
    assert cli("store", tmp_path / "store", "--retain-days", 30, "--prune").code == 0
    assert files_with([".png"], tmp_path / "store") == []


def test_scores_that_were_taken_over_from_format_1_stay(cli, tmp_path, rows):
    write_format1_store(tmp_path / "store", tmp_path / "d", tmp_path / "m")
    cli(*arguments(tmp_path))
    cli("store", tmp_path / "store", "--prune")
    assert scored_and_reused(cli(*arguments(tmp_path)).result) == (0, 12)


@pytest.mark.slow
def test_old_runs_lose_their_images_and_keep_their_rates(cli, tmp_path, rows, empty_mlflow):
    store = tmp_path / "store"
    gone = grey_rows(4, seed=1, prefix="gone")
    gone[0]["image"] = b"no picture"
    write_shard(tmp_path / "d" / "gone.parquet", gone)
    empty_mlflow(store)
    with days_ago(31):
        tracked = [argument for argument in arguments(tmp_path) if argument != "--no-tracking"]
        old = cli(*tracked, "--max-failures", 1).json
    (tmp_path / "d" / "gone.parquet").unlink()
    with days_ago(29):
        recent = cli(*arguments(tmp_path)).json
    before = contents(store)
    assert "1 run older than 30 days" in cli("store", store, "--retain-days", 30).err
    assert contents(store) == before

    assert "1 run, and of 1 in MLflow" in cli("store", store, "--retain-days", 30, "--prune").err
    assert files_with(["gone000", *traces_of(gone)], store) == []
    assert files_with([".png"], store / "runs" / old["run"], store / "mlflow-artifacts") == []
    assert contents(store / "runs" / recent["run"]).items() <= before.items()
    (result,) = json.loads((store / "runs" / old["run"] / "results.json").read_text())["results"]
    assert result | {"notes": []} == old["results"][0] | {"notes": []}
    assert "1 image failed (undecodable)." in result["notes"]
    assert cli("report", store / "runs" / old["run"], "--out", tmp_path / "report", "--figures", "svg").code == 0
    assert scored_and_reused(cli(*arguments(tmp_path)).result) == (0, 12)


def test_a_pinned_run_serves_its_gates_when_every_run_has_expired(cli, tmp_path, rows):
    tick = ("rescore", *arguments(tmp_path)[1:])
    with days_ago(50):
        pinned = cli(*tick).json["run"]
        (tmp_path / "c.yaml").write_text(f"pinned: {pinned}\ngates: [{{rate: apcer, at: 50, images: new, max: 50%}}]")
        cli(*tick, "--config", tmp_path / "c.yaml")
    cli("store", tmp_path / "store", "--retain-days", 30, "--prune")
    assert not list(tmp_path.glob("store/runs/*/rows"))

    write_shard(tmp_path / "d" / "new.parquet", [{"filename": "new.png", "image": grey(0), "label": "print"}])
    ran = cli(*tick, "--config", tmp_path / "c.yaml")
    assert [gate["value"] for gate in ran.json["gates"] if not gate["passed"]] == [1]
