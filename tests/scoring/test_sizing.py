import pytest

from raypad._runtime.nodes import Node
from raypad._scoring.executors.sizing import PoolSize, pool_size, within_memory
from raypad.errors import InputError

GB = 1 << 30
CPU = {"CPU": 1}
QUARTER_GPU = {"GPU": 0.25}
HEAD = Node(cpus=0, gpus=0)


@pytest.mark.parametrize(
    ("least", "nodes", "tasks", "size"),
    [
        (CPU, [Node(8, 0)], 100, PoolSize(initial=8, most=8, cpus=1, gpus=0)),
        (CPU, [Node(8, 0)], 3, PoolSize(initial=3, most=3, cpus=1, gpus=0)),
        (QUARTER_GPU, [Node(16, 1)], 100, PoolSize(initial=4, most=4, cpus=4, gpus=0.25)),
        (QUARTER_GPU, [Node(2, 1)], 100, PoolSize(initial=4, most=4, cpus=0.5, gpus=0.25)),
        ({"GPU": 0.4}, [Node(16, 2)], 100, PoolSize(initial=4, most=4, cpus=3, gpus=0.4)),
        ({"GPU": 0.1}, [Node(20, 1)], 100, PoolSize(initial=10, most=10, cpus=2, gpus=0.1)),
    ],
)
def test_a_pool_on_one_machine_fills_it(least, nodes, tasks, size):
    assert pool_size(least, nodes, tasks=tasks, requested=None, can_grow=False) == size


@pytest.mark.parametrize(
    ("least", "nodes", "requested", "size"),
    [
        (CPU, [HEAD, Node(1, 0)], None, PoolSize(initial=1, most=100, cpus=1, gpus=0)),
        (CPU, [HEAD, Node(2, 0)], 3, PoolSize(initial=2, most=3, cpus=1, gpus=0)),
        (QUARTER_GPU, [HEAD, Node(16, 1), Node(64, 0)], None, PoolSize(initial=4, most=100, cpus=4, gpus=0.25)),
    ],
)
def test_a_pool_on_a_joined_cluster_starts_on_the_nodes_that_are_up_and_may_grow(least, nodes, requested, size):
    assert pool_size(least, nodes, tasks=100, requested=requested, can_grow=True) == size


def test_more_actors_than_a_fixed_cluster_holds_are_refused():
    with pytest.raises(InputError, match="3 actors with 1 CPU each cannot fit: there are 2 CPU"):
        pool_size(CPU, [Node(2, 0)], tasks=100, requested=3, can_grow=False)


@pytest.mark.parametrize(
    ("least", "nodes", "weights", "workers", "cpus"),
    [
        (CPU, [Node(16, 0, memory=4 * GB)], GB // 50, 16, 1),
        (CPU, [Node(16, 0, memory=64 * GB)], GB, 16, 1),
        (CPU, [Node(16, 0, memory=13 * GB)], GB, 4, 4),
        (CPU, [HEAD, Node(16, 0, memory=25 * GB), Node(8, 0, memory=64 * GB)], GB, 12, 2),
        (CPU, [Node(16, 0, memory=2 * GB)], GB, 1, 9),
        (QUARTER_GPU, [Node(16, 1, memory=7 * GB)], GB, 2, 6),
    ],
)
def test_a_node_gets_no_more_copies_of_large_weights_than_its_memory_holds(least, nodes, weights, workers, cpus):
    size = pool_size(within_memory(least, nodes, weights), nodes, tasks=100, requested=None, can_grow=False)
    assert (size.most, size.cpus) == (workers, cpus)
