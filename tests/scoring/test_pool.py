import pytest

from raypad._scoring.options import ScoringOptions

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("device", "tasks", "cpus", "gpus", "cpus_per_gpu", "size"),
    [
        ("cpu", 100, (8, 8), (0, 0), None, (8, 8, 1, 0)),
        ("cpu", 3, (8, 8), (0, 0), None, (3, 3, 1, 0)),
        ("cpu", 100, (0, 64), (0, 0), None, (1, 64, 1, 0)),
        ("cuda", 100, (16, 16), (1, 1), 16, (4, 4, 4, 0.25)),
        ("cuda", 100, (2, 2), (1, 1), 2, (4, 4, 0.5, 0.25)),
        ("cuda", 100, (0, 128), (0, 8), None, (1, 32, 1, 0.25)),
    ],
)
def test_a_pool_is_sized_from_what_the_cluster_has_and_can_have(device, tasks, cpus, gpus, cpus_per_gpu, size):
    from raypad._scoring.pool import PoolSize, pool_size

    assert pool_size(ScoringOptions(), device, tasks, {"CPU": cpus, "GPU": gpus}, cpus_per_gpu) == PoolSize(*size)
