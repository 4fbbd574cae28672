import shutil
import uuid
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.commands import run_apart
from tests.support.data import grey_rows, stored_rows, timm_model, write_dataset, write_files
from tests.support.servers import wait_until
from tests.support.submissions import alive, script, service

pytestmark = pytest.mark.usefixtures("bubblewrap")

CONDA = "name: team\nchannels: [conda-forge]\ndependencies: [python=3.8, pillow]\n"


ROWS = grey_rows(48)


@pytest.fixture(scope="module")
def competition(tmp_path_factory, bubblewrap, micromamba):
    """A conda script in a zip, a service and a broken script, beside a timm model."""
    folder = tmp_path_factory.mktemp("competition")
    old = script(folder / "old", "assert sys.version_info[:2] == (3, 8)\nreturn level", **{"enviroment.yml": CONDA})
    server = service(folder / "http", "return 1 - level / 255", higher="bona_fide")
    marker = uuid.uuid4().hex  # By this the server's process can be found.
    config = server / "model.yaml"
    config.write_text(config.read_text().replace("py 8000", f"py 8000 {marker}"))
    broken = script(folder / "broken", "raise SystemExit('LEAK')")

    command = ["evaluate", "--dataset", write_dataset(folder / "d", ROWS), "--out", folder / "store", "--json"]
    command += ["--model", timm_model(folder / "m")[0]]
    for team in (shutil.make_archive(old, "zip", folder, "old"), server, broken):
        command += ["--submission", team]
    ran = run_apart(*command)
    assert ran.code == 0, ran.err
    return SimpleNamespace(
        command=command,
        ran=ran,
        results={result["model"]: result for result in ran.json["results"]},
        store=folder / "store",
        run_folder=folder / "store" / "runs" / ran.json["run"],
        marker=marker,
    )


@pytest.mark.xdist_group("competition")
class TestACompetition:
    def test_every_entry_is_ranked(self, competition):
        results = competition.results
        assert {name: result["rank"] for name, result in results.items()} == {"old": 1, "http": 1, "m": 3, "broken": 4}
        assert results["broken"]["unranked"] == "Did not start."
        assert results["old"]["execution"]["seconds_per_image"] > 0
        assert results["http"]["execution"]["seconds_per_image"] > 0

    def test_the_conda_script_gives_its_scores_and_decisions_from_the_sandbox(self, competition):
        result = competition.results["old"]
        scores = {name: row["score"] for name, row in stored_rows(competition.run_folder, "old").items()}
        assert scores == {row["filename"]: row["level"] for row in ROWS}
        rejected = [row["level"] >= 90 for row in ROWS if row["label"] == "bona_fide"]
        assert result["overall"]["at"]["class"]["bpcer"] == np.mean(rejected)
        assert "sandbox:bubblewrap" in result["signature"]

    def test_a_teams_words_reach_only_its_log(self, competition):
        stored = [path for path in competition.store.rglob("*") if path.is_file()]
        holding = [path for path in stored if b"LEAK" in path.read_bytes()]
        assert holding == [competition.run_folder / "logs" / "broken.log"]
        assert "LEAK" not in competition.ran.out + competition.ran.err

    def test_every_entry_is_logged(self, competition):
        from mlflow import MlflowClient

        client = MlflowClient(f"sqlite:///{competition.store}/mlflow.db")
        assert len(client.search_runs([client.get_experiment_by_name("raypad").experiment_id])) == 4

    def test_the_server_ends_with_its_worker(self, competition):
        assert wait_until(lambda: not alive(competition.marker), "the server to end", 30)

    def test_a_second_run_scores_nothing(self, cli, competition):
        without_the_broken_team = competition.command[:-2]
        results = cli(*without_the_broken_team, "--no-tracking").json["results"]
        assert [result["execution"]["scored"] for result in results] == [0, 0, 0]


def test_position_in_a_batch_does_not_give_away_a_shard_of_one_label(cli, tmp_path):
    rows = sorted(grey_rows(400, labels=["bona_fide", "print"]), key=lambda row: row["label"])
    spy = script(tmp_path / "spy", "return names.index(name) / len(names)")
    places = ("--dataset", write_dataset(tmp_path / "d", rows, shards=2), "--out", tmp_path / "store")
    unclear = write_files(tmp_path / "unclear", {"LEAK1.py": "", "LEAK2.py": ""})
    teams = ("--submission", spy, "--submission", unclear)

    ran = cli("evaluate", *places, *teams, "--no-sandbox", "--no-tracking", "--json")

    result, absent = ran.json["results"]
    assert 0.35 < result["overall"]["pooled"]["auc"] < 0.65
    assert "sandbox:none" in result["signature"]
    assert (ran.code, absent["unranked"]) == (0, "Did not start.")
    assert "LEAK2.py" in ran.err
    assert "LEAK" not in ran.out


@pytest.mark.filterwarnings("ignore")
def test_an_onnx_export_scores_as_its_timm_model(cli, tmp_path):
    import torch

    folder, network = timm_model(tmp_path / "m")
    description = "kind: onnx\nclasses: [print, bona_fide, screen]\nsize: 128"
    exported = write_files(tmp_path / "x", {"model.yaml": description})
    torch.onnx.export(network, (torch.rand(1, 3, 128, 128),), exported / "model.onnx", dynamo=False)
    places = ("--dataset", write_dataset(tmp_path / "d", grey_rows(8), shards=1), "--out", tmp_path / "store")
    run = cli("evaluate", *places, "--model", folder, "--model", exported, "--no-tracking", "--json").json["run"]
    run_folder = tmp_path / "store" / "runs" / run
    by_timm = [row["score"] for row in stored_rows(run_folder, "m").values()]
    by_onnx = [row["score"] for row in stored_rows(run_folder, "x").values()]
    assert np.ptp(by_timm) > 0.01
    assert by_onnx == pytest.approx(by_timm, abs=1e-3)
