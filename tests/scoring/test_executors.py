"""The guarantees that both executors keep, and what makes them interchangeable."""

import shutil
import socket
import subprocess
import sys

import pytest

from raypad._store.image_index import IMAGE
from tests.support import servers
from tests.support.commands import command, rates_of
from tests.support.data import grey, grey_rows, python_model, stored_rows, write_dataset, write_files
from tests.support.evaluating import (
    QUICK,
    arguments,
    expected_rates,
    failure_kinds,
    run_folder,
    score_tables,
    scored_and_reused,
    stored_scores,
)
from tests.support.submissions import script

pytestmark = pytest.mark.slow

TROUBLE = """
    if level == 201: raise ValueError('no')
    if level == 203: return float('nan')
    if level == 205: ctypes.string_at(0)
    if level == 207: time.sleep(600)
    if level == 209: os._exit(7)
    return level
"""


class Guarantees:
    executor = ""

    def test_an_image_that_is_corrupt_or_kills_or_hangs_the_model_fails_alone(self, cli, tmp_path):
        bad_images = {
            3: (grey(9, kind="JPEG")[:300], "undecodable"),
            4: (b"", "undecodable"),
            8: (grey(201), "model error"),
            9: (grey(203), "not finite"),
            14: (grey(205), "crashed"),
            26: (grey(207), "timed out"),
            33: (grey(209), "crashed"),
        }
        rows = grey_rows(40)
        for number, (image, _) in bad_images.items():
            rows[number]["image"] = image
        write_dataset(tmp_path / "d", rows)
        python_model(tmp_path / "m", TROUBLE)

        ran = cli(*arguments(tmp_path, "--executor", self.executor, "--image-timeout", 1.5, "--batch-size", 2))

        assert (ran.code, ran.json["status"]) == (3, "gate_failed")
        assert failure_kinds(tmp_path, ran) == {number: kind for number, (_, kind) in bad_images.items()}
        scores = [row["score"] for _, row in sorted(stored_rows(run_folder(tmp_path, ran)).items())]
        assert scores == [None if number in bad_images else row["level"] for number, row in enumerate(rows)]

    def test_a_submission_sees_neither_the_dataset_nor_the_network(self, cli, bubblewrap, tmp_path):
        dataset = write_dataset(tmp_path / "d", grey_rows(4), shards=1)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            body = f"""
                sees_dataset = os.path.exists('{dataset}')
                reaches_host = socket.socket().connect_ex({listener.getsockname()}) == 0
                return 1000 * sees_dataset + 2000 * reaches_host + level
            """
            places = ("--dataset", dataset, "--submission", script(tmp_path / "m", body), "--out", tmp_path / "store")
            ran = cli("evaluate", *places, "--executor", self.executor, *QUICK)
        scores = [row["score"] for _, row in sorted(stored_rows(run_folder(tmp_path, ran)).items())]
        assert scores == [row["level"] for row in grey_rows(4)]

    def test_a_machines_fault_stops_the_run_and_names_the_node(self, cli, tmp_path):
        """The model leaves its process unable to decode anything, and then fails to allocate."""
        body = """
            import raypad._scoring.probe as probe
            def fail(data): raise MemoryError
            probe.decode = fail
            raise MemoryError
        """
        write_dataset(tmp_path / "d", grey_rows(4), shards=1)
        python_model(tmp_path / "m", body)
        ran = cli(*arguments(tmp_path, "--executor", self.executor))
        assert (ran.code, f"The node {socket.gethostname()}" in ran.err) == (1, True), ran.err
        assert "Traceback" not in ran.err
        assert not score_tables(tmp_path)


class TestLocal(Guarantees):
    executor = "local"


@pytest.mark.usefixtures("cluster")
class TestRay(Guarantees):
    executor = "ray"


def scores_without_timings(folder):
    rows = [row | {"seconds": None} for row in stored_scores(folder)]
    return sorted(rows, key=lambda row: row[IMAGE])


def test_a_killed_run_resumes_on_the_other_executor_and_both_give_the_same_store(cli, cluster, tmp_path):
    rows = grey_rows(60)
    write_dataset(tmp_path / "d", rows, shards=10)
    python_model(tmp_path / "m", f"time.sleep(0.2 * os.path.exists('{tmp_path}/slow'))\nreturn level")
    (tmp_path / "slow").touch()
    driver = subprocess.Popen(command(*arguments(tmp_path, "--executor", "local", "--actors", 1)))
    servers.wait_until(lambda: score_tables(tmp_path), "a first table")
    servers.kill_tree(driver)
    (tmp_path / "slow").unlink()

    on_ray = cli(*arguments(tmp_path, "--actors", 2))
    assert "Executor: ray, since there is a cluster to use" in on_ray.err
    assert 0 < on_ray.result["execution"]["reused"] < 60
    assert rates_of(on_ray.result) == expected_rates(rows)
    mostly_by_ray = scores_without_timings(tmp_path)

    for table in score_tables(tmp_path):
        table.unlink()
    assert scored_and_reused(cli(*arguments(tmp_path, "--executor", "local")).result) == (60, 0)
    assert scores_without_timings(tmp_path) == mostly_by_ray


def test_a_small_job_says_that_it_runs_locally_and_never_imports_ray(tmp_path):
    """Neither the driver nor a worker: here the name leads to a package that cannot be imported."""
    write_dataset(tmp_path / "d", grey_rows(8))
    python_model(tmp_path / "m")
    write_files(tmp_path / "first", {"ray/__init__.py": "raise SystemExit('Ray was imported')"})
    start = f"import sys; sys.path.insert(0, '{tmp_path}/first'); from raypad._cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", start, *map(str, arguments(tmp_path))], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Executor: local, since the job is small" in done.stderr
    assert "starting" not in done.stderr


def test_a_worker_that_cannot_start_is_not_started_without_end(cli, tmp_path, monkeypatch):
    write_dataset(tmp_path / "d", grey_rows(8))
    python_model(tmp_path / "m")
    monkeypatch.setattr(sys, "executable", shutil.which("false"))
    ran = cli(*arguments(tmp_path, "--executor", "local"))
    assert (ran.code, "ended as it started" in ran.err) == (1, True)
