"""What is particular to each team's method."""

import math
from functools import cache
from itertools import product

import numpy as np
import pytest

pytestmark = pytest.mark.slow

TAPS = 7
REACH = TAPS // 2
CROP_SIDE = 224


def between_pixels(plane, x, y):
    """Bilinear, and zero outside."""
    height, width = plane.shape
    rows = (math.floor(y), math.floor(y) + 1)
    columns = (math.floor(x), math.floor(x) + 1)
    value = 0
    for row, column in product(rows, columns):
        if 0 <= row < height and 0 <= column < width:
            value += plane[row, column] * (1 - abs(x - column)) * (1 - abs(y - row))
    return value


def snake_by_hand(snake, images, *, along_x, stride):
    """One output pixel, one input channel and one tap at a time."""
    steps = snake.steps(images).tanh().detach().numpy()
    count, _, height, width = steps.shape
    channels = images.shape[1]
    weights = snake.mix.weight.detach().numpy().reshape(-1, channels, TAPS)
    outputs = np.zeros((count, len(weights), height, width))
    for image, row, column in product(range(count), range(height), range(width)):
        pixel_steps = steps[image, :, row, column]
        for channel, tap in product(range(channels), range(-REACH, REACH + 1)):
            # The steps before the centre come first, then those after it, each from the centre outwards.
            aside = pixel_steps[:-tap].sum() if tap < 0 else pixel_steps[REACH : REACH + tap].sum()
            offset = (tap, aside) if along_x else (aside, tap)
            x, y = stride * np.array([column, row]) + offset
            value = between_pixels(images[image, channel].numpy(), x, y)
            outputs[image, :, row, column] += weights[:, channel, tap + REACH] * value
    return outputs


@pytest.mark.parametrize(("along_x", "stride"), [(True, 1), (False, 1), (True, 2), (False, 2)])
def test_a_snake_convolution_equals_its_direct_computation(along_x, stride):
    import torch

    from raypad._models.methods.asmodeus import Snake

    torch.manual_seed(0)
    snake = Snake(2, 3, along_x=along_x, taps=TAPS, stride=stride)
    images = 3 * torch.randn(2, 2, 6, 9)

    outputs = snake(images.contiguous(memory_format=torch.channels_last))

    expected = snake_by_hand(snake, images, along_x=along_x, stride=stride)
    assert outputs.detach().numpy() == pytest.approx(expected, abs=1e-4)
    outputs.square().sum().backward()
    assert snake.steps.weight.grad.abs().sum(dim=(1, 2, 3)).min() > 0


@cache
def aligned(country, subject, label="bona_fide"):
    """A specimen's crop, as a tensor of 3 planes."""
    from raypad._datasets.synthetic.scenes import specimen
    from raypad._images.aligning import crop
    from raypad._images.samples import ImageSample

    photo, quad = specimen(country, subject, label)
    sample = ImageSample(b"", tuple(quad.ravel()), pixels=np.array(photo))
    return crop(sample, CROP_SIDE, align=True).pixels


def as_array(planes):
    return planes.permute(1, 2, 0).contiguous().numpy()


@pytest.mark.parametrize("country", ["Arvenia", "Brumaland", "Corvessa", "Duskmoor"])
def test_a_face_swap_changes_the_portrait_and_nothing_else(country):
    from raypad._datasets.synthetic.cards import CARD, COUNTRIES
    from raypad._models.methods.idvc import swapped

    card = as_array(aligned(country, 0))
    donor = as_array(aligned("Arvenia", 1))

    forged = swapped(card, donor, np.random.default_rng(0))

    changed = np.abs(forged.astype(int) - card).max(2) > 3
    left, top = np.multiply(COUNTRIES[country].portrait_corner, CROP_SIDE) // CARD
    width, height = np.multiply((168, 216), CROP_SIDE) // CARD
    assert changed.sum() > 1000
    assert changed[top : top + height, left : left + width].sum() > 0.9 * changed.sum()


def test_idvcs_shift_moves_a_card_a_little_and_blurs_nothing():
    from raypad._models.methods.idvc import shifted

    card = np.zeros((200, 200, 3), np.uint8)
    card[100, 100] = 255
    places = []
    for seed in range(50):
        moved = shifted(card, np.random.default_rng(seed))
        assert moved.shape == card.shape
        assert moved.sum() == card.sum()
        assert moved.max() == 255
        places.append(np.argwhere(moved[..., 0]))
    assert np.min(places) == 96
    assert np.max(places) == 104


def test_seams_are_lines_where_no_bona_fide_card_has_any():
    import torch

    from raypad._models.methods.frife import Seams

    seams = Seams()

    def lines(subjects, label):
        crops = [aligned(country, subject, label) for country, subject in product(("Arvenia", "Duskmoor"), subjects)]
        return seams.lines(torch.stack(crops).float())

    seams.remember(lines(range(8), "bona_fide"))
    honest = seams.unusual(lines(range(20, 24), "bona_fide"))
    forged = seams.unusual(lines(range(20, 24), "composite"))
    assert (forged[:, None] > honest).float().mean() > 0.9


def test_the_fitted_fusion_catches_what_either_branch_catches():
    import torch

    from raypad._models.methods.frife import Frife
    from raypad.method import Setting

    torch.manual_seed(0)
    method = Frife(Setting(classes=("bona_fide", "composite", "print"), size=64, backbone=lambda **_: None))
    targets = torch.arange(300) % 3
    # Each species shows in one branch, and the two branches have very different scales.
    signals = torch.tensor([[0, 0], [0, 6], [6, 0]])[targets]
    outputs = (torch.randn(300, 2) + signals) * torch.tensor([5, 0.01])

    def accuracy():
        called_attack = method.score(outputs) > 0
        return (called_attack == (targets > 0)).float().mean()

    assert accuracy() < 0.8
    method.fit(outputs, targets)
    assert accuracy() > 0.97
