import shutil
import uuid

import numpy as np
import pytest

from tests.support.data import grey_rows, stored_rows, timm_model, write_dataset, write_files
from tests.support.servers import wait_until
from tests.support.submissions import alive, script, service

pytestmark = pytest.mark.usefixtures("bubblewrap")

CONDA = "name: team\nchannels: [conda-forge]\ndependencies: [python=3.8, pillow]\n"


def test_a_conda_script_and_a_service_beside_a_timm_model(cli, micromamba, tmp_path):
    from mlflow import MlflowClient

    rows = grey_rows(48)
    old = script(tmp_path / "old", "assert sys.version_info[:2] == (3, 8)\nreturn level", **{"enviroment.yml": CONDA})
    marker = uuid.uuid4().hex
    server = service(tmp_path / "http", "return 1 - level / 255", higher="bona_fide")
    (server / "model.yaml").write_text((server / "model.yaml").read_text().replace("py 8000", f"py 8000 {marker}"))
    teams = [
        shutil.make_archive(old, "zip", tmp_path, "old"),
        server,
        script(tmp_path / "broken", "raise SystemExit('LEAK')"),
    ]
    command = ["evaluate", "--dataset", write_dataset(tmp_path / "d", rows), "--out", tmp_path / "store", "--json"]
    command += ["--model", timm_model(tmp_path / "m")[0], *(word for team in teams for word in ("--submission", team))]
    ran = cli(*command)
    results, folder = (
        {each["model"]: each for each in ran.json["results"]},
        tmp_path / "store" / "runs" / ran.json["run"],
    )

    assert ran.code == 0
    assert {name: each["rank"] for name, each in results.items()} == {"old": 1, "http": 1, "m": 3, "broken": 4}
    assert {name: row["score"] for name, row in stored_rows(folder, "old").items()} == {
        r["filename"]: r["level"] for r in rows
    }
    assert results["old"]["overall"]["at"]["class"]["bpcer"] == np.mean(
        [r["level"] >= 90 for r in rows if r["label"] == "bona_fide"]
    )
    assert all(results[name]["execution"]["seconds_per_image"] > 0 for name in ("old", "http"))
    assert "sandbox:bubblewrap" in results["old"]["signature"]
    assert results["broken"]["unranked"] == "Did not start."
    holding = [path for path in (tmp_path / "store").rglob("*") if path.is_file() and b"LEAK" in path.read_bytes()]
    assert holding == [folder / "logs" / "broken.log"]
    assert "LEAK" not in ran.out + ran.err
    client = MlflowClient(f"sqlite:///{tmp_path}/store/mlflow.db")
    assert len(client.search_runs([client.get_experiment_by_name("raypad").experiment_id])) == 4
    assert wait_until(lambda: not alive(marker), "the server to end with its actor", 30)

    again = cli(*command[:-2], "--no-tracking").json["results"]
    assert [each["execution"]["scored"] for each in again] == [0, 0, 0]


def test_position_in_a_batch_does_not_give_away_a_shard_of_one_label(cli, tmp_path):
    rows = sorted(grey_rows(400, labels=["bona_fide", "print"]), key=lambda row: row["label"])
    spy = script(tmp_path / "spy", "return names.index(name) / len(names)")
    places = ("--dataset", write_dataset(tmp_path / "d", rows, shards=2), "--out", tmp_path / "store")
    unclear = write_files(tmp_path / "unclear", {"LEAK1.py": "", "LEAK2.py": ""})
    ran = cli(
        "evaluate", *places, "--submission", spy, "--submission", unclear, "--no-sandbox", "--no-tracking", "--json"
    )
    result, absent = ran.json["results"]
    assert (ran.code, absent["unranked"], "LEAK2.py" in ran.err, "LEAK" in ran.out) == (
        0,
        "Did not start.",
        True,
        False,
    )
    assert 0.35 < result["overall"]["pooled"]["auc"] < 0.65
    assert "sandbox:none" in result["signature"]


@pytest.mark.filterwarnings("ignore")
def test_an_onnx_export_scores_as_its_timm_model(cli, tmp_path):
    import torch

    folder, network = timm_model(tmp_path / "m")
    description = "kind: onnx\nclasses: [print, bona_fide, screen]\nsize: 128"
    exported = write_files(tmp_path / "x", {"model.yaml": description})
    torch.onnx.export(network, (torch.rand(1, 3, 128, 128),), exported / "model.onnx", dynamo=False)
    places = ("--dataset", write_dataset(tmp_path / "d", grey_rows(8), shards=1), "--out", tmp_path / "store")
    run = cli("evaluate", *places, "--model", folder, "--model", exported, "--no-tracking", "--json").json["run"]
    ours, theirs = (
        [row["score"] for row in stored_rows(tmp_path / "store" / "runs" / run, name).values()] for name in "mx"
    )
    assert np.ptp(ours) > 0.01
    assert theirs == pytest.approx(ours, abs=1e-3)
