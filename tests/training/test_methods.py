import math
from itertools import product

import numpy as np
import pytest

pytestmark = pytest.mark.slow


def between_pixels(plane, x, y):
    """Bilinear, and zero outside."""
    return sum(
        plane[row, column] * (1 - abs(x - column)) * (1 - abs(y - row))
        for row, column in product(*((math.floor(at), math.floor(at) + 1) for at in (y, x)))
        if 0 <= row < plane.shape[0] and 0 <= column < plane.shape[1]
    )


@pytest.mark.parametrize(("along_x", "stride"), [(True, 1), (False, 1), (True, 2), (False, 2)])
def test_a_snake_convolution_equals_its_direct_computation(along_x, stride):
    import torch

    from raypad._models.methods.asmodeus import Snake

    torch.manual_seed(0)
    snake, images = Snake(2, 3, along_x=along_x, taps=7, stride=stride), 3 * torch.randn(2, 2, 6, 9)
    steps, weights = snake.steps(images).tanh().detach().numpy(), snake.mix.weight.detach().numpy().reshape(3, 2, 7)
    expected = np.zeros((2, 3, *steps.shape[2:]))
    for image, row, column, channel, tap in product(range(2), *map(range, steps.shape[2:]), range(2), range(-3, 4)):
        own = steps[image, :, row, column]
        aside = own[:-tap].sum() if tap < 0 else own[3 : 3 + tap].sum()
        x, y = stride * np.array([column, row]) + ((tap, aside) if along_x else (aside, tap))
        expected[image, :, row, column] += weights[:, channel, tap + 3] * between_pixels(
            images[image, channel].numpy(), x, y
        )
    found = snake(images.contiguous(memory_format=torch.channels_last))
    assert found.detach().numpy() == pytest.approx(expected, abs=1e-4)
    found.square().sum().backward()
    assert snake.steps.weight.grad.abs().sum(dim=(1, 2, 3)).min() > 0


def aligned(country, subject, label="bona_fide"):
    from raypad._datasets.synthetic.scenes import specimen
    from raypad._images.aligning import crop
    from raypad._images.samples import ImageSample

    image, quad = specimen(country, subject, label)
    return crop(ImageSample(b"", tuple(quad.ravel()), pixels=np.array(image)), 224, True).pixels


@pytest.mark.parametrize("country", ["Arvenia", "Brumaland", "Corvessa", "Duskmoor"])
def test_a_face_swap_changes_the_portrait_and_nothing_else(country):
    from raypad._datasets.synthetic.cards import CARD, COUNTRIES
    from raypad._models.methods.idvc import swapped

    card, donor = (
        aligned(each, at).permute(1, 2, 0).contiguous().numpy() for at, each in enumerate((country, "Arvenia"))
    )
    changed = np.abs(swapped(card, donor, np.random.default_rng(0)).astype(int) - card).max(2) > 3
    (left, top), (width, height) = (
        np.multiply(each, 224) // CARD for each in (COUNTRIES[country].portrait_at, (168, 216))
    )
    assert changed.sum() > 1000
    assert changed[top : top + height, left : left + width].sum() > 0.9 * changed.sum()


def test_seams_are_lines_where_no_bona_fide_card_has_any():
    import torch

    from raypad._models.methods.frife import Seams

    seams = Seams()

    def lines(subjects, label):
        return seams.lines(
            torch.stack([aligned(c, s, label) for c in ("Arvenia", "Duskmoor") for s in subjects]).float()
        )

    seams.remember(lines(range(8), "bona_fide"))
    honest, forged = (seams.unusual(lines(range(20, 24), label)) for label in ("bona_fide", "composite"))
    assert (forged[:, None] > honest).float().mean() > 0.9


def test_the_fitted_fusion_catches_what_either_branch_catches():
    import torch

    from raypad._models.methods.frife import Frife
    from raypad.method import Setting

    torch.manual_seed(0)
    method, targets = Frife(Setting(("bona_fide", "composite", "print"), 64, lambda **_: None)), torch.arange(300) % 3
    outputs = (torch.randn(300, 2) + torch.tensor([[0, 0], [0, 6], [6, 0]])[targets]) * torch.tensor([5, 0.01])

    def right():
        return ((method.score(outputs) > 0) == (targets > 0)).float().mean()

    assert right() < 0.8
    method.fit(outputs, targets)
    assert right() > 0.97


def test_idvcs_shift_moves_a_card_a_little_and_blurs_nothing():
    from raypad._models.methods.idvc import shifted

    card = np.zeros((200, 200, 3), np.uint8)
    card[100, 100] = 255
    moved = [shifted(card, np.random.default_rng(seed)) for seed in range(50)]
    assert all(each.shape == card.shape and each.sum() == card.sum() and each.max() == 255 for each in moved)
    places = np.concatenate([np.argwhere(each[..., 0]) for each in moved])
    assert (places.min(), places.max()) == (96, 104)


def test_the_finders_training_target_follows_the_card_through_augmentation():
    import torch

    from raypad._images.geometry import iou
    from raypad._images.learned_finder import SIDE, quad_of
    from raypad._training.finder import _covered
    from raypad._training.tasks import of_cards

    def mask(quad, cells=SIDE):
        return _covered(torch.tensor(quad)[None], cells)[0].numpy()

    quad, method = np.array([[0.3, 0.35], [0.7, 0.3], [0.72, 0.6], [0.33, 0.7]], np.float32), of_cards(1, 0)[1]
    black = np.zeros((SIDE, SIDE, 3), np.uint8)
    white_card, cluttered = np.where(mask(quad)[..., None] > 0.5, 255, black), []
    for seed in range(20):
        (dark, _), (light, moved) = (
            method.augment(image, quad, None, np.random.default_rng(seed)) for image in (black, white_card)
        )
        on_card, change = mask(moved) > 0.5, (light.astype(int) - dark).mean(2)
        assert ((change > np.median(change[on_card]) / 2) == on_card).mean() > 0.98
        assert iou(quad_of(mask(moved, SIDE // 8) - 0.5), moved) > 0.93
        cluttered.append(dark.std(axis=(0, 1)).max() > 3)
    assert 0 < sum(cluttered) < len(cluttered)


def test_a_bulge_in_the_finders_mark_does_not_move_the_quad():
    from raypad._images.geometry import iou, rectangle
    from raypad._images.learned_finder import quad_of

    logits = np.full((52, 52), -1.0)
    assert quad_of(logits) is None
    logits[15:35, 10:42] = logits[35:39, 30:36] = 1
    assert iou(quad_of(logits), (rectangle(32, 20) + np.array([10, 15])) / 52) > 0.96


@pytest.mark.filterwarnings("error")
def test_any_mark_gives_a_convex_quad_or_none():
    import cv2

    from raypad._images.learned_finder import quad_of

    random = np.random.default_rng(0)
    marks = (cv2.resize(random.normal(size=random.integers(2, 9, 2)), (52, 52)) for _ in range(300))
    quads = [quad.astype(np.float32) for quad in map(quad_of, marks) if quad is not None]
    assert len(quads) > 50
    assert all(cv2.isContourConvex(quad) and np.abs(quad).max() < 4 for quad in quads)
