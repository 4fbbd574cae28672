import pytest

from raypad._runtime.cluster import Cluster
from raypad._runtime.nodes import Node
from raypad._training.scaling import Scaling, settle_scaling, threads_on
from raypad.errors import InputError


@pytest.mark.parametrize(
    ("node", "device", "workers_here", "threads"),
    [
        (Node(cpus=48, gpus=4), "cuda", 1, 12),
        (Node(cpus=96, gpus=1), "cuda", 1, 16),
        (Node(cpus=8, gpus=4), "cpu", 2, 4),
        (Node(cpus=1, gpus=0), "cpu", 2, 1),
    ],
)
def test_a_worker_takes_its_share_of_the_node_that_it_runs_on(node, device, workers_here, threads):
    assert threads_on(node, device, workers_here=workers_here) == threads


def test_a_gpu_of_this_machine_can_train_without_ray():
    with Cluster(None) as cluster:
        scaling = settle_scaling(cluster, "local", device="cuda", workers=None, images=10**6)
    assert scaling == Scaling("local", "cuda", workers=1)


def test_a_joined_cluster_is_waited_for_until_the_time_limit(cluster, capsys):
    with Cluster(cluster.address, node_timeout=0.5) as joined, pytest.raises(InputError, match="no room for 3 workers"):
        settle_scaling(joined, "auto", device="cpu", workers=3, images=10)
    assert "Waiting up to" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize(("device", "backend"), [("cpu", "gloo"), ("cuda", "nccl")])
def test_the_backend_follows_the_device_and_not_the_machine(device, backend):
    from raypad._training.executors.rendezvous import rendezvous_for

    assert rendezvous_for(device).backend == backend
