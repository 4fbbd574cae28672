"""The card finder that ships."""

import json

import numpy as np
import pytest

from raypad._images import finders
from raypad._images.hardware import UNSHARED
from raypad._images.samples import ImageSample

pytestmark = pytest.mark.slow


def find(*pictures, finder=None):
    samples = [ImageSample(b"", pixels=np.array(picture)) for picture in pictures]
    return (finder or finders.named_finder(finders.CARDS)).find(samples, UNSHARED)


def assert_right_and_upright(photo):
    from benchmarks.alignment import outcome_of

    outcome = outcome_of(photo, finders.named_finder(finders.CARDS))
    assert outcome.overlap > 0.94
    assert outcome.is_sure
    assert outcome.is_upright


@pytest.fixture(scope="module")
def photos():
    from benchmarks.alignment import drawn
    from benchmarks.surfaces import keyboard

    return list(drawn(keyboard, 4))


@pytest.mark.parametrize("quarters", range(4))
def test_the_cards_own_top_left_comes_first_in_any_turn(photos, quarters):
    from benchmarks.alignment import cropped, turned

    assert_right_and_upright(turned(photos[quarters], quarters))
    assert_right_and_upright(turned(cropped(photos[quarters]), quarters))


def test_a_real_colour_photo(shared):
    from benchmarks.card_photos import CardPhoto
    from raypad._images.decode import decode

    folder = shared / "data" / "photos" / "midv500" / "43_tur_id"
    quad = json.loads((folder / "ground_truth" / "CA" / "CA43_01.json").read_text())["quad"]
    pixels = decode((folder / "images" / "CA" / "CA43_01.tif").read_bytes())
    assert_right_and_upright(CardPhoto(pixels, np.array(quad, float), "tur_id"))


def test_a_cropped_passport_page_stays_whole(shared):
    from benchmarks.alignment import cropped
    from benchmarks.card_photos import CardPhoto
    from raypad._images.aligning import cut_of
    from raypad._images.decode import decode

    folder = shared / "data" / "dlc2021"
    rows = [line.split(",") for line in (folder / "manifest.csv").read_text().splitlines() if "passport" in line]
    for filename, *_, quad in rows[::30]:
        corners = np.array(quad.split(), float).reshape(4, 2)
        page = cropped(CardPhoto(decode((folder / filename).read_bytes()), corners, "passport")).pixels
        cut = cut_of(find(page)[0], width=page.shape[1], height=page.shape[0])
        assert cut.quad is None
        assert not cut.whole_frame


@pytest.mark.filterwarnings("error")
def test_it_is_not_sure_of_a_card_where_there_is_none():
    from benchmarks.surfaces import keyboard, papers, tiles

    random = np.random.default_rng(0)
    surfaces = [surface(random, (640, 480)) for surface in (keyboard, papers, tiles)]
    noise = [random.integers(256, size=(*size, 3), dtype=np.uint8) for size in ((1, 1), (2, 900), (900, 2), (99, 99))]
    for found in find(*surfaces, *noise, np.zeros((300, 400, 3), np.uint8)):
        assert found.confidence < 0.5
        assert (found.quad is None) == (found.confidence == 0)


def test_corners_do_not_depend_on_the_batch(photos):
    together = find(*(photo.pixels for photo in photos))
    [alone] = find(photos[2].pixels)
    assert np.array_equal(alone.quad, together[2].quad)
    assert alone.confidence == together[2].confidence


def test_a_gpu_finds_the_same_corners_with_no_copy_per_photo(photos):
    from safetensors.torch import load_file

    from raypad._images.network_finder import NetworkFinder
    from tests.support.fake_cuda import fake_cuda

    pictures = [photos[0].pixels, np.rot90(photos[1].pixels)]
    with fake_cuda() as gpu:
        finder = NetworkFinder(load_file(finders.CARDS_WEIGHTS), "cuda")
        gpu.clear()
        few = find(*pictures, finder=finder)
        copies = list(gpu.blocking_copies)
        gpu.clear()
        many = find(*pictures * 3, finder=finder)
        assert gpu.blocking_copies == copies
    for on_gpu, in_batch, on_cpu in zip(few, many[-2:], find(*pictures), strict=True):
        assert np.array_equal(on_gpu.quad, in_batch.quad)
        assert on_gpu.quad == pytest.approx(on_cpu.quad, abs=1)


@pytest.mark.filterwarnings("error")
def test_any_readings_end_in_a_convex_quad_or_none():
    import cv2
    import torch

    from raypad._images.card_network import CELLS, DEPTHS, Reading
    from raypad._images.card_search import CardSearch

    random = np.random.default_rng(0)

    def any_reading():
        blotches = cv2.resize(random.normal(0, 4, random.integers(1, 9, 2)), (CELLS, CELLS))
        others = random.normal(0, 8, 4 * DEPTHS**2 + 5)
        return Reading.of(torch.tensor(np.append(blotches, others), dtype=torch.float32)[None])

    found = []
    for _ in range(100):
        search = CardSearch(any_reading(), photo_aspect=1.5)
        while search.guess is not None:
            search.see(any_reading())
        if search.best.quad is not None:
            found.append(search.best)
    assert len(found) > 5
    for quad, confidence in found:
        assert cv2.isContourConvex(quad.astype(np.float32))
        assert 0 < confidence <= 1
