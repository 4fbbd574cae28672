import time
from contextlib import closing

import pytest

from raypad._runtime.cluster import Cluster
from raypad._runtime.console import say
from raypad._runtime.nodes import Node
from raypad._training.scaling import Scaling
from raypad._training.side_by_side import cpus_per_job, run_jobs


@pytest.mark.parametrize(
    ("nodes", "device", "jobs", "cpus"),
    [
        ([Node(cpus=16, gpus=0)], "cpu", 4, 4),
        ([Node(cpus=2, gpus=0)], "cpu", 4, 1),
        ([Node(cpus=0, gpus=0), Node(cpus=8, gpus=0), Node(cpus=8, gpus=0)], "cpu", 3, 4),
        ([Node(cpus=64, gpus=0), Node(cpus=24, gpus=4)], "cuda", 2, 6),
    ],
)
def test_jobs_share_out_the_cores(nodes, device, jobs, cpus):
    assert cpus_per_job(nodes, Scaling("ray", device, workers=1), jobs=jobs) == cpus


def test_on_ray_jobs_run_at_once_and_are_heard(cluster, tmp_path, capsys):
    class Meeting:
        """A job that ends only once both have begun."""

        def __init__(self, name):
            self.name = name

        def run(self, scaling):
            say(f"{self.name} has begun")
            (tmp_path / self.name).touch()
            deadline = time.monotonic() + 120
            while len(list(tmp_path.iterdir())) < 2 and time.monotonic() < deadline:
                time.sleep(0.05)
            return self.name, scaling.executor, len(list(tmp_path.iterdir()))

    planned = [("First", lambda: Meeting("a")), ("Second", lambda: Meeting("b"))]
    with closing(run_jobs(planned, Cluster(None), Scaling("ray", "cpu", workers=1))) as finished:
        outcomes = {position: outcome for position, _, outcome in finished}

    assert outcomes == {0: ("a", "local", 2), 1: ("b", "local", 2)}
    assert {"First: a has begun", "Second: b has begun"} <= set(capsys.readouterr().err.splitlines())
