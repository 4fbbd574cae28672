"""A few of the faults of `python -m benchmarks.cluster_soak`."""

import os
import random
import subprocess

import pytest

from raypad._runtime import files
from tests.support import faults
from tests.support.commands import command
from tests.support.data import grey_rows, python_model, write_dataset, write_files


@pytest.mark.parametrize("fault", [faults.kill_actors, faults.terminate])
def test_on_a_cluster_results_equal_an_undisturbed_runs(fault, cluster, tmp_path):
    check_undisturbed(fault, cluster, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault", [faults.kill_an_ingest, faults.two_at_once, faults.press_ctrl_c, faults.terminate, faults.replace_a_shard]
)
def test_on_one_machine_results_equal_an_undisturbed_runs(fault, tmp_path):
    check_undisturbed(fault, None, tmp_path)


def check_undisturbed(fault, cluster, folder):
    job = faults.Job(cluster, str(folder), folder, random.Random(0))
    fault(job)
    if "kill" in fault.__name__:
        assert job.kills.total()


def test_a_full_disk_is_a_clear_stop_that_leaves_no_half_file(bubblewrap, tmp_path):
    write_files(
        tmp_path / "in", {f"{label}/{at}.jpg": bytes([at]) * 100_000 for label in ("real", "print") for at in range(5)}
    )
    small = tmp_path / "small"
    small.mkdir()
    ingest = command("ingest", tmp_path / "in", "--out", small, "--shard-mb", 0.2)
    script = f'"$@"; echo $?; find {small} -type f -size -200000c'
    walls = ["bwrap", "--dev-bind", "/", "/", "--size", "500000", "--tmpfs", small]
    done = subprocess.run([*walls, "sh", "-c", script, "sh", *ingest], capture_output=True, text=True)
    assert done.stdout == "1\n"
    assert "No space left" in done.stderr
    assert "Traceback" not in done.stderr


def test_no_credential_in_a_uri_reaches_the_output_the_store_or_mlflow(cli, bucket, mlflow_server, tmp_path):
    from mlflow import MlflowClient

    secret = os.environ["AWS_SECRET_ACCESS_KEY"]
    places = ("--dataset", write_dataset(f"{bucket}/d", grey_rows(8)), "--model", python_model(f"{bucket}/m"))
    tracking = ("--tracking-uri", mlflow_server.replace("//", f"//ann:{secret}@"), "--experiment", "secrets")
    ran = cli("evaluate", *places, "--out", tmp_path, *tracking, "--json")
    refused = cli("evaluate", "--dataset", f"s3://key:{secret}@b/d", *places[2:], "--out", tmp_path, *tracking)
    client = MlflowClient(mlflow_server)
    (logged,) = client.search_runs([client.get_experiment_by_name("secrets").experiment_id])
    stored = [files.read(file.uri).decode("latin-1") for file in files.list_files(str(tmp_path)).values()]
    assert (ran.code, refused.code) == (0, 2)
    assert not any(secret in text for text in (ran.out, ran.err, refused.err, str(logged.to_dictionary()), *stored))
