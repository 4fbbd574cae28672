"""The learned card finder: what it is taught, and how its marks become a quad."""

import numpy as np
import pytest

pytestmark = pytest.mark.slow


def test_the_training_target_follows_the_card_through_augmentation():
    import torch

    from raypad._images.geometry import iou
    from raypad._images.learned_finder import SIDE, quad_of
    from raypad._training.finder import coverage
    from raypad._training.starting import initial_finder
    from raypad._training.tasks import finder_task

    def covered(quad, cells):
        return coverage(torch.tensor(quad)[None], cells)[0].numpy()

    method = initial_finder(finder_task(epochs=1).model, seed=0)
    quad = np.array([[0.3, 0.35], [0.7, 0.3], [0.72, 0.6], [0.33, 0.7]], np.float32)
    black = np.zeros((SIDE, SIDE, 3), np.uint8)
    white_card = np.where(covered(quad, SIDE)[..., None] > 0.5, 255, black)
    is_cluttered = []
    for seed in range(20):
        # With one seed, the two images differ only where the card has gone.
        dark, _ = method.augment(black, quad, None, np.random.default_rng(seed))
        light, moved_quad = method.augment(white_card, quad, None, np.random.default_rng(seed))
        difference = (light.astype(int) - dark).mean(2)
        on_card = covered(moved_quad, SIDE) > 0.5
        differs = difference > np.median(difference[on_card]) / 2
        assert (differs == on_card).mean() > 0.98

        perfect_logits = covered(moved_quad, SIDE // 8) - 0.5
        assert iou(quad_of(perfect_logits), moved_quad) > 0.93
        is_cluttered.append(dark.std(axis=(0, 1)).max() > 3)
    assert any(is_cluttered)
    assert not all(is_cluttered)


def test_no_mark_gives_no_quad():
    from raypad._images.learned_finder import quad_of

    assert quad_of(np.full((52, 52), -1.0)) is None


def test_a_bulge_in_the_mark_does_not_move_the_quad():
    from raypad._images.geometry import iou, rectangle
    from raypad._images.learned_finder import quad_of

    logits = np.full((52, 52), -1.0)
    logits[15:35, 10:42] = 1
    logits[35:39, 30:36] = 1  # The bulge.
    card = (rectangle(32, 20) + np.array([10, 15])) / 52
    assert iou(quad_of(logits), card) > 0.96


@pytest.mark.filterwarnings("error")
def test_any_mark_gives_a_convex_quad_or_none():
    import cv2

    from raypad._images.learned_finder import quad_of

    random = np.random.default_rng(0)
    quads = []
    for _ in range(300):
        blotches = random.normal(size=random.integers(2, 9, 2))
        quad = quad_of(cv2.resize(blotches, (52, 52)))
        if quad is not None:
            quads.append(quad.astype(np.float32))
    assert len(quads) > 50
    for quad in quads:
        assert cv2.isContourConvex(quad)
        assert np.abs(quad).max() < 4
