import json

import numpy as np
import pytest
from PIL import Image

from raypad._images.samples import ImageSample, decode_on_cpu

pytestmark = pytest.mark.slow


def opened(path):
    decode_on_cpu(photo := ImageSample(path.read_bytes()))
    return photo


def test_the_real_midv_500_photo(shared):
    from raypad._images.aligning import corners
    from raypad._images.geometry import iou

    folder = shared / "data" / "photos" / "midv500" / "43_tur_id"
    truth = np.array(json.loads((folder / "ground_truth" / "CA" / "CA43_01.json").read_text())["quad"])
    found = corners(opened(folder / "images" / "CA" / "CA43_01.tif"))
    assert iou(found, truth) >= 0.9
    assert np.abs(found - truth).max() < 25


@pytest.mark.parametrize("name", ["keyboard", "planks"])
def test_scenes_on_backgrounds_that_it_was_not_tuned_on(name):
    from benchmarks import alignment

    assert np.mean(alignment.measure(getattr(alignment, name), 30)[0] >= 0.9) >= 0.9


def test_cropped_cards_pass_through_and_an_empty_frame_is_counted(shared):
    from raypad._images.aligning import crop

    for path in (shared / "data" / "photos" / "fantasyid").iterdir():
        aligned = crop(photo := opened(path), 64, align=True)
        assert aligned.whole_frame is False
        assert aligned.pixels.equal(crop(photo, 64, align=False).pixels)
    for shape in ((300, 400, 3), (1, 1, 3), (5, 9000, 3)):
        assert crop(ImageSample(b"", pixels=np.zeros(shape, np.uint8)), 64, align=True).whole_frame


def test_a_quad_is_rectified_from_its_first_corner():
    from raypad._images.aligning import crop

    pixels = np.zeros((200, 300, 3), np.uint8)
    pixels[40:80, 100:260], pixels[80:120, 100:260] = (255, 0, 0), (0, 0, 255)
    upside_down = crop(ImageSample(b"", (260, 120, 100, 120, 100, 40, 260, 40), pixels=pixels), 32, align=True).pixels
    assert upside_down[:, 1:15, 1:-1].flatten(1).unique(dim=1).T.tolist() == [[0, 0, 255]]
    assert upside_down[:, 17:-1, 1:-1].flatten(1).unique(dim=1).T.tolist() == [[255, 0, 0]]


@pytest.mark.parametrize("seed", range(4))
def test_both_devices_warps_agree_but_for_rounding(seed):
    import torch

    from raypad._images.aligning import _warp_on_cpu, _warp_on_device
    from raypad._images.geometry import rectangle

    random = np.random.default_rng(seed)
    noise = torch.from_numpy(random.integers(0, 256, (3, 200, 300), np.uint8))
    quad = rectangle(1, 1) + random.uniform(-0.2, 0.2, (4, 2))  # Some corners lie outside.
    apart = (_warp_on_cpu(noise, quad, 280, 170).int() - _warp_on_device(noise, quad, 280, 170)).abs()
    assert apart.max() <= 1
    assert apart.float().mean() < 0.005


@pytest.mark.parametrize(
    "quad", [(0,) * 8, (0, 0, 50, 50, 50, 0, 0, 50), (900, 0, 990, 0, 990, 50, 900, 50), (1e30, 0) * 4]
)
def test_an_impossible_quad_is_passed_over(quad):
    from raypad._images.aligning import crop

    assert crop(ImageSample(b"", quad, pixels=np.zeros((60, 80, 3), np.uint8)), 32, align=True).whole_frame


@pytest.mark.parametrize("size", [64, 384])
def test_fine_stripes_become_grey_not_moire(size):
    from raypad._images.aligning import crop

    stripes = np.broadcast_to((np.arange(2000) % 2 * 255).astype(np.uint8)[:, None], (1400, 2000, 3)).copy()
    quad = (130, 210, 1850, 90, 1900, 1250, 80, 1180)
    assert crop(ImageSample(b"", quad, pixels=stripes), size, align=True).pixels.float().std() < 4


def test_the_contact_sheet(cli, shared, tmp_path):
    assert cli("ingest", shared / "data" / "photos" / "manifest.csv", "--out", tmp_path / "d").code == 0
    assert cli("crops", "--dataset", tmp_path / "d", "--out", tmp_path / "sheet.png").code == 0
    sheet = np.asarray(Image.open(tmp_path / "sheet.png"))
    assert sheet.shape == (4 * 204, 3 * 460, 3)
    assert (sheet == (0, 255, 0)).all(2).any()
