"""The main job with every real part."""

import csv
import json
import subprocess

import numpy as np
import pytest
from PIL import Image, ImageOps

from raypad._runtime import files
from tests.support import servers
from tests.support.commands import run_apart
from tests.support.data import grey_rows, python_model, stored_rows, timm_model, write_dataset, write_files
from tests.support.growing_cluster import growing_cluster

HEADLINE = ("eer", "bpcer10", "bpcer20", "bpcer100", "av_rank")

# Grey copies have little colour. No image is scored until two nodes have loaded the model, so the pool must grow.
GREYNESS = """
    import os, pathlib, time

    def load(device):
        import ray

        nodes = pathlib.Path("{nodes}")
        (nodes / ray.get_runtime_context().get_node_id()).touch()
        while len(os.listdir(nodes)) < 2:
            time.sleep(0.2)
        return lambda images: [-(image.max(2) - image.min(2)).mean() for image in images]
"""


def photos_of(manifest):
    """Each row, with its picture as a person sees it."""
    with manifest.open() as file:
        for row in csv.DictReader(file):
            yield row, ImageOps.exif_transpose(Image.open(manifest.parent / row["filename"])).convert("RGB")


def plain_loop(network, manifest):
    import torch
    from torchvision.transforms import functional

    for row, image in photos_of(manifest):
        # MobileViTv2 takes pixels in [0, 1], without ImageNet's mean and deviation.
        pixels = functional.to_tensor(functional.resize(image, [128, 128]))
        with torch.no_grad():
            genuine = network(pixels[None]).double().softmax(1)[0, 1]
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


@pytest.mark.slow
def test_real_photos_score_as_in_a_plain_pytorch_loop(cli, shared, tmp_path):
    check_real_photos(cli, shared, tmp_path, "cpu", 0.005)


@pytest.mark.gpu
@pytest.mark.slow
def test_real_photos_on_a_gpu(shared, tmp_path):
    import torch

    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    check_real_photos(run_apart, shared, tmp_path, "cuda", 0.05)


def logged_run(mlflow_server, experiment):
    from mlflow import MlflowClient

    client = MlflowClient(mlflow_server)
    (run,) = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
    return run


def stored_result(store, logged):
    (result,) = json.loads(files.read(f"{store}/runs/{logged.data.tags['raypad.run']}/results.json"))["results"]
    return result


def rejected_by_country(manifests, threshold):
    """Whether each image is called an attack, by its country and by whether it is one. Computed without raypad."""
    rejected = {}
    for manifest in manifests:
        for row, image in photos_of(manifest):
            red, green, blue = (np.asarray(channel) for channel in image.split())
            spread = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
            key = row["country"], row["label"] != "bona_fide"
            rejected.setdefault(key, []).append(-spread.mean() >= threshold)
    return rejected


def test_a_ray_job_grows_a_cluster_from_zero_and_takes_real_frames_from_minio_to_mlflow(
    cli, shared, bucket, mlflow_server, tmp_path_factory
):
    manifests = [shared / "data" / name / "manifest.csv" for name in ("dlc2021", "photos")]
    for manifest in manifests:
        assert cli("ingest", manifest, "--out", f"{bucket}/d", "--shard-mb", 2).code == 0
    nodes = tmp_path_factory.mktemp("nodes")
    write_files(python_model(f"{bucket}/m"), {"net.py": GREYNESS.format(nodes=nodes)})
    job = ["python", "-m", "raypad.evaluate", "--dataset", f"{bucket}/d", "--model", f"{bucket}/m"]
    job += ["--out", f"{bucket}/store", "--tracking-uri", mlflow_server, "--experiment", "job"]

    with growing_cluster(tmp_path_factory.mktemp("growing")) as cluster:
        submit = [servers.BIN / "ray", "job", "submit", "--address", cluster.dashboard, "--"]
        done = subprocess.run([*submit, *job], capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    assert "--device cpu is assumed" in done.stdout
    assert "The cluster has 0 CPU" in done.stdout
    assert "Scoring: 387/387 images" in done.stdout
    assert "core_worker" not in done.stdout
    assert "infeasible" not in done.stdout
    assert len(list(nodes.iterdir())) == 2

    logged = logged_run(mlflow_server, "job")
    threshold = stored_result(f"{bucket}/store", logged)["thresholds"]["eer"]["value"]
    rejected = rejected_by_country(manifests, threshold)
    assert len(rejected) > 8
    for (country, is_attack), decisions in rejected.items():
        if not country:
            continue
        rate, share = ("apcer", 1 - np.mean(decisions)) if is_attack else ("bpcer", np.mean(decisions))
        assert logged.data.metrics[f"by/country/{country}/at/eer/{rate}"] == pytest.approx(share)


def test_a_run_on_minio_reaches_mlflow_whatever_its_countries_are_called(cli, bucket, mlflow_server):
    from mlflow import MlflowClient

    names = {"CHL": "CHL", "MEX": "Côte d'Ivoire", "PAN": "Korea, Republic of"}
    write_dataset(f"{bucket}/d", [row | {"country": names[row["country"]]} for row in grey_rows(90)], shards=4)
    places = ("--dataset", f"{bucket}/d", "--model", python_model(f"{bucket}/m"), "--out", f"{bucket}/store")
    assert cli("evaluate", *places, "--tracking-uri", mlflow_server, "--experiment", "countries").code == 0

    logged = logged_run(mlflow_server, "countries")
    result = stored_result(f"{bucket}/store", logged)
    keys = {name: key for key, name in json.loads(logged.data.tags["raypad.keys"]).items()} | {"CHL": "CHL"}
    for country in names.values():
        pooled = result["by"]["country"][country]["pooled"]
        for rate in HEADLINE:
            assert logged.data.metrics[f"by/country/{keys[country]}/{rate}"] == pooled[rate]
    assert logged.data.metrics["eer"] == result["overall"]["pooled"]["eer"] > 0
    assert logged.data.metrics["execution/images_per_second"] > 0
    assert logged.inputs.dataset_inputs[0].dataset.digest == result["provenance"]["dataset_fingerprint"]
    artifacts = MlflowClient(mlflow_server).list_artifacts(logged.info.run_id)
    assert {"results.json", "failures.csv"} <= {artifact.path for artifact in artifacts}


@pytest.mark.usefixtures("scoring_here")
def test_results_outlive_a_tracking_server_that_is_down(cli, mlflow_server, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    places = ("--dataset", write_dataset(tmp_path / "d", grey_rows(8)), "--model", python_model(tmp_path / "m"))
    command = ("evaluate", *places, "--out", tmp_path / "store", "--experiment", "late", "--tracking-uri")
    ran = cli(*command, f"http://ann:hunter2@127.0.0.1:{servers.free_port()}")
    (written,) = (tmp_path / "store").glob("runs/*/results.json")
    assert ran.code == 1
    assert "Run again to log them" in ran.err
    assert "BPCER100" in ran.out
    assert "hunter2" not in ran.err + written.read_text()

    assert cli(*command, mlflow_server).code == 0
    assert logged_run(mlflow_server, "late").data.metrics["execution/reused"] == 8
