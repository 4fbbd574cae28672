import numpy as np

from raypad._images.augmentation import CHANCES, augmented


def noise():
    return np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)


def test_all_seven_augmentations_give_a_changed_copy():
    image = noise()
    assert len(CHANCES) == 7
    for change in CHANCES:
        changed = change(image, np.random.default_rng(1))
        assert changed.shape == image.shape, change
        assert changed.dtype == np.uint8, change
        assert not np.array_equal(changed, image), change
    assert np.array_equal(image, noise())


def test_augmentation_follows_its_seed():
    def with_twenty_seeds():
        return [augmented(noise(), np.random.default_rng(seed)).tobytes() for seed in range(20)]

    images = with_twenty_seeds()
    assert with_twenty_seeds() == images
    assert len(set(images)) > 10
