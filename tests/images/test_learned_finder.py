"""The finder in the first release's files: how its marks become a quad."""

import numpy as np
import pytest

pytestmark = pytest.mark.slow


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


def test_its_files_still_open():
    from raypad._images.geometry import iou, rectangle
    from raypad._images.hardware import UNSHARED
    from raypad._images.learned_finder import Marker
    from raypad._images.network_finder import finder_of
    from raypad._images.samples import ImageSample

    marks_all = Marker()
    marks_all.head[-1].bias.data.fill_(100)
    sample = ImageSample(b"", pixels=np.zeros((200, 300, 3), np.uint8))
    [found] = finder_of(marks_all.state_dict()).find([sample], UNSHARED)
    assert iou(found.quad, rectangle(300, 200)) > 0.99
    assert found.confidence is None
