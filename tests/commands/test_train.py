import json
import os
import signal
import subprocess

import pytest

from raypad._runtime import files
from tests.support.commands import command
from tests.support.data import grey, grey_rows, write_dataset
from tests.support.servers import kill_tree, wait_until

SMALL = ("--weights", "random", "--size", 64, "--batch-size", 8)


def separable(count, seed=0):
    """Dark bona fide and bright attacks, in shards of one label each."""
    rows = [
        row | {"image": grey(row["level"] // 4 + 150 * (row["label"] != "bona_fide"), (20 + seed, 12 + at))}
        for at, row in enumerate(grey_rows(count, seed, f"{seed}-"))
    ]
    return sorted(rows, key=lambda row: row["label"])


def test_training_survives_a_kill_and_ctrl_c_and_carries_its_thresholds(cli, cluster, bucket, mlflow_server, tmp_path):
    from mlflow import MlflowClient

    tracking, log = ("--tracking-uri", mlflow_server, "--experiment", "training"), tmp_path / "log"
    rows = separable(121)
    rows[3]["image"] = b"not a picture"
    options = (
        "--architecture",
        "test_resnet",
        *SMALL,
        "--no-align",
        "--epochs",
        8,
        "--learning-rate",
        0.01,
        "--workers",
        2,
    )
    places = ("--dataset", write_dataset(f"{bucket}/d", rows, 4), "--out", f"{bucket}/m", "--address", cluster.address)

    def wait_for_epoch(number):
        wait_until(lambda: f"Epoch {number}" in log.read_text() or driver.poll() is not None, f"epoch {number}", 200)

    # A controller that is slow to record checkpoints: Ctrl-C must still lose no epoch that was announced.
    lagging = os.environ | {"RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "3"}
    driver = subprocess.Popen(command("train", *places, *options, *tracking), stderr=log.open("w"), env=lagging)
    try:
        wait_for_epoch(1)
        _, victim = cluster.actors("RayTrainWorker")
        victim.kill()
        assert "Epoch 4" not in log.read_text()
        wait_for_epoch(5)
        driver.send_signal(signal.SIGINT)
        assert (driver.wait(60), log.read_text().split()[-1]) == (1, "Aborted!"), log.read_text()
    finally:
        kill_tree(driver)
    assert "1 image that cannot be decoded" in log.read_text()

    on_ctrl_c = signal.getsignal(signal.SIGINT)
    assert cli("train", *places, *options, *tracking).code == 0
    assert signal.getsignal(signal.SIGINT) is on_ctrl_c
    wait_until(
        lambda: not cluster.actors("TrainController") + cluster.actors("RayTrainWorker"), "the actors to end", 30
    )
    record = json.loads(files.read(f"{bucket}/m/training.json"))
    assert [each["epoch"] for each in record["history"]] == list(range(1, 9))
    assert record["best"]["rates"]["av_rank"] == min(each["rates"]["av_rank"] for each in record["history"])

    places = (
        "--dataset",
        write_dataset(f"{bucket}/t", separable(40, seed=9)),
        "--model",
        f"{bucket}/m",
        "--out",
        f"{bucket}/s",
    )
    result = cli("evaluate", *places, *tracking, "--json", "--actors", 1).result
    assert (result["overall"]["pooled"]["eer"], result["images"]["seen_in_training"]) == (0, 0)
    assert result["thresholds"]["dev_eer"]["value"] == record["best"]["thresholds"]["eer"]
    client = MlflowClient(mlflow_server)
    experiment = [client.get_experiment_by_name("training").experiment_id]
    (evaluation,) = client.search_runs(experiment, "tags.raypad.status = 'ok'")
    (interrupted,) = client.search_runs(experiment, "attributes.status = 'FAILED'")
    # A clock's readings are the same only if these epochs were not trained again.
    speeds = client.get_metric_history(interrupted.info.run_id, "images_per_second")
    assert [each.value for each in speeds[:5]] == [each["images_per_second"] for each in record["history"][:5]]
    losses = client.get_metric_history(evaluation.data.tags["raypad.training_run"], "loss")
    assert [each.value for each in losses] == [each["loss"] for each in record["history"]]

    again = cli("train", "--dataset", f"{bucket}/d", "--out", f"{bucket}/m", *options, "--no-tracking")
    assert (again.code, json.loads(files.read(f"{bucket}/m/training.json"))["history"]) == (0, record["history"])


@pytest.mark.slow
def test_weights_that_cannot_be_had_stop_the_run(cli, tmp_path):
    import safetensors.torch
    import timm

    from raypad._training.options import Schedule
    from raypad._training.starting import start

    train = ("train", "--dataset", write_dataset(tmp_path / "d", grey_rows(40)), "--no-tracking", "--out")
    assert cli(*train, tmp_path / "m", "--architecture", "efficientnetv2_s").refused(
        "cannot be had", "--weights random"
    )
    assert cli(*train, tmp_path / "m", "--architecture", "mobilevitv2_1").refused("no architecture", "mobilevitv2_050")
    assert cli(*train, tmp_path / "d", "--architecture", "resnet18").refused("did not write")

    source = timm.create_model("test_resnet")
    safetensors.torch.save_file(source.state_dict(), file := tmp_path / "w.safetensors")
    assert cli(*train, tmp_path / "m", "--architecture", "resnet10t", "--weights", file).refused(
        "does not fit resnet10t"
    )
    loaded = start(Schedule(architecture="test_resnet", weights=file), ["bona_fide", "a", "b"], 0).network.network
    assert loaded.conv1[0].weight.equal(source.conv1[0].weight)
    assert loaded.fc.out_features == 3


@pytest.mark.slow
def test_each_class_counts_alike_whatever_its_size():
    from raypad._training.tasks import class_weights

    counts = [900, 90, 10]
    assert [weight * count for weight, count in zip(class_weights(counts), counts, strict=True)] == pytest.approx(
        [500, 250, 250]
    )
