"""The main job with every real part."""

import csv
import json
import subprocess

import pytest

from raypad._runtime import files
from tests.support import servers
from tests.support.commands import run_apart
from tests.support.data import grey_rows, python_model, stored_rows, timm_model, write_dataset


def plain_loop(network, manifest):
    import torch
    from PIL import Image, ImageOps
    from torchvision.transforms import functional

    with manifest.open() as file, torch.no_grad():
        for row in csv.DictReader(file):
            image = ImageOps.exif_transpose(Image.open(manifest.parent / row["filename"])).convert("RGB")
            # MobileViTv2 takes pixels in [0, 1], without ImageNet's mean and deviation.
            genuine = (
                network(functional.to_tensor(functional.resize(image, [128, 128]))[None]).double().softmax(1)[0, 1]
            )
            yield row["filename"], float(((1 - genuine) / genuine).log())


def check_real_photos(run, shared, folder, device, tolerance):
    manifest = shared / "data" / "photos" / "manifest.csv"
    model, network = timm_model(folder / "m")
    assert run("ingest", manifest, "--out", folder / "d").code == 0
    places = ("--dataset", folder / "d", "--model", model, "--out", folder / "store")
    ran = run("evaluate", *places, "--device", device, "--no-tracking", "--json")
    ours = {name: row["score"] for name, row in stored_rows(folder / "store" / "runs" / ran.json["run"]).items()}
    theirs = dict(plain_loop(network, manifest))
    assert (len(theirs), ran.result["provenance"]["device"]) == (12, device)
    assert max(theirs.values()) - min(theirs.values()) > 5 * tolerance
    assert ours == pytest.approx(theirs, abs=tolerance)


def test_real_photos_score_as_in_a_plain_pytorch_loop(cli, cluster, shared, tmp_path):
    check_real_photos(cli, shared, tmp_path, "cpu", 0.005)


@pytest.mark.gpu
@pytest.mark.slow
def test_real_photos_on_a_gpu(shared, tmp_path):
    import torch

    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    check_real_photos(run_apart, shared, tmp_path, "cuda", 0.05)


def test_a_ray_job_takes_minio_to_mlflow(cluster, bucket, mlflow_server):
    from mlflow import MlflowClient

    names = {"CHL": "CHL", "MEX": "Côte d'Ivoire", "PAN": "Korea, Republic of"}
    write_dataset(f"{bucket}/d", [row | {"country": names[row["country"]]} for row in grey_rows(90)], shards=4)
    python_model(f"{bucket}/m")
    job = ["python", "-m", "raypad.evaluate", "--dataset", f"{bucket}/d", "--model", f"{bucket}/m"]
    job += ["--out", f"{bucket}/store", "--tracking-uri", mlflow_server, "--experiment", "job"]
    log = subprocess.check_output(
        [servers.BIN / "ray", "job", "submit", "--address", cluster.dashboard, "--", *job], text=True
    )
    assert "Scoring: 90/90 images" in log
    assert "core_worker" not in log

    client = MlflowClient(mlflow_server)
    (logged,) = client.search_runs([client.get_experiment_by_name("job").experiment_id])
    stored = json.loads(files.read(f"{bucket}/store/runs/{logged.data.tags['raypad.run']}/results.json"))
    (result,) = stored["results"]
    keys = {name: key for key, name in json.loads(logged.data.tags["raypad.keys"]).items()} | {"CHL": "CHL"}
    for country in names.values():
        for rate in ("eer", "bpcer10", "bpcer20", "bpcer100", "av_rank"):
            assert (
                logged.data.metrics[f"by/country/{keys[country]}/{rate}"]
                == result["by"]["country"][country]["pooled"][rate]
            )
    assert logged.data.metrics["eer"] == result["overall"]["pooled"]["eer"] > 0
    assert logged.data.metrics["execution/images_per_second"] > 0
    assert logged.inputs.dataset_inputs[0].dataset.digest == result["provenance"]["dataset_fingerprint"]
    assert {"results.json", "failures.csv"} <= {each.path for each in client.list_artifacts(logged.info.run_id)}


def test_results_outlive_a_tracking_server_that_is_down(cli, cluster, mlflow_server, tmp_path, monkeypatch):
    from mlflow import MlflowClient

    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    places = ("--dataset", write_dataset(tmp_path / "d", grey_rows(8)), "--model", python_model(tmp_path / "m"))
    command = ("evaluate", *places, "--out", tmp_path / "store", "--experiment", "late", "--tracking-uri")
    ran = cli(*command, f"http://ann:hunter2@127.0.0.1:{servers.free_port()}")
    (written,) = (tmp_path / "store").glob("runs/*/results.json")
    assert (ran.code, "Run again to log them" in ran.err, "BPCER100" in ran.out) == (1, True, True)
    assert "hunter2" not in ran.err + written.read_text()

    assert cli(*command, mlflow_server).code == 0
    client = MlflowClient(mlflow_server)
    (logged,) = client.search_runs([client.get_experiment_by_name("late").experiment_id])
    assert logged.data.metrics["execution/reused"] == 8
