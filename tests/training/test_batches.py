import numpy as np
import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("count", "workers"), [(5, 1), (130, 2), (3000, 1), (3001, 4)])
def test_workers_get_equal_shares_of_different_images_in_a_new_order_each_epoch(count, workers):
    from raypad._training.batches import shuffled_share

    numbers = np.sort(np.random.default_rng(0).choice(2 * count, count, replace=False))

    def shares(epoch):
        return [shuffled_share(numbers, seed=3, epoch=epoch, rank=rank, workers=workers) for rank in range(workers)]

    first = shares(epoch=0)
    assert {len(share) for share in first} == {count // workers}
    assert np.isin(first, numbers).all()
    assert len(np.unique(first)) == count // workers * workers
    assert np.array_equal(first, shares(epoch=0))
    assert not np.array_equal(first, shares(epoch=1))
