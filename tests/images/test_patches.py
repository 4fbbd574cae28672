import numpy as np
import pytest

pytestmark = pytest.mark.slow


def patches_of(photo, quad, count=4, side=4):
    import torch

    from raypad._images.patches import with_patches

    frame = torch.full((3, side, side), -1)
    tall = with_patches(frame, torch.from_numpy(photo).expand(3, -1, -1), quad, count)
    assert tall[:, :side].equal(frame)
    return np.split(tall[0, side:].numpy(), count)


def test_patches_are_the_photos_own_pixels_a_third_and_two_thirds_of_the_way():
    photo = np.arange(30 * 60).reshape(30, 60)
    expected = [photo[8:12, 18:22], photo[8:12, 38:42], photo[18:22, 18:22], photo[18:22, 38:42]]
    assert np.array_equal(patches_of(photo, None), expected)


def test_patches_follow_the_card_and_stay_in_the_photo():
    photo = np.arange(30 * 60).reshape(30, 60)
    upside_down_and_cut_off = np.array([(90, 27), (30, 27), (30, 3), (90, 3)])
    expected = [photo[17:21, 56:60], photo[17:21, 48:52], photo[9:13, 56:60], photo[9:13, 48:52]]
    assert np.array_equal(patches_of(photo, upside_down_and_cut_off), expected)


def test_a_photo_that_is_smaller_than_a_patch_is_padded_with_black():
    (patch,) = patches_of(np.ones((2, 3), int), None, count=1)
    assert np.array_equal(patch, [[1, 1, 1, 0], [1, 1, 1, 0], [0, 0, 0, 0], [0, 0, 0, 0]])
