import numpy as np

from raypad._metrics.copies import copy_groups


def pictures(count, random, spread=15):
    """Signatures that share most of their detail, as those of one card design do."""
    design = random.normal(0, 20, 576)
    variations = random.normal(0, spread / 5, (25, 576))
    return np.rint(design + random.normal(size=(count, 25)) @ variations).clip(-120, 120).astype(np.int8)


def noisy(signatures, random):
    return signatures + random.integers(-1, 2, signatures.shape, np.int8)


def test_copies_are_found_among_too_many_alike_pictures_to_compare_all_pairs():
    random = np.random.default_rng(0)
    originals = pictures(6000, random, spread=5)
    groups = copy_groups(np.vstack([originals, noisy(originals[:300], random)]))
    assert groups.tolist() == [*range(6000), *range(300)]


def test_many_copies_of_one_picture_are_one_group():
    random = np.random.default_rng(1)
    originals = pictures(50, random)
    groups = copy_groups(np.vstack([originals, noisy(originals[[7] * 200], random)]))
    assert groups.tolist() == [*range(50), *[7] * 200]


def test_one_cell_that_differs_much_makes_another_picture():
    signatures = np.repeat(pictures(1, np.random.default_rng(2)), 4, axis=0)
    signatures[:, 0] = [127, 122, 110, -127]
    assert copy_groups(signatures).tolist() == [0, 0, 2, 3]


def test_blank_pictures_are_no_copies_of_each_other():
    assert copy_groups(np.zeros((3, 576), np.int8)).tolist() == [0, 1, 2]
