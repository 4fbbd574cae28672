import os
import subprocess
import sys

import pytest

from raypad._runtime import ray_private
from raypad._runtime.cluster import Cluster
from raypad._runtime.console import progress
from raypad._runtime.nodes import Node
from raypad._scoring.options import ScoringOptions
from raypad._scoring.profiles import settle_device
from raypad.errors import RunError


@pytest.mark.parametrize(
    ("address", "is_large", "device", "said"),
    [
        (None, False, "cpu", "local, since the job is small"),
        (None, True, "cpu", "ray, since the job is large"),
        (None, False, "cuda", "ray, since the job uses GPUs"),
        ("127.0.0.1:1", False, "cpu", "ray, since there is a cluster"),
    ],
)
def test_auto_says_which_executor_it_chose(address, is_large, device, said, capsys):
    chosen = Cluster(address).choose_executor("auto", is_large=is_large, device=device)
    assert chosen == said.partition(",")[0]
    assert said in capsys.readouterr().err


@pytest.mark.parametrize(
    ("nodes", "asked", "device", "says_so"),
    [
        ([Node(0, 0)], "auto", "cpu", True),
        ([Node(0, 0)], "cuda", "cuda", False),
        ([Node(0, 0), Node(8, 0)], "auto", "cpu", False),
        ([Node(0, 0), Node(8, 1)], "auto", "cuda", False),
    ],
)
def test_the_device_of_a_joined_cluster(nodes, asked, device, says_so, monkeypatch, capsys):
    monkeypatch.setattr(Cluster, "nodes", lambda _: nodes)
    assert settle_device(ScoringOptions(device=asked), Cluster("127.0.0.1:1")) == device
    assert ("--device cpu is assumed" in capsys.readouterr().err) == says_so


@pytest.mark.slow
def test_the_address_of_ray_start_is_read_where_ray_writes_it(tmp_path, monkeypatch):
    from ray._private.utils import write_ray_address

    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    assert ray_private.address_of_ray_start() is None
    (tmp_path / "ray").mkdir()
    write_ray_address("127.0.0.1:1")
    assert ray_private.address_of_ray_start() == "127.0.0.1:1"
    assert Cluster(None).is_fixed  # Nothing answers there.


@pytest.mark.slow
def test_a_temporary_folder_that_is_too_long_for_ray_is_named(tmp_path):
    folder = tmp_path / ("x" * 80)
    folder.mkdir()
    variables = {name: value for name, value in os.environ.items() if name != "RAY_TMPDIR"} | {"TMPDIR": str(folder)}
    code = "from raypad._runtime.cluster import Cluster; Cluster('local').connect()"
    done = subprocess.run([sys.executable, "-c", code], env=variables, capture_output=True, text=True)
    assert f"InputError: Ray cannot keep its sockets under TMPDIR={folder}" in done.stderr


@pytest.mark.slow
def test_a_ray_that_is_slow_to_start_gives_a_sentence(monkeypatch):
    import ray

    def time_out(*_, **__):
        raise Exception("The current node timed out during startup.")

    monkeypatch.setattr(ray, "init", time_out)
    with pytest.raises(RunError, match=r"did not start .*timed out.*--executor local"), Cluster("local") as cluster:
        cluster.connect()


def test_a_log_gets_no_progress_line_while_nothing_is_done(monkeypatch, capsys):
    monkeypatch.setattr("raypad._runtime.console._LOG_EVERY_SECONDS", 0)
    with progress("Scoring", 10) as update:
        for done in (0, 0, 4, 4, 10):
            update(done)
    assert [line.split()[1] for line in capsys.readouterr().err.splitlines()] == ["4/10", "10/10"]
