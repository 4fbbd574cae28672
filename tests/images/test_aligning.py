import json

import numpy as np
import pytest

from raypad._images.detections import Detection
from raypad._images.input_shapes import InputShape
from raypad._images.samples import ImageSample, decode_on_cpu

pytestmark = pytest.mark.slow


def opened(path):
    sample = ImageSample(path.read_bytes())
    decode_on_cpu(sample)
    return sample


def test_the_real_midv_500_photo(shared):
    from raypad._images.aligning import corners
    from raypad._images.geometry import iou

    folder = shared / "data" / "photos" / "midv500" / "43_tur_id"
    truth = np.array(json.loads((folder / "ground_truth" / "CA" / "CA43_01.json").read_text())["quad"])
    quad = corners(opened(folder / "images" / "CA" / "CA43_01.tif"))
    assert iou(quad, truth) >= 0.9
    assert np.abs(quad - truth).max() < 25


@pytest.mark.parametrize("name", ["keyboard", "planks"])
def test_scenes_on_backgrounds_that_it_was_not_tuned_on(name):
    from benchmarks import alignment

    assert np.mean(alignment.measure(getattr(alignment, name), 30)[0] >= 0.9) >= 0.9


def test_cropped_cards_pass_through(shared):
    from raypad._images.aligning import crop

    for path in (shared / "data" / "photos" / "fantasyid").iterdir():
        sample = opened(path)
        aligned = crop(sample, 64, align=True)
        assert aligned.whole_frame is False
        assert aligned.pixels.equal(crop(sample, 64, align=False).pixels)


@pytest.mark.parametrize("shape", [(300, 400, 3), (1, 1, 3), (5, 9000, 3)])
def test_an_empty_frame_is_counted(shape):
    from raypad._images.aligning import crop

    assert crop(ImageSample(b"", pixels=np.zeros(shape, np.uint8)), 64, align=True).whole_frame


def test_a_quad_is_rectified_from_its_first_corner():
    from raypad._images.aligning import crop

    pixels = np.zeros((200, 300, 3), np.uint8)
    pixels[40:80, 100:260] = (255, 0, 0)
    pixels[80:120, 100:260] = (0, 0, 255)
    from_bottom_right = (260, 120, 100, 120, 100, 40, 260, 40)
    upside_down = crop(ImageSample(b"", from_bottom_right, pixels=pixels), 32, align=True).pixels
    assert upside_down[:, 1:15, 1:-1].flatten(1).unique(dim=1).T.tolist() == [[0, 0, 255]]
    assert upside_down[:, 17:-1, 1:-1].flatten(1).unique(dim=1).T.tolist() == [[255, 0, 0]]


@pytest.mark.parametrize("seed", range(4))
def test_both_devices_warps_agree_but_for_rounding(seed):
    import torch

    from raypad._images.geometry import rectangle
    from raypad._images.warping import plan_warp, straightened
    from tests.support.fake_cuda import fake_cuda

    random = np.random.default_rng(seed)
    noise = torch.from_numpy(random.integers(0, 256, (3, 200, 300), np.uint8))
    shares = rectangle(1, 1) + random.uniform(-0.2, 0.2, (4, 2))  # Some corners lie outside.

    def card_on(device):
        warp = plan_warp(
            shares * (300, 200), frame_width=300, frame_height=200, shape=InputShape(384, 384), device=device
        )
        (card,) = straightened([noise.to(device)], [warp], device)
        return card.cpu().int()

    with fake_cuda():
        differences = (card_on("cpu") - card_on("cuda")).abs()
    assert differences.max() <= 1
    assert differences.float().mean() < 0.005


@pytest.mark.parametrize("is_planar", [False, True])
@pytest.mark.parametrize("size", [(40, 40), (61, 83), (200, 90)])
def test_resizing_gives_exactly_torchvisions_pixels(size, is_planar):
    import torch
    from torchvision.transforms.v2.functional import resize

    from raypad._images.resizing import resized

    noise = torch.from_numpy(np.random.default_rng(0).integers(0, 256, (61, 83, 3), np.uint8)).permute(2, 0, 1)
    if is_planar:
        noise = noise.contiguous()
    for planes in (noise, noise[:, 5:50, 7:70]):
        assert resized(planes, *size).equal(resize(planes, list(size), antialias=True))


