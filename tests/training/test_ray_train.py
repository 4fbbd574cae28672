"""What only Ray Train can show. Each start of its workers takes many seconds, so there are as few as will do."""

import signal
import subprocess

import pytest

from tests.support.commands import command
from tests.support.data import write_dataset
from tests.support.servers import kill_tree, wait_until
from tests.training.scripted import SMALL, ScriptedMethod, separable, training_record


def wait_for_the_actors_to_end(cluster):
    def have_ended():
        return not cluster.actors("TrainController") and not cluster.actors("RayTrainWorker")

    wait_until(have_ended, "the actors to end", 30)


def test_two_workers_train_over_s3_and_survive_a_kill(cli, cluster, bucket, tmp_path):
    rows = separable(61)
    rows[3]["image"] = b"not a picture"
    method = ScriptedMethod(tmp_path)
    kill = method.order("kill-second-worker", after_epoch=1)
    places = ("--dataset", write_dataset(f"{bucket}/d", rows, shards=4), "--out", f"{bucket}/m")
    on_ctrl_c = signal.getsignal(signal.SIGINT)

    ran = cli("train", *places, *method.flags(), "--epochs", 8, "--workers", 2, "--no-tracking")

    assert ran.code == 0, ran.err
    assert not kill.exists()
    assert "on 2 CPU workers" in ran.err
    assert "1 image that cannot be decoded" in ran.err
    record = training_record(f"{bucket}/m")
    assert [epoch["epoch"] for epoch in record["history"]] == list(range(1, 9))
    assert record["best"]["rates"]["eer"] == 0
    assert signal.getsignal(signal.SIGINT) is on_ctrl_c
    wait_for_the_actors_to_end(cluster)


def test_tasks_compute_a_probes_features_as_this_process_does(cli, cluster, bucket, tmp_path):
    dataset = write_dataset(f"{bucket}/d", separable(24), shards=1)
    probe = ("train", "--dataset", dataset, "--method", "probe", "--architecture", "test_vit", *SMALL, "--epochs", 1)

    on_ray = cli(*probe, "--out", f"{bucket}/m", "--address", cluster.address, "--no-tracking")
    here = cli(*probe, "--out", tmp_path / "m", "--executor", "local", "--no-tracking")

    assert "Executor: ray" in on_ray.err
    assert on_ray.code == here.code == 0, on_ray.err
    thresholds = [training_record(model)["threshold"]["value"] for model in (f"{bucket}/m", tmp_path / "m")]
    assert thresholds[0] == pytest.approx(thresholds[1], abs=1e-3)


def test_ctrl_c_loses_no_epoch_and_each_executor_resumes_the_other(cli, cluster, mlflow_server, tmp_path):
    from mlflow import MlflowClient

    method = ScriptedMethod(tmp_path)
    places = ("--dataset", write_dataset(tmp_path / "d", separable(40)), "--out", tmp_path / "m")
    training = ("train", *places, *method.flags(), "--epochs", 4)
    here = ("--executor", "local", "--no-tracking")
    on_ray = ("--address", cluster.address, "--tracking-uri", mlflow_server, "--experiment", "on ray")

    method.order("interrupt", after_epoch=1)
    assert cli(*training, *here).code == 1

    wait = method.order("wait", after_epoch=3)
    log = tmp_path / "log"
    with log.open("w") as stderr:
        driver = subprocess.Popen(command(*training, *on_ray), stderr=stderr)
    try:
        wait_until(lambda: "Epoch 3" in log.read_text() or driver.poll() is not None, "epoch 3", 400)
        driver.send_signal(signal.SIGINT)
        assert driver.wait(60) == 1, log.read_text()
    finally:
        kill_tree(driver)
    assert "Executor: ray" in log.read_text()
    assert "Resuming after epoch 1 of 4" in log.read_text()
    assert log.read_text().split()[-1] == "Aborted!", log.read_text()
    wait_for_the_actors_to_end(cluster)

    wait.unlink()
    finished = cli(*training, *here)
    assert finished.code == 0, finished.err
    assert "Resuming after epoch 3 of 4" in finished.err

    all_here = ("train", *places[:2], "--out", tmp_path / "all here", *method.flags(), "--epochs", 4, *here)
    assert cli(*all_here).code == 0
    losses = [[epoch["loss"] for epoch in training_record(tmp_path / name)["history"]] for name in ("m", "all here")]
    # The executors take the same batches, though with other numbers of threads they round differently.
    assert losses[0] == pytest.approx(losses[1], rel=0.01)

    client = MlflowClient(mlflow_server)
    experiment = client.get_experiment_by_name("on ray").experiment_id
    (interrupted,) = client.search_runs([experiment], "attributes.status = 'FAILED'")
    speeds = client.get_metric_history(interrupted.info.run_id, "images_per_second")
    # A clock's readings are the same only if these epochs were not trained again.
    history = training_record(tmp_path / "m")["history"]
    assert [speed.value for speed in speeds] == [epoch["images_per_second"] for epoch in history[:3]]
