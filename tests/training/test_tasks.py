import pytest

pytestmark = pytest.mark.slow


def test_each_class_counts_alike_whatever_its_size():
    from raypad._training.tasks import class_weights

    counts = [900, 90, 10]
    totals = [weight * count for weight, count in zip(class_weights(counts), counts, strict=True)]
    assert totals == pytest.approx([500, 250, 250])