@pytest.mark.parametrize(
    "quad", [(0,) * 8, (0, 0, 50, 50, 50, 0, 0, 50), (900, 0, 990, 0, 990, 50, 900, 50), (1e30, 0) * 4]
)
def test_an_impossible_quad_is_passed_over(quad):
    from raypad._images.aligning import crop

    assert crop(ImageSample(b"", quad, pixels=np.zeros((60, 80, 3), np.uint8)), 32, align=True).whole_frame


@pytest.mark.parametrize("size", [64, 384])
def test_fine_stripes_become_grey_not_moire(size):
    from raypad._images.aligning import crop

    stripes = np.zeros((1400, 2000, 3), np.uint8)
    stripes[:, 1::2] = 255
    quad = (130, 210, 1850, 90, 1900, 1250, 80, 1180)
    assert crop(ImageSample(b"", quad, pixels=stripes), size, align=True).pixels.float().std() < 4


class Told:
    """A finder that says the same of every image."""

    key = b"told"

    def __init__(self, quad, confidence):
        self.detection = Detection(None if quad is None else np.reshape(quad, (4, 2)).astype(float), confidence)

    def find(self, samples, hardware):
        return [self.detection] * len(samples)


def noise(height, width):
    return ImageSample(b"", pixels=np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8))


def shown(sample, finder):
    from raypad._images.aligning import crop

    cropped = crop(sample, None, align=True, finder=finder)
    return cropped.pixels.permute(1, 2, 0).numpy(), cropped


@pytest.mark.parametrize(("confidence", "is_used"), [(0.5, True), (0.49, False)])
def test_doubtful_corners_give_way_to_the_whole_frame(confidence, is_used):
    sample = noise(90, 120)
    pixels, cropped = shown(sample, Told((10, 20, 90, 20, 90, 70, 10, 70), confidence))
    assert np.array_equal(pixels, sample.pixels[20:70, 10:90] if is_used else sample.pixels)
    assert (cropped.whole_frame, cropped.confidence) == (not is_used, confidence)


@pytest.mark.parametrize(("size", "is_counted"), [((54, 86), False), ((88, 125), False), ((90, 120), True)])
def test_no_card_is_missed_in_a_frame_that_is_shaped_like_one(size, is_counted):
    sample = noise(*size)
    pixels, cropped = shown(sample, Told(None, 0))
    assert np.array_equal(pixels, sample.pixels)
    assert cropped.whole_frame is is_counted


@pytest.mark.parametrize("turns", range(4))
def test_a_card_that_fills_the_frame_is_turned_upright_and_loses_nothing(turns):
    sample = noise(88, 125)
    nearly_the_frame = np.array([(1, 1), (124, 2), (123, 87), (2, 86)])
    pixels, cropped = shown(sample, Told(np.roll(nearly_the_frame, -turns, axis=0), 0.9))
    assert np.array_equal(pixels, np.rot90(sample.pixels, turns))
    assert cropped.whole_frame is False


@pytest.mark.parametrize("millimetres", [(85.6, 53.98), (125, 88)])
def test_a_tilted_document_gets_its_own_proportions_back(millimetres):
    from raypad._images.geometry import rectangle

    x, y = (rectangle(*millimetres) - np.divide(millimetres, 2)).T
    tilt = np.radians(35)
    depth = 200 + y * np.sin(tilt)
    quad = 0.8 * 400 * np.stack([x, y * np.cos(tilt)], axis=1) / depth[:, None] + (200, 150)
    height, width, _ = shown(noise(300, 400), Told(quad, 1))[0].shape
    assert width / height == pytest.approx(millimetres[0] / millimetres[1], rel=0.03)
    assert width == pytest.approx(quad[1, 0] - quad[0, 0], abs=1)
