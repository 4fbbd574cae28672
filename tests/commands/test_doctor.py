import pytest

from raypad._doctor import checks, speed
from raypad._runtime import files
from raypad._store.fingerprints import versions
from tests.support import servers
from tests.support.data import grey_rows, write_dataset

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def short_timings(monkeypatch):
    monkeypatch.setattr(speed, "_SECONDS_PER_STAGE", 0.05)


def statuses(node):
    return {check["name"]: check["status"] for check in node["checks"]}


def failures(ran):
    found = [check for node in ran.json["nodes"] for check in node["checks"] if check["status"] == "failed"]
    return {check["name"]: check["detail"] for check in found}


def test_a_sound_cluster_passes_and_nothing_is_left_in_the_store(cli, cluster, bucket, bubblewrap):
    dataset = write_dataset(f"{bucket}/d", grey_rows(8))
    ran = cli("doctor", "--dataset", dataset, "--out", f"{bucket}/store", "--no-tracking", "--json")
    driver, worker = ran.json["nodes"]  # The two nodes are of one kind.
    assert ran.code == 0
    assert statuses(driver) == {"dataset": "ok", "store": "ok", "mlflow": "skipped"}
    assert worker["kind"] == "1 CPU, 0 GPU"
    passed = [name for name, status in statuses(worker).items() if status == "ok"]
    assert passed == ["versions", "decoder", "sandbox", "dataset", "store"]
    assert worker["speed"]["decode"] > worker["speed"]["model"] > 0
    assert not files.list_files(f"{bucket}/store")


def test_on_one_machine_it_tries_mlflow_and_names_the_bottleneck(cli, mlflow_server, bubblewrap):
    ran = cli("doctor", "--device", "cpu", "--tracking-uri", mlflow_server)
    assert ran.code == 0, ran.out
    assert f"is at {mlflow_server}" in ran.out
    assert "The bottleneck is the model" in ran.out


def test_each_failure_comes_with_its_remedy(cli, minio, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    places = ("--dataset", tmp_path / "nothing", "--out", "s3://no-such-bucket/store")
    ran = cli(
        "doctor", *places, "--device", "cuda", "--tracking-uri", f"http://127.0.0.1:{servers.free_port()}", "--json"
    )
    remedies = {
        "dataset": "raypad ingest",
        "store": "Create the bucket",
        "mlflow": "--tracking-uri",
        "driver": "driver",
        "cuda": "--device cpu",
        "decoder": "--decoder torchvision",
        "sandbox": "apt-get install bubblewrap",
    }
    assert ran.code == 3
    assert failures(ran).keys() == remedies.keys()
    for name, remedy in remedies.items():
        assert remedy in failures(ran)[name]


def test_a_baseline_that_fails_gets_no_speed(cli, monkeypatch):
    from raypad._models.network import NetworkScorer

    def fail(*_):
        raise RuntimeError("no kernel")

    monkeypatch.setattr(NetworkScorer, "run", fail)
    ran = cli("doctor", "--device", "cpu", "--no-sandbox", "--no-tracking", "--json")
    assert ran.code == 3
    assert "no kernel" in failures(ran)["speed"]


def test_a_node_with_other_versions_is_named():
    check = checks.run_check("versions", lambda: checks.same_versions(versions() | {"torch": "1.0"}))
    assert check.status == "failed"
    assert "1.0 on the driver" in check.detail


def test_a_store_that_ignores_the_condition_of_a_write_is_named(tmp_path, monkeypatch):
    write = files.write
    monkeypatch.setattr(files, "write", lambda uri, data, replace: write(uri, data))
    check = checks.run_check("store", lambda: checks.conditional_writes(str(tmp_path)))
    assert check.status == "failed"
    assert "If-None-Match" in check.detail


def test_a_node_that_does_not_see_the_drivers_store_is_named(tmp_path):
    check = checks.run_check("store", lambda: checks.shared_store(str(tmp_path), f"{tmp_path}/only-on-the-driver"))
    assert check.status == "failed"
    assert "all nodes share" in check.detail
